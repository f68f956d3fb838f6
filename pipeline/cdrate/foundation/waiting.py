"""What a long step is waiting for, as a line of progress may tell."""

import contextlib
from collections.abc import Iterator

CAUSES: list[str] = []


@contextlib.contextmanager
def waiting_for(cause: str) -> Iterator[None]:
    CAUSES.append(cause)
    try:
        yield
    finally:
        CAUSES.remove(cause)
