"""Ctrl-C, SIGTERM and SIGHUP, held back until finished cells are committed."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

from cdrate.foundation.signals import ending_signals


@contextlib.contextmanager
def handling(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = {
        number: signal.signal(number, handler) for number in (signal.SIGINT, *ending_signals())
    }
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Yields the signals received so far, and raises KeyboardInterrupt on leaving. A second one raises at once."""
    received: list[int] = []

    def note(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if len(received) > 1:
            raise KeyboardInterrupt

    with handling(note):
        yield received
    if received:
        raise KeyboardInterrupt
