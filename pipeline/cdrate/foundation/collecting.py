"""Python's garbage collector, in processes that are ours alone."""

import atexit
import gc

OBJECTS_BETWEEN_COLLECTIONS = 50_000


def collect_rarely() -> None:
    """By default a fifth of a start goes on searching the libraries' own objects, and more at exit."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
