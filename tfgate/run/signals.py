"""Turns SIGINT, SIGTERM and SIGHUP into an orderly stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue


@contextmanager
def catching_signals(on_signal: Callable[[int], None]) -> Iterator[list[int]]:
    """Gives the signals received. `on_signal` gets their count, on a thread where it may take locks."""
    received: list[int] = []
    inbox: SimpleQueue[int] = SimpleQueue()

    def handle(number: int, frame: object) -> None:
        received.append(number)
        inbox.put(len(received))

    def listen() -> None:
        while count := inbox.get():
            on_signal(count)

    numbers = [signal.SIGINT, signal.SIGTERM]
    # Under nohup it is ignored, and the run is meant to go on.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in numbers if is_main}
    threading.Thread(target=listen, daemon=True).start()
    try:
        yield received
    finally:
        inbox.put(0)
        for number, handler in before.items():
            signal.signal(number, handler)
