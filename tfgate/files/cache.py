"""Results kept between commands. Each is used only while everything that it was made from is unchanged."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

from tfgate import __version__
from tfgate.files.home import HOME, private_folder
from tfgate.model.diagnostics import TfgateError

T = TypeVar("T")

# What a result was made from: a kind such as "file", its subject, and its digest at that time.
CacheInput = tuple[str, str, str]

MAX_CACHE_BYTES = 256 * 2**20
# A working tree and the commit that it is compared with.
VERSIONS_KEPT = 2
_CHECKSUM_BYTES = 32


class _Entry(msgspec.Struct, array_like=True, gc=False):
    inputs: tuple[CacheInput, ...]
    result: msgspec.Raw


def fingerprint(data: object) -> str:
    return hashlib.sha256(repr(data).encode()).hexdigest()[:32]


class Cache:
    """One file of MessagePack. Any fault in reading or writing it costs only time."""

    def __init__(self, root: Path, name: str) -> None:
        self._root = root
        self._file = root / HOME / f"{name}.cache"
        self._used: set[str] = set()
        self._changed = False
        self._entries: dict[str, list[_Entry]] = {}
        with contextlib.suppress(OSError, msgspec.DecodeError):
            self._entries = self._load()

    def get(self, key: str, shape: type[T], current_digest: Callable[[str, str], str]) -> T | None:
        self._used.add(key)
        entries = self._entries.get(key, [])
        for entry in entries:
            for kind, subject, digest in entry.inputs:
                if current_digest(kind, subject) != digest:
                    break
            else:
                if entry is not entries[0]:
                    entries.reverse()
                return msgspec.msgpack.decode(entry.result, type=shape)
        return None

    def put(self, key: str, result: object, inputs: tuple[CacheInput, ...]) -> None:
        # A file name that is not UTF-8 cannot be stored.
        with contextlib.suppress(UnicodeError, OverflowError):
            msgspec.msgpack.encode(inputs)
            entry = _Entry(inputs, msgspec.Raw(msgspec.msgpack.encode(result)))
            self._entries[key] = [entry, *self._entries.get(key, ())][:VERSIONS_KEPT]
            self._changed = True

    def secret_digest(self, secret: object) -> str:
        """A salted, slow digest, so that the cache file gives no quick way to test a guess at the secret."""
        from tfgate.model.digests import slow_digest

        salt = self.get("salt", str, lambda kind, subject: "")
        if salt is None:
            salt = os.urandom(16).hex()
            self.put("salt", salt, ())
        return slow_digest(fingerprint(secret), salt)

    def save(self) -> None:
        if not self._changed:
            return
        self._changed = False
        if len(self._entries) > 3 * len(self._used) + 100:
            self._entries = {key: entries for key, entries in self._entries.items() if key in self._used}
        body = msgspec.msgpack.encode(self._entries)
        draft = self._file.with_suffix(f".{os.urandom(6).hex()}")
        with contextlib.suppress(OSError, TfgateError):
            private_folder(self._root)
            try:
                with open(draft, "xb") as file:
                    status = os.fstat(file.fileno())
                    file.write(self._checksum(status, body) + body)
                os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
                draft.replace(self._file)
            finally:
                draft.unlink(missing_ok=True)

    def _load(self) -> dict[str, list[_Entry]]:
        if self._file.is_symlink() or not self._file.is_file():
            return {}
        with open(self._file, "rb") as file:
            status = os.fstat(file.fileno())
            checksum, body = file.read(_CHECKSUM_BYTES), file.read(min(status.st_size, MAX_CACHE_BYTES))
        if checksum != self._checksum(status, body):
            return {}
        return msgspec.msgpack.decode(body, type=dict[str, list[_Entry]])

    def _checksum(self, status: os.stat_result, body: bytes) -> bytes:
        """Covers the file's inode and time, which git cannot set, so a committed cache is never trusted."""
        origin = fingerprint((status.st_ino, status.st_mtime_ns, str(self._root), _code_version()))
        return hashlib.sha256(origin.encode() + body).digest()


@cache
def _code_version() -> object:
    """Two installs from git can have one version number and different code, in any of its folders."""
    sources, folders = [], [os.path.dirname(os.path.dirname(__file__))]
    while folders:
        for entry in os.scandir(folders.pop()):
            if entry.name.endswith(".py"):
                sources.append((entry.path, entry.stat().st_mtime_ns))
            elif entry.name != "__pycache__" and entry.is_dir():
                folders.append(entry.path)
    return __version__, sorted(sources)
