"""The loop: hands the frontier's decisions to threads, and their results back."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue

from tfgate.model.outcomes import Outcome
from tfgate.scheduler.frontier import Frontier


class Loop:
    """Only the thread inside `run` touches the frontier. Every other one posts a message."""

    def __init__(self, frontier: Frontier) -> None:
        self.frontier = frontier
        self._messages: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._paused: dict[str, threading.Event] = {}
        self._crash: BaseException | None = None

    def post(self, message: Callable[[], None]) -> None:
        """Safe from any thread, and from a signal handler."""
        self._messages.put(message)

    @contextmanager
    def slot_given_up(self, stage: str) -> Iterator[None]:
        resumed = self._paused[stage] = threading.Event()
        self.post(partial(self.frontier.pause, stage))
        try:
            yield
        finally:
            self.post(partial(self.frontier.answer, stage))
            resumed.wait()

    def run(
        self,
        start: Callable[[str], Outcome],
        prepare: Callable[[str], None] = lambda stage: None,
        ended: Callable[[Outcome], None] = lambda outcome: None,
    ) -> dict[str, Outcome]:
        frontier = self.frontier

        def work(action: str, stage: str) -> None:
            try:
                if action == "start":
                    self.post(partial(frontier.finish, start(stage)))
                else:
                    prepare(stage)
                    self.post(partial(frontier.prepared, stage))
            except BaseException as error:
                self.post(partial(self._abort, action, stage, error))

        # The frontier sets the bound. Threads are made on demand, and a paused stage keeps its own.
        with ThreadPoolExecutor(max(1, len(frontier.nodes))) as pool:
            while True:
                actions = frontier.take()
                for outcome in frontier.take_ended():
                    ended(outcome)
                for action, stage in actions:
                    if action == "resume":
                        self._paused.pop(stage).set()
                    else:
                        pool.submit(work, action, stage)
                if frontier.done:
                    break
                self._messages.get()()
                while not self._messages.empty():
                    self._messages.get()()
        if self._crash:
            raise self._crash
        return {stage: frontier.outcomes[stage] for stage in frontier.nodes}

    def _abort(self, action: str, stage: str, error: BaseException) -> None:
        """Let running work end before an unexpected error is raised."""
        self._crash = self._crash or error
        self.frontier.stop()
        if action == "start":
            self.frontier.finish(Outcome(stage, "unknown"))
        else:
            self.frontier.prepared(stage)
