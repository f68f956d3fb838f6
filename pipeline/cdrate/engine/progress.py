"""Progress on standard error: a bar on a terminal or in a notebook, and occasional lines in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from cdrate.foundation.wording import duration

LOG_SECONDS = 10.0


class Reporter:
    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled

    def say(self, message: str) -> None:
        if self.enabled:
            print(message, file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def bar(self, cells: int) -> Iterator[Callable[[int, float], None]]:
        """Yields a function that takes the cells finished and the fraction of the work done."""
        console, marks = Console(stderr=True), list[tuple[float, float]]()
        columns = (BarColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
        live = self.enabled and (console.is_terminal or (console.is_jupyter and _has_widgets()))
        logged = time.monotonic()

        def update(finished: int, fraction: float) -> None:
            nonlocal logged
            now, text = time.monotonic(), f"{finished:,}/{cells:,} cells"
            if fraction > 0 and not marks:
                marks.append((now, fraction))  # the time before the first result is start-up
            if marks and fraction > marks[0][1] and finished < cells:
                text += f", {duration((now - marks[0][0]) * (1 - fraction) / (fraction - marks[0][1]))} remaining"
            progress.update(task, completed=fraction, description=text)
            if not live and (now - logged > LOG_SECONDS or finished == cells):
                self.say(f"{fraction:4.0%} {text}")
                logged = now

        progress = Progress(
            *columns, console=console, disable=not live, refresh_per_second=4, redirect_stdout=False
        )
        task = progress.add_task(f"0/{cells:,} cells", total=1.0)
        with progress if live else contextlib.nullcontext():
            yield update


def _has_widgets() -> bool:
    import importlib.util

    return importlib.util.find_spec("ipywidgets") is not None
