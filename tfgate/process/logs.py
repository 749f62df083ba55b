"""A stage's log. Processes write a raw file; a masked copy replaces it when the stage ends."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from tfgate.model.digests import digest

KEPT_BYTES = 8 * 2**20
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")


def file_name(stage: str) -> str:
    """The name is readable, and distinct even where the file system ignores case."""
    return f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', stage).strip('-')[:60]}-{digest(stage)[:8]}"


def log_path(home: Path, run_id: str, stage: str) -> Path:
    return home / "logs" / run_id / f"{file_name(stage)}.log"


def raw_path(log: Path) -> Path:
    return log.with_suffix(".raw")


def size_of(raw: Path) -> int:
    return raw.stat().st_size if raw.exists() else 0


def plain_text(data: bytes) -> str:
    """With nothing in it that steers a terminal."""
    return _ESCAPES.sub("", data.decode(errors="replace"))


def read_from(raw: Path, offset: int = 0) -> str:
    """The end of what was written after `offset`."""
    if not raw.exists():
        return ""
    with raw.open("rb") as file:
        start = max(offset, os.fstat(file.fileno()).st_size - KEPT_BYTES)
        file.seek(start)
        text = plain_text(file.read(KEPT_BYTES))
    # The cut can fall inside a secret, so the line that it falls in goes too.
    return text if start == offset else "[earlier output was dropped]\n" + text.partition("\n")[2]


def note(raw: Path, text: str) -> None:
    with raw.open("a", encoding="utf-8", errors="replace") as file:
        print(text, file=file)


def seal(log: Path, mask: Callable[[str], str]) -> bool:
    """Replace the raw log with a masked one. False if there is no raw log."""
    raw = raw_path(log)
    if not raw.exists():
        return False
    with log.open("a", encoding="utf-8") as file:
        file.write(mask(read_from(raw)))
    raw.unlink()
    return True


def mask_again(log: Path, mask: Callable[[str], str]) -> None:
    text = log.read_text(encoding="utf-8")
    if (masked := mask(text)) != text:
        log.write_text(masked, encoding="utf-8")


def excerpt(text: str, lines: int = 20, from_end: bool = True) -> str:
    """Cut only after masking: half a secret would no longer be found."""
    kept = [line.rstrip()[:400] for line in text.strip().splitlines() if line.strip()]
    return "\n".join(kept[-lines:] if from_end else kept[:lines])
