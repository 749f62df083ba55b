"""Storage in one SQLite file."""

import os
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tfgate.store.storage import Stored, StoreError


class SqliteStorage:
    def __init__(self, path: Path) -> None:
        self.name = os.path.relpath(path)
        self._lock = threading.Lock()
        with self._guarded():
            if not path.exists():
                _create(path)
            self._database = sqlite3.connect(path, timeout=60, check_same_thread=False)
            # Only closing moves the write-ahead log into the file, which is all that a copy may take.
            weakref.finalize(self, self._database.close)
            self._database.execute("PRAGMA synchronous = FULL")
            self._database.execute("PRAGMA fullfsync = ON")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"The store {self.name} cannot be used: {error}.") from error

    def get(self, key: str) -> Stored | None:
        with self._guarded():
            row = self._database.execute("SELECT data FROM record WHERE key = ?", (key,)).fetchone()
        return None if row is None else Stored(row[0], None)

    def write(self, changes: Mapping[str, bytes | None]) -> None:
        with self._guarded(), self._database as database:
            for key, data in changes.items():
                if data is None:
                    database.execute("DELETE FROM record WHERE key = ?", (key,))
                else:
                    database.execute("REPLACE INTO record VALUES (?, ?)", (key, data))

    def swap(self, key: str, data: bytes, expected: Stored | None) -> bool:
        with self._guarded(), self._database as database:
            if expected is None:
                cursor = database.execute("INSERT OR IGNORE INTO record VALUES (?, ?)", (key, data))
            else:
                update = "UPDATE record SET data = ? WHERE key = ? AND data = ?"
                cursor = database.execute(update, (data, key, expected.data))
            return cursor.rowcount == 1

    def keys(self, folder: str) -> list[str]:
        # "0" is the character after "/".
        query = "SELECT key FROM record WHERE key > ? AND key < ? ORDER BY key"
        with self._guarded():
            return [key for (key,) in self._database.execute(query, (f"{folder}/", f"{folder}0"))]


def _create(path: Path) -> None:
    """The file appears whole, so that an empty one is damage and never passes for a new store."""
    handle, draft = tempfile.mkstemp(dir=path.parent)
    os.close(handle)
    try:
        with closing(sqlite3.connect(draft)) as database:
            database.execute("CREATE TABLE record (key TEXT PRIMARY KEY, data BLOB NOT NULL)")
            database.execute("PRAGMA journal_mode = WAL")
        with suppress(FileExistsError):
            os.link(draft, path)
    finally:
        os.unlink(draft)
