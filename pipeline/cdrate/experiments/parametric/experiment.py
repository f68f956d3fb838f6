"""The experiment behind both kinds of study: which cells run together, and how users' code is isolated."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from cdrate.engine.experiment import Experiment, Outcome, Outcomes
from cdrate.experiments.parametric.datasets import THETA_TRUE, WARNING, Population, dataset_stream
from cdrate.families import Dataset
from cdrate.foundation.arrays import Array
from cdrate.inputs.code.callbacks import Callback, attempt_with, isolated
from cdrate.store.code import has_own_code
from cdrate.store.layout import FAILED, REASON, SKIPPED, Layout, Point, Values


class Row(ABC):
    """The cells of one setting, which differ only in their seeds."""

    callbacks: Sequence[Callback]  # the user's functions that they call
    most_together = 1  # the seeds that `compute` should be given at once

    def __init__(self, layout: Layout, population: Population, point: Point) -> None:
        self.layout = layout
        self.population = population
        self.point = point
        self.truth = population.truths[point["truth"]]

    @abstractmethod
    def estimate(self, seeds: Sequence[int]) -> Outcomes:
        """Draw these seeds' datasets, and estimate theta on each."""

    @abstractmethod
    def global_key(self, seed: int) -> bytes:
        """Return the key of the global generators, for a user's code that draws from those."""

    @cached_property
    def data_key(self) -> str:
        return self.population.key(self.point["truth"], self.point["n"], self.layout.stream_code)

    def draws(self, seeds: Sequence[int], lumped: bool = False) -> list[Dataset]:
        """With `lumped`, a datum may be shown by another member of its class."""
        sampler = self.population.sampler(self.point["truth"])
        draw = sampler.draw_lumped if lumped else sampler.draw
        return [draw(self.point["n"], dataset_stream(self.data_key, seed)) for seed in seeds]

    def compute(self, seeds: Sequence[int]) -> Outcomes:
        """Return the estimates in the layout's shapes. Steps and parameters that they lack are NaN."""
        values, status = self.estimate(seeds)
        if self.layout.has_variable(THETA_TRUE.name):
            values[THETA_TRUE.name] = np.tile(self.truth, (len(seeds), 1))
        for variable in self.layout.variables:
            if variable.dims and variable.name in values:
                padded = self.layout.blank(variable, (len(seeds),))
                own = values[variable.name][:, : padded.shape[1]]
                padded[:, : own.shape[1]] = own
                values[variable.name] = padded
        return Outcomes(values, status)

    def cell(self, seed: int) -> Outcome:
        outcomes = self.compute([seed])
        values = {name: value[0] for name, value in outcomes.values.items()}
        return Outcome(values, int(np.ravel(outcomes.status)[0]))

    def attempt(self, seed: int) -> Outcome:
        """Compute one cell. If a user's function raises, only this cell fails."""
        if not self.callbacks:
            return self.cell(seed)
        attempt = attempt_with(self.callbacks, self.global_key(seed), partial(self.cell, seed))
        if attempt.error:
            return Outcome({REASON.name: attempt.error}, SKIPPED if attempt.is_skipped else FAILED)
        values, status = attempt.result
        return Outcome(values | {WARNING.name: attempt.warning}, status)

    def attempt_together(self, seeds: Sequence[int]) -> Outcomes | None:
        """Compute several cells at once. None if a user's code failed, warned or kept state."""
        callbacks = self.callbacks
        if not callbacks:
            return self.compute(seeds)
        if not all(each.is_pure for each in callbacks):
            return None
        attempt = attempt_with(callbacks, self.global_key(seeds[0]), partial(self.compute, seeds))
        is_still_pure = all(each.is_pure for each in callbacks)
        return attempt.result if is_still_pure and not attempt.warning else None

    def trajectory(self, seed: int) -> tuple[Outcome, dict[str, Array] | None]:
        """Compute one cell, and also return its steps as named columns, if it has any."""
        return self.attempt(seed), None


class ParametricExperiment(Experiment):
    def __init__(self, population: Population, layout: Layout, code: Sequence[Callback]) -> None:
        self.layout = layout
        self.population = population
        self.callbacks = code
        slowness = population.model.slowness
        self.note = f"Cells may be slow: {slowness}" if slowness else ""
        self.runs_alone = bool(code)
        self.may_run_in_driver = not has_own_code(layout)
        found = [each.code.files.if_they_make_settings() for each in code if each.code.files]
        by_paths = {tuple(file.path for file in each.files): each for each in found}
        self.user_files = list(by_paths.values())

    @abstractmethod
    def row(self, point: Point) -> Row: ...

    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        return self.row(point).attempt(point["seed"])

    def debug(self, point: Point) -> Outcome:
        row = self.row(point)
        with isolated(row.callbacks, row.global_key(point["seed"])):
            return row.cell(point["seed"])

    def trajectory(self, point: Point) -> tuple[Outcome, dict[str, Array] | None]:
        return self.row(point).trajectory(point["seed"])

    def compute_seeds(self, row: Point, seeds: Sequence[int]) -> Iterator[Outcome] | Outcomes:
        cells = self.row(row)
        if cells.most_together == 1:
            return map(cells.attempt, seeds)
        parts = []
        for first in range(0, len(seeds), cells.most_together):
            part = cells.attempt_together(seeds[first : first + cells.most_together])
            if part is None:
                return map(cells.attempt, seeds)
            parts.append(part)
        values = {
            name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values
        }
        return Outcomes(values, np.concatenate([part.status for part in parts]))


def stacked(cells: Sequence[Values]) -> Values:
    return {name: np.array([cell[name] for cell in cells]) for name in cells[0]}
