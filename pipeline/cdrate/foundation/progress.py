"""Progress on standard error: a bar on a terminal or in a notebook, and occasional lines in a log."""

import contextlib
import importlib.util
import math
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from cdrate.foundation.errors import in_callers_words
from cdrate.foundation.wording import duration

LOG_SECONDS = 10.0
FIRST_WORD_SECONDS = 3.0
NEXT_WORD_SECONDS = 30.0
T = TypeVar("T")


class Reporter:
    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled

    @property
    def is_watched(self) -> bool:
        """Whether it writes to a person's screen, and not to a log that others may read."""
        console = Console(stderr=True)
        return self.enabled and (console.is_jupyter or console.file.isatty())

    def say(self, message: str) -> None:
        if self.enabled:
            with contextlib.suppress(OSError):  # a reader that has left is no reason to stop
                print(in_callers_words(message), file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        """Names the activity if it takes more than a moment."""
        started = time.monotonic()
        is_over = threading.Event()

        def remark() -> None:
            pause = FIRST_WORD_SECONDS
            while not is_over.wait(pause):
                self.say(f"Still {activity}, after {duration(time.monotonic() - started)}")
                pause = NEXT_WORD_SECONDS

        if self.enabled:
            threading.Thread(target=remark, daemon=True).start()
        try:
            yield
        finally:
            is_over.set()

    @contextlib.contextmanager
    def bar(self, cells: int, unit: str = "cells") -> Iterator[Callable[[int, float, str], None]]:
        """Yields a function of the cells finished, the fraction of the work done, and any cause_of_delay."""
        console = Console(stderr=True)
        has_widgets = console.is_jupyter and importlib.util.find_spec("ipywidgets") is not None
        is_live = self.enabled and (console.is_terminal or has_widgets)
        logged_at = time.monotonic()

        def update(finished: int, fraction: float, cause_of_delay: str) -> None:
            nonlocal logged_at
            text = f"{finished:,}/{cells:,} {unit}"
            progress.update(task, completed=fraction)
            seconds_left = progress.tasks[0].time_remaining  # by the pace since the first result
            if seconds_left is not None and finished < cells:
                text += f", {duration(seconds_left)} remaining"
            if cause_of_delay and finished < cells:
                text += f"; waiting for {cause_of_delay}"
            progress.update(task, description=text)
            if not is_live and (time.monotonic() - logged_at > LOG_SECONDS or finished == cells):
                self.say(f"{fraction:4.0%} {text}")
                logged_at = time.monotonic()

        words = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=False))
        progress = Progress(
            BarColumn(),
            words,
            TimeElapsedColumn(),
            console=console,
            disable=not is_live,
            refresh_per_second=4,
            speed_estimate_period=math.inf,
            redirect_stdout=False,
        )
        task = progress.add_task(f"0/{cells:,} {unit}", total=1.0)
        with progress if is_live else contextlib.nullcontext():
            yield update


SILENT = Reporter(enabled=False)


def tracked(items: Collection[T], unit: str, shown: bool) -> Iterator[T]:
    """Yield the items, with a bar once they have taken more than a moment."""
    started = time.monotonic()
    update = None
    with contextlib.ExitStack() as stack:
        for finished, item in enumerate(items, start=1):
            yield item
            if shown and not update and time.monotonic() - started > FIRST_WORD_SECONDS:
                update = stack.enter_context(Reporter().bar(len(items), unit))
            if update:
                update(finished, finished / len(items), "")
