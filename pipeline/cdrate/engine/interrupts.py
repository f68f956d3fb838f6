"""Ctrl-C, SIGTERM and SIGHUP, held back until finished cells are committed."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from cdrate.foundation.signals import ending_signals


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Yields the signals received so far, and raises KeyboardInterrupt on leaving. A second one raises at once."""
    received: list[int] = []

    def note(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if len(received) > 1:
            raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    numbers = (signal.SIGINT, *ending_signals()) if is_main else ()
    earlier = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, previous in earlier.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)
    if received:
        raise KeyboardInterrupt
