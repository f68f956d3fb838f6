"""Trying a few cells before any cluster starts, to learn the function's variables."""

import time
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from cdrate.experiments.function.experiment import Caller, is_missing
from cdrate.experiments.function.returned import Numbers, Shapes, shape_text, with_variables
from cdrate.experiments.function.settings import sort_of
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.wording import counted
from cdrate.inputs.code.isolation import Attempt
from cdrate.store.layout import Layout, Point

TRIAL_SECONDS = 10.0  # once one cell has worked, no further one starts after this
SPREAD_CELLS = 6  # across the grid, if the first cell and its neighbours all fail
MOST_FAILURES = 16


class Trials:
    def __init__(self, caller: Caller, outline: Layout, known: Shapes) -> None:
        self.caller = caller
        self.outline = outline
        self.shapes = dict(known)
        self.seen_at = dict.fromkeys(known, "in the store")
        self.failures: list[tuple[Point, str]] = []
        self.first_success: tuple[Point, Numbers] | None = None
        self.started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def run(self, point: Point) -> None:
        attempt = self._attempt(point)
        if attempt.error:
            self.failures.append((point, attempt.error))
            return
        self.first_success = self.first_success or (point, attempt.result)
        for name, value in attempt.result.items():
            self._note(name, value, point)

    def _attempt(self, point: Point) -> Attempt:
        with threadpool_limits(1):
            return self.caller.attempts(point, [point["seed"]])[0]

    def _note(self, name: str, value: float | Floats, point: Point) -> None:
        shape = np.shape(value)
        if is_missing(value):  # it may stand for an array
            self.shapes.setdefault(name, shape)
        elif name not in self.seen_at:
            self.shapes[name] = shape
            self.seen_at[name] = f"at {_cell_text(point)}"
        elif shape != self.shapes[name]:
            raise InputError(
                f"its {name!r} is {shape_text(self.shapes[name])} {self.seen_at[name]}, and "
                f"{shape_text(shape)} at {_cell_text(point)}; pad it with NaN to one shape"
            )

    def failure(self) -> InputError:
        point, error = self.failures[0]
        text = f"at {_cell_text(point)}, {error}"
        if len(self.failures) > 1:
            text += f"; {counted(len(self.failures) - 1, 'other trial cell')} failed too"
        has_whole_floats = any(isinstance(v, float) and v.is_integer() for v in point.values())
        if error.startswith("TypeError") and has_whole_floats:
            text += ". Where it needs a whole number, write 1000 and not 1e3"
        return InputError(text)

    def warn_unless_repeatable(self, layout: Layout) -> None:
        if self.first_success is None:
            return
        point, first = self.first_success
        again = self._attempt(point).result or {}
        different = [
            name
            for name, value in first.items()
            if layout.variable(name).repeatable
            and not np.array_equal(value, again.get(name, np.nan), equal_nan=True)
        ]
        if different:
            warn(
                f"two calls for one cell gave different {', '.join(different)}, so results cannot "
                "be replayed or paired; draw every random number from the function's first "
                "argument, and name a timing `seconds`"
            )


def learn_layout(caller: Caller, outline: Layout) -> Layout:
    """Raises an InputError if no trial cell gives what a store can hold."""
    trials = Trials(caller, outline, {})
    for point in _first_and_neighbours(outline):
        is_enough = trials.shapes and trials.seconds > TRIAL_SECONDS
        if is_enough or len(trials.failures) >= MOST_FAILURES:
            break
        trials.run(point)
    for cell in np.unique(np.linspace(0, outline.size - 1, SPREAD_CELLS + 1).astype(int))[1:]:
        if not trials.shapes:
            trials.run(outline.point(int(cell)))
    if trials.failures and not trials.shapes:
        raise trials.failure()
    layout = with_variables(outline, trials.shapes)
    if trials.seconds <= TRIAL_SECONDS:
        trials.warn_unless_repeatable(layout)
    return layout


def extend_layout(caller: Caller, outline: Layout, stored: Layout, known: Shapes) -> Layout:
    """A store knows its variables, but a new name or switch in the grid may bring more."""
    trials = Trials(caller, outline, known)
    first = outline.point(0)
    for axis in outline.axes:
        if sort_of(axis.labels[0]) == "numbers":
            continue
        old = stored.axis(axis.name).labels if stored.has_axis(axis.name) else [axis.default]
        for label in axis.labels:
            if label not in old and trials.seconds <= TRIAL_SECONDS:
                trials.run(first | {axis.name: label})
    return with_variables(outline, trials.shapes)


def _first_and_neighbours(outline: Layout) -> Iterator[Point]:
    """Names and switches pick branches of the code, so each is tried. Larger numbers may be slow."""
    first = outline.point(0)
    yield first
    for axis in sorted(outline.axes, key=lambda axis: sort_of(axis.labels[0]) == "numbers"):
        others = axis.labels[1:2] if axis.numeric else axis.labels[1:]
        for label in others:
            yield first | {axis.name: label}


def _cell_text(point: Point) -> str:
    return " ".join(f"{name}={point[name]}" for name in sorted(point, key="seed".__eq__))
