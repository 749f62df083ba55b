"""File locks. They also tell whether a run's processes on this machine are alive.

Each process holds a lock on a file. The kernel drops the lock when the process goes, however it goes.
"""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def life_lock(folder: Path) -> Iterator[int]:
    """A locked file. Give the descriptor to a child, and write the child's pid to it."""
    handle, path = tempfile.mkstemp(dir=folder)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield handle
    finally:
        Path(path).unlink(missing_ok=True)
        os.close(handle)


def any_alive(folder: Path) -> bool:
    return any(map(_is_alive, folder.glob("*")))


def _is_alive(path: Path) -> bool:
    try:
        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                # A service that the child left running has inherited the lock, and does not count.
                if pid := file.read():
                    os.kill(int(pid), 0)
                return True
    except (FileNotFoundError, ProcessLookupError):
        pass
    except PermissionError:
        return True
    return False


@contextmanager
def file_lock(path: Path) -> Iterator[None]:
    """One holder at a time, across threads and processes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
