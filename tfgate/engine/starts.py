"""Spaces out the engines that load a large provider.

Loading one keeps a core busy for seconds, and takes most of the memory that the command will need. More
of them than there are cores gain nothing. After that an engine mostly waits for its cloud, and makes room.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

LOADING_SECONDS = 5.0


class _Start(NamedTuple):
    # By the monotonic clock.
    loaded_by: float
    is_background: bool


class Starts:
    def __init__(self, most: int, seconds: float = LOADING_SECONDS) -> None:
        self._most, self._seconds = most, seconds
        self._running: list[_Start] = []
        self._changed = threading.Condition()

    @contextmanager
    def room(self, is_background: bool) -> Iterator[None]:
        """Work ahead waits for all others, and nothing waits for it."""
        with self._changed:
            while len(loading := self._loading(is_background)) >= self._most:
                self._changed.wait(min(loading))
            self._running.append(start := _Start(time.monotonic() + self._seconds, is_background))
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(start)
                self._changed.notify_all()

    def _loading(self, with_background: bool) -> list[float]:
        """The seconds that each has left."""
        counted = (start for start in self._running if with_background or not start.is_background)
        return [left for start in counted if (left := start.loaded_by - time.monotonic()) > 0]
