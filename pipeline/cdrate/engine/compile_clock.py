"""When Numba was last at work in this process, so that compiling does not count as a cell's time."""

import functools
import time
from collections.abc import Callable


def compiled_at() -> float:
    """By time.monotonic, and now if it is compiling. It knows nothing before its first call."""
    return _clock()()


@functools.cache
def _clock() -> Callable[[], float]:
    from numba.core import event

    class Clock(event.Listener):
        depth = 0
        ended = 0.0

        def on_start(self, _: event.Event) -> None:
            self.depth += 1

        def on_end(self, _: event.Event) -> None:
            self.depth = max(self.depth - 1, 0)
            self.ended = time.monotonic()

    clock = Clock()
    event.register("numba:compiler_lock", clock)
    return lambda: time.monotonic() if clock.depth else clock.ended
