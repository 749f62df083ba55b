"""The providers in `.tfgate/providers`, and the checksum of each."""

import base64
import hashlib
import os
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tfgate.files.locks import file_lock
from tfgate.model.digests import digest
from tfgate.terraform.formats.lock_files import LOCK_FILE, Locked, locked_providers

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
PLATFORM = f"{platform.system().lower()}_{_ARCHITECTURES.get(platform.machine(), platform.machine())}"
# An address and a version, which become a path.
_PLAIN = re.compile(r"(\w[\w.:+-]*/){4}")


def locked_in(folder: Path) -> dict[str, Locked]:
    lock = folder / LOCK_FILE
    found = locked_providers(lock.read_bytes()) if lock.is_file() else {}
    return (
        found if all(_PLAIN.fullmatch(f"{address}/{own.version}/") for address, own in found.items()) else {}
    )


def package_path(packages: Path, address: str, version: str) -> Path:
    """A mirror and a data directory have the same layout."""
    return packages / address / version / PLATFORM


def size_of(package: Path) -> int:
    return sum(file.stat().st_size for file in _files(package))


def checksum(package: Path) -> str:
    """As a lock file has it. It is taken once, and again whenever one of its files has been touched."""
    with file_lock(_beside(package, "lock")):
        note = _note(package)
        if not note.exists():
            lines = (f"{_sha256(f)}  {f.relative_to(package).as_posix()}\n" for f in _files(package))
            found = hashlib.sha256("".join(lines).encode()).digest()
            _write(note, f"h1:{base64.b64encode(found).decode()}")
        return note.read_text()


def note_checksum(package: Path, hashes: Iterable[str]) -> None:
    """The engine has just found the package to have one of these. If there is only one, that is its own."""
    with suppress(ValueError, OSError), file_lock(_beside(package, "lock")):
        [only] = hashes
        _write(_note(package), only)


def _files(package: Path) -> list[Path]:
    return sorted((path for path in package.rglob("*") if path.is_file()), key=Path.as_posix)


def _note(package: Path) -> Path:
    """No program can set a file's time of change, so a file with the same one has the same content."""
    stats = ((file.as_posix(), file.stat()) for file in _files(package))
    same = [[name, s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in stats]
    return _beside(package, digest(same))


def _beside(package: Path, name: str) -> Path:
    """Outside the folder of the packages, which the engine reads as a mirror."""
    return package.parents[5] / "checksums" / f"{digest(str(package))}-{name}"


def _write(note: Path, text: str) -> None:
    draft = note.with_suffix(".draft")
    draft.write_text(text)
    os.replace(draft, note)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
