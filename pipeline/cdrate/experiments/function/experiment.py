"""The cells of a function study."""

import bisect
import copy
import time
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from cdrate.engine.experiment import Experiment, Outcome, Outcomes
from cdrate.experiments.function.names import WARNING
from cdrate.experiments.function.outputs import (
    forms_in,
    placed,
    shape_of,
    shape_text,
    with_room_for,
    with_variables,
)
from cdrate.experiments.function.returned import Labelled, Value, as_numbers, is_missing
from cdrate.experiments.function.settings import Setting, earlier_values, whole_if_possible
from cdrate.foundation.errors import InputError
from cdrate.foundation.keyed_streams import cell_keys, keyed_stream
from cdrate.inputs.code.callbacks import Callback, isolated
from cdrate.inputs.code.isolation import Attempt, Call, Isolated, with_torch_seeded
from cdrate.inputs.settings import show
from cdrate.store.attributes import Header
from cdrate.store.layout import FAILED, OK, PENDING, REASON, SKIPPED, Axis, Layout, Point, Values

SMALLEST_COST = 1e-4  # seconds
PILOT_SECONDS = 0.2
LONG_PILOT_SECONDS = 5.0  # past this, compiling is a small part
MOST_PILOT_CELLS = 1000
MOST_WIDENINGS = 12  # of the store, for labels that the trials did not meet


class FunctionExperiment(Experiment):
    runs_alone = True
    may_widen = True

    def __init__(
        self,
        function: Isolated,
        settings: list[Setting],
        layout: Layout,
        along: str,
        is_declared: bool,
    ) -> None:
        self.function = function
        self.settings = settings
        self.is_paired = layout.fixed["paired"]
        # A label 1.0 finds the value 1, where the user wrote that.
        self.values = {each.name: {value: value for value in each.values} for each in settings}
        self.may_run_by_hand = not is_declared
        # Where no call by hand can show that a setting was missed, the files are always imported.
        files = function.files
        self.user_files = [files if is_declared else files.if_they_make_settings()] if files else []
        self.layout = layout
        self.along = along
        self.forms = forms_in(layout)
        self.unplaced: list[tuple[str, Labelled]] = []
        self.widenings = 0

    def cost(self, point: Point) -> float:
        """All that can be guessed is that it grows with the sample."""
        if self.along not in point or not self.layout.axis(self.along).numeric:
            return SMALLEST_COST
        rank = bisect.bisect(self.layout.axis(self.along).labels, point[self.along])
        return SMALLEST_COST * rank

    def attempts(self, row: Point, seeds: Sequence[int]) -> list[Attempt]:
        keys = self._keys(row, seeds)
        return with_torch_seeded(lambda: self.function.attempts(keys, self._call(row)))

    def _call(self, row: Point) -> Call:
        arguments = {name: values[row[name]] for name, values in self.values.items()}
        return lambda function, rng: as_numbers(function(rng, **arguments), arguments)

    def _keys(self, row: Point, seeds: Sequence[int]) -> list[bytes]:
        """A setting at the function's default is left out, so that listing it changes no cell."""
        labels = {
            each.name: whole_if_possible(row[each.name])  # 1 and 1.0 are one cell
            for each in self.settings
            if not self.is_paired[each.name] and row[each.name] != each.default
        }
        return cell_keys(("function", self.layout.fixed["root_seed"], labels), seeds)

    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        return self._outcome(self.attempts(point, [point["seed"]])[0])

    def compute_seeds(self, row: Point, seeds: Sequence[int]) -> Outcomes:
        count = len(seeds)
        values: Values = {
            name: np.full((count, *shape_of(form)), np.nan) for name, form in self.forms.items()
        }
        texts = {name: np.full(count, "", dtype=object) for name in (REASON.name, WARNING.name)}
        every = values | texts
        status = np.full(count, OK)
        for at, attempt in enumerate(self.attempts(row, seeds)):
            own, status[at] = self._outcome(attempt)
            for name, value in own.items():
                every[name][at] = value
        return Outcomes(values | {name: each for name, each in texts.items() if each.any()}, status)

    def debug(self, point: Point) -> Outcome:
        (key,) = self._keys(point, [point["seed"]])
        callback = Callback(self.function)
        with isolated([callback], key):
            found = self._call(point)(callback.function, keyed_stream(key)).items()
        return Outcome(
            {name: each.values if isinstance(each, Labelled) else each for name, each in found}
        )

    def takes_any_label(self, axis: Axis) -> bool:
        return True

    def reaching(self, whole: Layout, stored: Header) -> Self:
        wider = super().reaching(whole, stored)
        wider.values = {
            each.name: earlier_values(each, stored) | self.values[each.name]
            for each in self.settings
        }
        return wider

    def _outcome(self, attempt: Attempt) -> Outcome:
        heard: Values = {WARNING.name: attempt.warning} if attempt.warning else {}
        if attempt.error:
            return Outcome(
                {REASON.name: attempt.error} | heard, SKIPPED if attempt.is_skipped else FAILED
            )
        values: Values = {}
        unplaced = []
        for name, value in attempt.result.items():
            form = self.forms.get(name)
            if form == () and isinstance(value, float):
                values[name] = value
            elif form is not None and (numbers := placed(value, form)) is not None:
                values[name] = numbers
            elif form is not None and is_missing(value):
                continue
            elif problem := self._misfit(name, value):
                return Outcome({REASON.name: problem} | heard, FAILED)
            else:
                unplaced.append((name, value))
        if unplaced:
            self.unplaced = [*self.unplaced, *unplaced]  # a copy of the experiment has its own
        return Outcome(values | heard, PENDING if unplaced else OK)

    def _misfit(self, name: str, value: Value) -> str:
        """Return why the store cannot take a value; nothing if it only lacks some of its labels."""
        if name not in self.forms:
            return (
                f"it returned {show(name)}, which is not among the study's variables; "
                "list them all under `returns`, and run with --retry-failed"
            )
        if with_room_for(value, name, self.forms[name]) is None:
            return (
                f"its {name!r} is {shape_text(np.shape(value))} here, and "
                f"{shape_text(shape_of(self.forms[name]))} in the store; pad it with NaN to one shape"
            )
        if self.widenings >= MOST_WIDENINGS:
            return (
                f"its {name!r} has ever new labels; give every cell the same, or return .to_numpy()"
            )
        return ""

    def take_unplaced(self) -> list[Any]:
        taken = self.unplaced
        self.unplaced = []
        return taken

    def widened(self, unplaced: list[Any]) -> Self:
        forms = dict(self.forms)
        for name, value in unplaced:
            forms[name] = with_room_for(value, name, forms[name]) or forms[name]
        wider = copy.copy(self)
        wider.widenings += 1
        try:
            wider.layout = with_variables(self.layout, forms)
            wider.forms = forms_in(wider.layout)
        except InputError:
            wider.widenings = MOST_WIDENINGS
        return wider

    def pilot(self, point: Point) -> float:
        first = self._seconds_a_cell(point, 1)  # it may compile
        if first > LONG_PILOT_SECONDS:
            return first
        count = int(np.clip(PILOT_SECONDS / first, 1, MOST_PILOT_CELLS))
        return self._seconds_a_cell(point, count)

    def _seconds_a_cell(self, point: Point, count: int) -> float:
        started = time.perf_counter()
        self.compute_seeds(point, range(count))
        return (time.perf_counter() - started) / count
