"""Trying a few cells before any cluster starts, to learn the function's variables."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from cdrate.engine.warm import ENDED, Process, process_for
from cdrate.experiments.function.experiment import FunctionExperiment
from cdrate.experiments.function.outputs import (
    Forms,
    form_of,
    is_labelled,
    shape_of,
    shape_text,
    with_room_for,
)
from cdrate.experiments.function.returned import EXPECTED, Labelled, Value, is_missing
from cdrate.experiments.function.settings import sort_of
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream
from cdrate.foundation.wording import counted
from cdrate.inputs.code.isolation import Attempt
from cdrate.store.compatibility import new_names
from cdrate.store.layout import Axis, Layout, Point

TRIAL_SECONDS = 10.0  # once one cell has worked, no further one starts after this
SPREAD_CELLS = 6  # across the grid, if the first cell and its neighbours all fail
MOST_FAILURES = 16
MOST_ORDER_TRIALS = 1000  # of whether labels always come in one order
FEWEST_ORDER_TRIALS = 100


class Trials(contextlib.ExitStack):
    """They run in another process, so that a crash ends only that one. With `is_here`, they run in this one."""

    def __init__(self, untried: FunctionExperiment, known: Forms, is_here: bool) -> None:
        super().__init__()
        self.untried = untried
        self.outline = untried.layout
        self.forms = dict(known)
        self.seen_at = dict.fromkeys(known, "in the store")
        self.failures: list[tuple[Point, str]] = []
        self.successes: list[int] = []  # their cells
        self.has_results = False
        self.seconds = 0.0
        self.keeps_state = False
        self.is_here = is_here
        self.process: Process | None = None

    @property
    def has_time(self) -> bool:
        return self.seconds <= TRIAL_SECONDS

    def run(self, point: Point) -> None:
        attempt = self._attempt(point)
        if attempt.error:
            self.failures += [] if attempt.is_skipped else [(point, attempt.error)]
            return
        cell = self.outline.cell(point)
        self.successes.append(cell)
        self.has_results |= bool(attempt.result)
        for name, value in attempt.result.items():
            self._note(name, value, f"at {self.outline.describe(cell)}")

    def _attempt(self, point: Point) -> Attempt:
        self.process = self.process or self.enter_context(
            process_for(self.untried, is_here=self.is_here)
        )
        started = time.monotonic()
        answer = self.process.call(_try, point)
        self.seconds += time.monotonic() - started
        if answer is None:
            self.process = None
            return Attempt(None, ENDED, "")
        attempt, self.keeps_state = answer
        return attempt

    def parts_that_calls_change(self) -> set[str]:
        """Return the names in the function's fingerprint that the trials have changed."""
        return (self.process and self.process.call(_parts_that_calls_change)) or set()

    def _note(self, name: str, value: Value, where: str) -> None:
        if is_missing(value):  # it may stand for an array
            self.forms.setdefault(name, ())
        elif name not in self.seen_at:
            self.forms[name] = form_of(name, value)
            self.seen_at[name] = where
        elif (form := with_room_for(value, name, self.forms[name])) is not None:
            self.forms[name] = form
        else:
            is_stored = self.seen_at[name] == "in the store"
            raise InputError(
                f"its {name!r} is {shape_text(shape_of(self.forms[name]))} {self.seen_at[name]}, and "
                f"{shape_text(np.shape(value))} {where}; pad it with NaN to one shape"
                + (", give it a new name, or start afresh with --overwrite" if is_stored else "")
            )

    def explore(self) -> None:
        """Try the first cell and its neighbours, and if none gives a result, some across the grid."""
        outline = self.outline
        for point in _first_and_neighbours(outline):
            if (self.has_results and not self.has_time) or len(self.failures) >= MOST_FAILURES:
                break
            self.run(point)
        for cell in np.unique(np.linspace(0, outline.size - 1, SPREAD_CELLS + 1).astype(int))[1:]:
            if not self.has_results:
                self.run(outline.point(int(cell)))

    def require_results(self) -> None:
        if self.has_results:
            return
        if not self.failures:
            what = "it returned None, or no variable," if self.successes else "it raised Skip"
            raise InputError(
                f"{what} in every trial cell; {EXPECTED}, or list them under `returns`"
            )
        point, error = self.failures[0]
        text = f"at {self.outline.describe(self.outline.cell(point))}, {error}"
        if len(self.failures) > 1:
            text += f"; {counted(len(self.failures) - 1, 'other trial cell')} failed too"
        has_whole_floats = any(isinstance(v, float) and v.is_integer() for v in point.values())
        if error.startswith("TypeError") and has_whole_floats:
            text += ". Where it needs a whole number, write 1000 and not 1e3"
        raise InputError(text)

    def try_new_names(self, stored: Layout) -> None:
        """A store knows its variables, but a new name or switch in the grid may bring more."""
        for new in new_names(stored, self.outline):
            if self.has_time:
                self.run(self.outline.point(0) | new)

    def order_may_vary(self, names: Iterable[str], seeds: Axis) -> bool:
        """Return whether these outputs' labels may come in another order for some of these seeds."""
        names = [name for name in names if is_labelled(self.forms[name])]
        grid = replace(self.outline, axes=(*self.outline.axes[:-1], seeds))
        size = grid.size
        further = stream("order").choice(size, min(size, MOST_ORDER_TRIALS), replace=False)
        tried = 0
        orders = {name: {tuple(tuple(axis.labels) for axis in self.forms[name])} for name in names}
        for cell in further.tolist() if names else ():
            if not self.has_time or any(len(each) > 1 for each in orders.values()):
                break
            tried += 1
            for name, value in (self._attempt(grid.point(cell)).result or {}).items():
                if name in orders and isinstance(value, Labelled):
                    orders[name].add(tuple(labels.values for labels in value.labels))
        if any(len(each) > 1 for each in orders.values()):
            return True
        axes = (axis for name in names for axis in self.forms[name])
        return tried < min(size, FEWEST_ORDER_TRIALS) and not all(
            _ascends(axis.labels) for axis in axes
        )


def _try(experiment: FunctionExperiment, point: Point) -> tuple[Attempt, bool]:
    (attempt,) = experiment.attempts(point, [point["seed"]])
    return attempt, experiment.function.keeps_state


def _parts_that_calls_change(experiment: FunctionExperiment) -> set[str]:
    return experiment.function.parts_that_calls_change()


def _ascends(labels: Iterable[object]) -> bool:
    values = np.array(labels)
    return values.dtype.kind in "if" and bool((np.diff(values) > 0).all())


def _first_and_neighbours(outline: Layout) -> Iterator[Point]:
    """Names and switches pick branches of the code, so each is tried. Larger numbers may be slow."""
    first = outline.point(0)
    yield first
    for axis in sorted(outline.axes, key=lambda axis: sort_of(axis.labels[0]) == "numbers"):
        others = axis.labels[1:2] if axis.numeric else axis.labels[1:]
        for label in others:
            yield first | {axis.name: label}
