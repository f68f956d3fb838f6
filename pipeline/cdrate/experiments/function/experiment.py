"""The cells of a function study."""

import bisect
import time
from collections.abc import Collection, Sequence

import numpy as np

from cdrate.engine.experiment import Experiment, Outcome, Outcomes
from cdrate.experiments.function.names import WARNING
from cdrate.experiments.function.returned import Numbers, as_numbers, shape_text, shapes_in
from cdrate.experiments.function.settings import Setting, stream_label
from cdrate.foundation.arrays import Rng
from cdrate.foundation.keyed_streams import cell_keys
from cdrate.inputs.code.isolation import Attempt, Function, Isolated
from cdrate.inputs.settings import show
from cdrate.store.layout import FAILED, OK, REASON, Layout, Point, Values

SMALLEST_COST = 1e-4  # seconds
PILOT_SECONDS = 0.2
LONG_PILOT_SECONDS = 5.0  # past this, compiling is a small part
MOST_PILOT_CELLS = 1000


class Caller:
    """Gives each cell its settings and its stream."""

    def __init__(
        self, function: Isolated, root_seed: int, settings: list[Setting], paired: Collection[str]
    ) -> None:
        self.function = function
        self.root_seed = root_seed
        self.settings = settings
        self.paired = paired
        # A label 1.0 finds the value 1, where the user wrote that.
        self.values = {each.name: {value: value for value in each.values} for each in settings}

    def attempts(self, row: Point, seeds: Sequence[int]) -> list[Attempt]:
        arguments = {name: values[row[name]] for name, values in self.values.items()}

        def call(function: Function, at: int, rng: Rng) -> Numbers:
            return as_numbers(function(rng, **arguments), arguments)

        return self.function.attempts(cell_keys(self._key(row), seeds), call)

    def _key(self, row: Point) -> tuple[object, ...]:
        """A setting at the function's default is left out, so that listing it changes no cell."""
        labels = {
            each.name: stream_label(row[each.name])
            for each in self.settings
            if each.name not in self.paired and row[each.name] != each.default
        }
        return "function", self.root_seed, labels


class FunctionExperiment(Experiment):
    runs_alone = True

    def __init__(self, caller: Caller, layout: Layout, along: str) -> None:
        self.caller = caller
        self.layout = layout
        self.along = along
        self.shapes = shapes_in(layout)

    def cost(self, point: Point) -> float:
        """All that can be guessed is that it grows with the sample."""
        if self.along not in point or not self.layout.axis(self.along).numeric:
            return SMALLEST_COST
        rank = bisect.bisect(self.layout.axis(self.along).labels, point[self.along])
        return SMALLEST_COST * rank

    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        (attempt,) = self.caller.attempts(point, [point["seed"]])
        heard = {WARNING.name: attempt.warning} if attempt.warning else {}
        problem = attempt.error or self._misfit(attempt.result)
        if problem:
            return Outcome({REASON.name: problem} | heard, FAILED)
        return Outcome(self._present(attempt.result) | heard)

    def compute_seeds(self, row: Point, seeds: Sequence[int]) -> Outcomes:
        count = len(seeds)
        values: Values = {
            name: np.full((count, *shape), np.nan) for name, shape in self.shapes.items()
        }
        texts = {name: np.full(count, "", dtype=object) for name in (REASON.name, WARNING.name)}
        status = np.full(count, OK)
        for at, attempt in enumerate(self.caller.attempts(row, seeds)):
            if attempt.warning:
                texts[WARNING.name][at] = attempt.warning
            problem = attempt.error or self._misfit(attempt.result)
            if problem:
                texts[REASON.name][at] = problem
                status[at] = FAILED
                continue
            for name, value in attempt.result.items():
                values[name][at] = value
        return Outcomes(values | {name: each for name, each in texts.items() if each.any()}, status)

    def _misfit(self, numbers: Numbers) -> str:
        """Why the store cannot take them, if it cannot."""
        for name, value in numbers.items():
            if name not in self.shapes:
                return (
                    f"it returned {show(name)}, which is not among the study's variables; "
                    "list them all under `returns`, and run with --retry-failed"
                )
            shape = () if isinstance(value, float) else value.shape
            if shape != self.shapes[name] and not is_missing(value):
                return (
                    f"its {name!r} is {shape_text(shape)} here, and {shape_text(self.shapes[name])} "
                    "in the store; pad it with NaN to one shape"
                )
        return ""

    def _present(self, numbers: Numbers) -> Values:
        return {name: np.full(self.shapes[name], value)[()] for name, value in numbers.items()}

    def pilot(self, point: Point) -> float:
        first = self._seconds_a_cell(point, 1)  # it may compile
        if first > LONG_PILOT_SECONDS:
            return first
        count = int(np.clip(PILOT_SECONDS / first, 1, MOST_PILOT_CELLS))
        return self._seconds_a_cell(point, count)

    def _seconds_a_cell(self, point: Point, count: int) -> float:
        started = time.process_time()
        self.compute_seeds(point, range(count))
        return (time.process_time() - started) / count


def is_missing(value: object) -> bool:
    """One NaN stands for a whole array of them."""
    return isinstance(value, float) and value != value
