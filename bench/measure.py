"""Times whole commands, and prints them side by side."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Timing:
    seconds: float
    # Of the largest single process.
    megabytes: float = 0.0
    code: int = 0


Trial = Callable[[], Timing]


def timed(command: Sequence[object], folder: Path, codes: Sequence[int] = (0,), **env: str) -> Timing:
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in codes:
            output.seek(0)
            raise RuntimeError(f"{command} exited {process.returncode}:\n{output.read()[-3000:].decode()}")
    return Timing(seconds, usage.ru_maxrss / 1024, process.returncode)


def medians(rounds: int, *trials: Trial) -> list[Timing]:
    """The trials take turns, so that a slow minute falls on all of them."""
    results = [[trial() for trial in trials] for _ in range(rounds)]
    return [
        Timing(statistics.median(t.seconds for t in column), max(t.megabytes for t in column))
        for column in zip(*results, strict=True)
    ]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*(columns or ("Work", "tfgate", "Peak memory", "Beside", "Its time", "Ratio", "Target")))
    print("|---" * (len(columns) or 7) + "|")


def compare(work: str, ours: Timing, peer: str, theirs: Timing, target: float | None = None) -> None:
    ratio = ours.seconds / theirs.seconds
    verdict = "" if target is None else f"{target:g}×" + ("" if ratio <= target else " **missed**")
    memory = f"{ours.megabytes:.0f} MB" if ours.megabytes else ""
    row(work, f"{ours.seconds:.2f} s", memory, peer, f"{theirs.seconds:.2f} s", f"{ratio:.2f}×", verdict)
