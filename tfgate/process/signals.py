"""Turns SIGINT, SIGTERM and SIGHUP into an orderly stop."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def catching_signals(on_signal: Callable[[int], None]) -> Iterator[list[int]]:
    """Gives the signals received. `on_signal` gets their count, on a thread where it may take locks."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Under nohup SIGHUP is ignored, and the run is meant to go on.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    # Python runs a handler only when the main thread wakes, and a signal that lands on another
    # thread does not wake it. The wakeup pipe is written at once.
    reading, writing = os.pipe()
    os.set_blocking(writing, False)

    def listen() -> None:
        while data := os.read(reading, 1):
            if data[0] in numbers:
                received.append(data[0])
                on_signal(len(received))

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    wakeup = signal.set_wakeup_fd(writing)
    before = {number: signal.signal(number, lambda *_: None) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(wakeup)
        os.close(writing)
        listener.join()
        os.close(reading)


def exit_on_sigterm() -> None:
    """Exit at once on SIGTERM. A run replaces this handler before it starts a process."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
