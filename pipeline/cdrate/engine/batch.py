"""What a worker does with a batch."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdrate.engine.experiment import Experiment, Outcome
from cdrate.foundation.arrays import Array, Ints
from cdrate.foundation.provenance import environment
from cdrate.inputs.values import show
from cdrate.store.attributes import Environment
from cdrate.store.layout import (
    DIVERGED,
    FAILED,
    OK,
    PENDING,
    REASON,
    STATUS,
    Layout,
    Results,
    Values,
)


@dataclass
class Finished:
    results: Results
    seconds: float
    environment: Environment  # the worker's


def blank_results(layout: Layout, cells: Ints) -> Results:
    variables = (*layout.variables, REASON, STATUS)
    return Results(
        cells, {variable.name: layout.blank(variable, (len(cells),)) for variable in variables}
    )


def failure(layout: Layout, cells: Ints, reason: str) -> Results:
    results = blank_results(layout, cells)
    results.values[STATUS.name][:], results.values[REASON.name][:] = FAILED, reason
    return results


def compute_batch(experiment: Experiment, cells: Ints, earlier: Values | None = None) -> Finished:
    """A cell that raises, or whose result does not fit the layout, fails with its reason. The rest go on."""
    started = time.perf_counter()
    layout = experiment.layout
    if earlier is None:
        outcomes = _outcomes(experiment, cells.tolist())
    else:
        outcomes = iter([experiment.attempt(layout.point(int(cells[0])), earlier)])
    results = blank_results(layout, cells)
    check = OutcomeCheck(layout)
    for row, outcome in enumerate(outcomes):
        values, status = check(outcome)
        for name, value in values.items():
            results.values[name][row] = value
        results.values[STATUS.name][row] = status
    return Finished(results, time.perf_counter() - started, environment())


def _outcomes(experiment: Experiment, cells: list[int]) -> Iterator[Outcome]:
    layout = experiment.layout
    all_seeds = layout.axes[-1].labels
    for number, members in itertools.groupby(cells, lambda cell: cell // len(all_seeds)):
        seeds = [all_seeds[cell % len(all_seeds)] for cell in members]
        row = layout.point(number * len(all_seeds))
        del row["seed"]
        try:
            together = list(experiment.compute_seeds(row, seeds))
        except (Exception, SystemExit):
            together = []
        if len(together) == len(seeds):
            yield from together
        else:  # one at a time, so that only the seed at fault fails
            yield from (experiment.attempt(row | {"seed": seed}) for seed in seeds)


class OutcomeCheck:
    """Turns an outcome that does not fit into a failure. NumPy would broadcast it, round it, or raise."""

    def __init__(self, layout: Layout) -> None:
        self.slots = {
            each.name: (layout.inner_shape(each), each.memory_dtype)
            for each in (*layout.variables, REASON)
        }
        self.statuses = (
            (OK, DIVERGED, FAILED, PENDING) if layout.progress else (OK, DIVERGED, FAILED)
        )

    def __call__(self, outcome: object) -> Outcome:
        if not (isinstance(outcome, Outcome) and isinstance(outcome.values, dict)):
            return Outcome.failure(
                f"the cell returned {show(outcome)}, not an Outcome of named values"
            )
        if not isinstance(outcome.status, int | np.integer) or outcome.status not in self.statuses:
            return Outcome.failure(f"the cell returned the status {show(outcome.status)}")
        for name, value in outcome.values.items():
            problem = self._problem(name, value)
            if problem:
                return Outcome.failure(f"the cell's {name} {problem}")
        return outcome

    def _problem(self, name: str, value: object) -> str | None:
        if name not in self.slots:
            return "is not a variable of this experiment"
        shape, dtype = self.slots[name]
        try:
            array = np.asarray(value)
        except (ValueError, TypeError):
            return f"is ragged, and must have shape {shape}"
        if array.shape != shape:
            return f"has shape {array.shape}, and must have shape {shape}"
        if not _fits(array, dtype):
            return f"is {show(value)}, which cannot be stored as {'text' if dtype.kind == 'O' else dtype}"
        return None


def _fits(array: Array, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "O":
        return all(isinstance(item, str) for item in array.flat)
    if array.dtype.kind not in "biuf":
        return False
    if dtype.kind == "f" or array.dtype == dtype:
        return True
    with np.errstate(invalid="ignore"):
        return bool((array.astype(dtype) == array).all())
