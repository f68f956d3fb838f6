"""The experiment behind both kinds of study: which cells run together, and how users' code is isolated."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from cdrate.engine.experiment import Experiment, Outcome, Outcomes
from cdrate.experiments.parametric.datasets import WARNING, Population
from cdrate.inputs.code.callbacks import Callback, attempt_with, isolated
from cdrate.store.code import has_own_code
from cdrate.store.layout import FAILED, REASON, SKIPPED, Layout, Point, Values


class Row(ABC):
    """The cells of one setting, which differ only in their seeds."""

    callbacks: Sequence[Callback]  # the user's functions that they call
    most_together: int  # the seeds that `compute` should be given at once

    @abstractmethod
    def compute(self, seeds: Sequence[int]) -> Outcomes: ...

    @abstractmethod
    def global_key(self, seed: int) -> bytes:
        """Return the key of the global generators, for a user's code that draws from those."""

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


class ParametricExperiment(Experiment):
    def __init__(self, population: Population, layout: Layout, code: Sequence[Callback]) -> None:
        self.layout = layout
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
