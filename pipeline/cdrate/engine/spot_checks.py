"""Computing a few cells before any is stored, to see whether users' code can be trusted with the store."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from cdrate.engine import serial
from cdrate.engine.batch import blank_results
from cdrate.engine.committing import Job
from cdrate.engine.execute import Engine
from cdrate.engine.experiment import Experiment
from cdrate.engine.repeating import Repeats, contradiction
from cdrate.engine.sampling import covering_cells, random_cells
from cdrate.engine.witnesses import Witnesses
from cdrate.foundation.arrays import Ints, Mask
from cdrate.foundation.errors import InputError
from cdrate.foundation.provenance import changes_among, environment
from cdrate.store.attributes import Environment
from cdrate.store.comparing import Differences, names_of, numbers_given
from cdrate.store.layout import FAILED, OK, PENDING, REASON, SKIPPED, STATUS, Layout, Results
from cdrate.store.revising import StudyInStore

SECONDS = 2.0  # for the cells that a check can do without
QUICK_SECONDS = 1.0
MOST_BYTES = 2**26
TRIES_A_ROW = 8

Cells = Sequence[int] | Ints


@dataclass
class Comparison:
    """Of stored cells with what the code gives now."""

    layout: Layout
    checked: list[int]
    changed: Differences
    failures: dict[int, str]  # those of them that now fail, and why
    no_longer_made: list[str]  # variables that only earlier code gave
    environment_changes: list[str]


@dataclass
class SpotChecks:
    engine: Engine
    repeats: Repeats = field(default_factory=Repeats)
    seconds: float = 0.0  # that the cells which it had to compute have taken
    environments: list[Environment] = field(default_factory=list)  # that computed them

    def _compute(self, experiment: Experiment, cells: Cells, patience: float = math.inf) -> Results:
        """Compute cells where new ones would be, and keep them out of the store."""
        job = Job.of(experiment, cells, patience)
        if len(cells) and patience > 0:
            self.engine.compute_apart(job)
        self.seconds += job.seconds if math.isinf(patience) else 0
        self.environments += job.environments
        return _results(job)

    def compare(
        self,
        experiment: Experiment,
        seen: StudyInStore,
        candidates: Mask,
        wanted: Mask,
        may_fail: Mask,
        samples: Sequence[tuple[int, float]],
    ) -> Comparison:
        """Compute stored cells again: one for each label of the wanted cells, whatever it costs.

        Then draw more: for each of `samples`, so many cells within so many seconds. A failure among
        `may_fail` says nothing of the store, and another cell takes its place.
        """
        layout = experiment.layout
        parts = []
        untried = candidates.copy()

        def compute(cells: Cells, patience: float = math.inf) -> bool:
            """Return whether every cell counts."""
            found = self._compute(experiment, cells, patience)
            untried.flat[found.cells] = False
            is_void = (found.values[STATUS.name] == FAILED) & may_fail.flat[found.cells]
            parts.append(found[~is_void])
            return not is_void.any()

        has_numbers = candidates & seen.in_study(seen.store.whole(STATUS) != SKIPPED)
        if not compute(covering_cells(experiment, has_numbers, wanted)):
            compute(covering_cells(experiment, has_numbers & untried & ~may_fail, wanted))
        for count, seconds in samples:
            count = min(count, max(MOST_BYTES // layout.cell_bytes, 1))
            compute(random_cells(experiment, untried, count), seconds - self.seconds)

        fresh = Results.joined(parts)
        stored = seen.results(fresh.cells)
        no_longer_made = _allow_other_outputs(layout, seen, stored, fresh)
        changes = changes_among(seen.store.header.versions, self.environments)
        again = partial(self._compute, experiment)
        changed = self.repeats.changed(layout, stored, fresh, bool(changes), again, fresh)
        if wanted.any():
            self.repeats.require_some(layout, fresh)
        now = fresh.of(list(changed))
        failed = now[now.values[STATUS.name] == FAILED]
        failures = dict(zip(failed.cells.tolist(), failed.values[REASON.name], strict=True))
        return Comparison(layout, fresh.cells.tolist(), changed, failures, no_longer_made, changes)

    def probe(self, experiment: Experiment, todo: Mask) -> Witnesses | None:
        """Compute a cell for each name among the labels, and again in reverse order in another process.

        That one is the driver, where it may be. So the code must repeat, give what it gives by hand, and
        not depend on the cells before it.
        """
        layout = experiment.layout
        compute = partial(self._compute, experiment)
        # Trial cells are known to give results, and have cost little enough to be computed here.
        candidates = Job.of(experiment, experiment.tried).todo if experiment.tried else todo
        spent = self.seconds
        first = compute(covering_cells(experiment, candidates, candidates, names_only=True))
        first = first[~np.isin(first.values[STATUS.name], (FAILED, SKIPPED))]
        if not first.cell_count:
            return None
        made_in = self.environments
        order = _other_order(layout, first.cells.tolist())
        is_cheap = experiment.tried or self.seconds - spent < QUICK_SECONDS
        is_by_hand = experiment.may_run_by_hand and is_cheap
        second = _by_hand(experiment, order) if is_by_hand else compute(order)
        second = second[second.values[STATUS.name] != FAILED]
        changes = changes_among(made_in, [environment()] if is_by_hand else made_in)
        before = first.of(second.cells)
        if different := self.repeats.changed(layout, before, second, bool(changes), compute):
            when = "here and in another process" if is_by_hand else "before and after other cells"
            raise contradiction(layout, different, when, changes)
        self.repeats.require_some(layout, first)
        one_a_branch = {names_of(layout, cell): cell for cell in order}
        return Witnesses(
            experiment, first.of(list(one_a_branch.values())), made_in[-1], self.repeats
        )

    def prove(self, experiment: Experiment, replaced: Mask, each_row: bool) -> None:
        """Refuse to discard results unless the study gives a good one in their place.

        With `each_row`, that goes for each label, and for as many settings as there is time for.
        """
        layout = experiment.layout
        seeds = layout.shape[-1]
        by_row = replaced.reshape(-1, seeds)
        found = self._compute(
            experiment, covering_cells(experiment, replaced, replaced, names_only=not each_row)
        )
        if each_row:
            rows = np.setdiff1d(np.flatnonzero(by_row.any(axis=1)), found.cells // seeds)
            rows = rows[: MOST_BYTES // layout.cell_bytes]
            firsts = rows * seeds + by_row[rows].argmax(axis=1)
            found = Results.joined([found, self._compute(experiment, firsts, SECONDS)])
        is_good = _are_good(layout, found)
        if is_good.any() and not each_row:
            return
        for cell, reason in zip(
            found.cells[~is_good], found.values[REASON.name][~is_good], strict=True
        ):
            others = cell - cell % seeds + np.flatnonzero(by_row[cell // seeds])
            again = self._compute(experiment, others[others != cell][: TRIES_A_ROW - 1])
            if not _are_good(layout, again).any():
                raise InputError(
                    f"nothing was discarded, as the study gives no result for {layout.describe(int(cell))}: "
                    f"{reason or 'it returned no number'}. Mend that and run the same command again, "
                    "or choose another store with --store"
                )


def _other_order(layout: Layout, cells: list[int]) -> list[int]:
    """Put the branches of the code in reverse, so that each is once computed before each other."""
    branches = list(dict.fromkeys(names_of(layout, cell) for cell in cells))
    return sorted(cells, key=lambda cell: branches.index(names_of(layout, cell)))[::-1]


def _by_hand(experiment: Experiment, cells: Cells) -> Results:
    """Compute cells in the driver. Only those that another process has survived may come here."""
    job = Job.of(experiment, cells)
    serial.compute_in_turn(job, is_here=True)
    return _results(job)


def _results(job: Job) -> Results:
    """Return a job's results, in its order. Of one that needs a wider layout, what fits is compared."""
    none = blank_results(job.experiment.layout, np.array([], dtype=int))
    found = Results.joined([none, *(part for part in job.waiting if isinstance(part, Results))])
    found.values[STATUS.name][found.values[STATUS.name] == PENDING] = OK
    return found.of(job.order[np.isin(job.order, found.cells)])


def _are_good(layout: Layout, results: Results) -> Mask:
    status = results.values[STATUS.name]
    has_a_number = np.any(list(numbers_given(layout, results).values()), axis=0)
    return (status == SKIPPED) | (has_a_number & (status != FAILED))


def _allow_other_outputs(
    layout: Layout, seen: StudyInStore, stored: Results, fresh: Results
) -> list[str]:
    """Let older cells lack a variable that an edit added, and hold one that it took away. Return the latter."""
    of_earlier_code = seen.in_study((seen.marks != "") | seen.of_other_code).flat[fresh.cells]
    given = numbers_given(layout, fresh)
    has_results = any(each.any() for each in given.values())
    no_longer_made = []
    for name, was_given in numbers_given(layout, stored).items():
        excused = ~was_given & (name in seen.store.header.added)
        if has_results and not given[name].any() and (was_given & of_earlier_code).any():
            excused |= of_earlier_code
            no_longer_made.append(name)
        stored.values[name][excused] = fresh.values[name][excused]
    return no_longer_made
