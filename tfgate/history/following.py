"""`logs --follow`: the masked logs of a run on this machine, as they grow."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from tfgate.files.locks import any_alive
from tfgate.process.live_logs import live_path
from tfgate.process.logs import log_path, raw_path
from tfgate.store import journal
from tfgate.store.claims import live_holders
from tfgate.store.records import RunHead
from tfgate.store.store import Store

_PAUSE = 0.1


def runs_going_on(store: Store, home: Path) -> list[tuple[RunHead, Path]]:
    """Those of this checkout, newest first, each with the folder of its lock files."""
    locks = ((h.run_id, Path(h.locks)) for h in live_holders(store))
    own = ((journal.read_head(store, run), folder) for run, folder in locks if folder.is_relative_to(home))
    return sorted(((head, folder) for head, folder in own if head), key=lambda pair: -pair[0].started)


def follow(home: Path, head: RunHead, locks: Path, stages: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """Each line with its stage, until these stages or the run have ended."""
    waiting = {stage: log_path(home, head.run_id, stage) for stage in stages}
    reading: dict[str, BinaryIO] = {}
    with ExitStack() as files:
        while waiting or reading:
            is_over = not any_alive(locks)
            for stage, log in list(waiting.items()):
                if file := _open(log, head.started):
                    reading[stage] = files.enter_context(file)
                    del waiting[stage]
            for stage, file in list(reading.items()):
                # The run removes a live log once it has written all of it.
                is_whole = is_over or file.name.endswith(".log") or not os.fstat(file.fileno()).st_nlink
                yield from ((stage, line) for line in _lines(file, is_whole))
                if is_whole:
                    reading.pop(stage).close()
            if is_over:
                return
            time.sleep(_PAUSE)


def _open(log: Path, since: float) -> BinaryIO | None:
    with suppress(FileNotFoundError):
        return live_path(log).open("rb")
    # A resumed run still has the logs of its first try.
    with suppress(FileNotFoundError):
        if log.stat().st_mtime >= since and not raw_path(log).exists():
            return log.open("rb")
    return None


def _lines(file: BinaryIO, is_whole: bool) -> Iterator[bytes]:
    for line in iter(file.readline, b""):
        if not (is_whole or line.endswith(b"\n")):
            file.seek(-len(line), os.SEEK_CUR)
            return
        yield line.rstrip(b"\n")
