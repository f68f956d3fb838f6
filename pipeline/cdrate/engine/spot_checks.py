"""Computing some stored cells afresh, to see whether users' code still gives them."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdrate.engine.batching import row_costs
from cdrate.engine.execute import Engine
from cdrate.engine.experiment import Experiment
from cdrate.engine.sampling import ChosenCells
from cdrate.foundation.arrays import Mask
from cdrate.store.attributes import Environment
from cdrate.store.comparing import disagreements, lacks_a_value
from cdrate.store.layout import FAILED, OK, PENDING, REASON, STATUS, Point, Results
from cdrate.store.revising import StudyInStore

MOST_REPEATS = 12  # calls: enough that a coin is not taken for a constant
FEWEST_REPEATED = 6  # cells
REPEATING_SECONDS = 2.0


@dataclass
class SpotCheck:
    """What was found. Cells are numbered in the study's layout."""

    checked: list[int] = field(default_factory=list)
    changed: dict[int, list[str]] = field(
        default_factory=dict
    )  # these repeat, and differ from the store
    failures: dict[int, str] = field(default_factory=dict)  # those of them that now fail, and why
    unrepeatable: set[str] = field(default_factory=set)  # variables that differ from call to call
    no_longer_made: list[str] = field(default_factory=list)  # variables that only earlier code gave
    environments: list[Environment] = field(default_factory=list)  # that computed them


@dataclass
class SpotChecker:
    engine: Engine
    experiment: Experiment
    seen: StudyInStore

    def affordable(self, cells: list[int], todo: Mask, share: float) -> int:
        """Return how many of these cells are estimated to cost no more than a share of some work."""
        named = todo.copy()
        named.flat[cells] = True
        costs = row_costs(self.experiment, named)
        work = costs @ todo.reshape(len(costs), -1).sum(axis=1)
        running = np.cumsum(costs[np.array(cells, dtype=int) // todo.shape[-1]])
        return int((running <= share * work).sum())

    def check(self, chosen: ChosenCells, required: int, seconds: float) -> SpotCheck:
        """Compute the first `required` cells whatever they cost, and others for so many seconds."""
        found = SpotCheck()
        cells = [*chosen.covering, *chosen.further]
        started = time.monotonic()
        parts = self._compute(cells[:required], math.inf, found)
        left = seconds - (time.monotonic() - started)
        parts += self._compute(cells[required:], left, found) if left > 0 else []
        if not parts:
            return found
        fresh = Results.joined(parts)
        fresh = fresh[np.argsort(fresh.cells)]
        found.checked = fresh.cells.tolist()
        different = self._against_the_store(fresh, found)
        suspects = fresh[np.any(list(different.values()), axis=0)]
        excused = self._unrepeatable(suspects, found)
        for at, cell in enumerate(found.checked):
            names = [name for name, differs in different.items() if differs[at]]
            names = [name for name in names if (name, self._names_of(cell)) not in excused]
            if names:
                found.changed[cell] = names
            if names and fresh.values[STATUS.name][at] == FAILED:
                found.failures[cell] = fresh.values[REASON.name][at]
        return found

    def _compute(self, cells: list[int], patience: float, found: SpotCheck) -> list[Results]:
        if not cells:
            return []
        job = self.engine.compute_apart(self.experiment, cells, patience)
        found.environments += job.environments
        parts = [part for part in job.waiting if isinstance(part, Results) and part.cell_count]
        for part in parts:  # what did fit the layout is compared
            part.values[STATUS.name][part.values[STATUS.name] == PENDING] = OK
        return parts

    def _against_the_store(self, fresh: Results, found: SpotCheck) -> dict[str, Mask]:
        """An edit may add a variable, which older cells lack, or take one away."""
        layout = self.experiment.layout
        seen = self.seen
        stored = seen.results(fresh.cells)
        different = disagreements(layout, stored, fresh)
        of_earlier_code = seen.in_study((seen.marks != "") | seen.unchecked).flat[fresh.cells]
        numbers = [name for name in different if layout.variable(name).dtype.startswith("float")]
        lacking = {name: lacks_a_value(fresh.values[name]) for name in numbers}
        has_results = any(not each.all() for each in lacking.values())
        for name in numbers:
            if name in seen.store.header.added:
                different[name] &= ~lacks_a_value(stored.values[name])
            if has_results and lacking[name].all() and (different[name] & of_earlier_code).any():
                different[name] &= ~of_earlier_code
                found.no_longer_made.append(name)
        return different

    def _unrepeatable(
        self, suspects: Results, found: SpotCheck
    ) -> set[tuple[str, tuple[Any, ...]]]:
        """Compute cells that differ again. Return each variable that varies, with the names where it does."""
        groups = [self._names_of(cell) for cell in suspects.cells.tolist()]
        each_group_first = np.argsort(
            [groups[:at].count(each) for at, each in enumerate(groups)], kind="stable"
        )
        count = max(len(set(groups)), FEWEST_REPEATED)
        cells = suspects.cells[each_group_first[:count]].tolist()
        excused = set()
        started = time.monotonic()
        for _ in range(max(MOST_REPEATS // len(cells), 1) if cells else 0):
            for again in self._compute(cells, math.inf, found):
                first = suspects[np.searchsorted(suspects.cells, again.cells)]
                for name, differs in disagreements(self.experiment.layout, first, again).items():
                    excused |= {
                        (name, self._names_of(cell)) for cell in again.cells[differs].tolist()
                    }
            if time.monotonic() - started > REPEATING_SECONDS:
                break
        found.unrepeatable = {name for name, _ in excused}
        return excused

    def _names_of(self, cell: int) -> tuple[Any, ...]:
        """Return a cell's labels that are not numbers. They pick branches of the code."""
        point: Point = self.experiment.layout.point(cell)
        return tuple(label for label in point.values() if isinstance(label, str | bool))
