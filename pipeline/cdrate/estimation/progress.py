"""A bar on standard error, for the stages of a fit that take more than a moment."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
DELAY_SECONDS = 2.0
LOG_SECONDS = 10.0  # between two updates where no one is watching


def tracked(items: Iterable[T], stage: str, shown: bool) -> Iterable[T]:
    if not shown or sys.stderr is None:
        return items
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    pause = 0.2 if watched else LOG_SECONDS
    return tqdm(items, stage, leave=False, delay=max(pause, DELAY_SECONDS), mininterval=pause)
