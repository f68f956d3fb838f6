"""Computing a batch of cells, in calls that are short enough to stop between."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cdrate.engine.checking import OutcomeCheck
from cdrate.engine.experiment import Experiment, Outcome, Outcomes
from cdrate.foundation.arrays import Ints
from cdrate.store.layout import FAILED, REASON, STATUS, Layout, Point, Results, Values

CALL_SECONDS = 1.0
KILLED = "the cell killed its worker, also when run alone (out of memory, or a crash in its code)"
FASTEST_GROWTH = 8  # of the seeds in a call, as the first few may be no guide to the rest


def blank_results(layout: Layout, cells: Ints) -> Results:
    variables = (*layout.variables, REASON, STATUS)
    return Results(cells, {each.name: layout.blank(each, (len(cells),)) for each in variables})


def failure(layout: Layout, cells: Ints, reason: str) -> Results:
    results = blank_results(layout, cells)
    results.values[STATUS.name][:] = FAILED
    results.values[REASON.name][:] = reason
    return results


class Call(NamedTuple):
    """Some seeds of one row, as a span of the batch."""

    start: int
    stop: int
    started: float  # by time.monotonic


@dataclass
class Pacing:
    """When a computation stops early, and how it is cut into calls. By default, a call for each row."""

    budget: float = math.inf  # seconds after which it begins no further call
    one_at_a_time: bool = False
    stops_out_of_memory: bool = False
    # For each row, the seeds that fit in a call. A worker keeps them from batch to batch.
    call_sizes: dict[int, int] = field(default_factory=dict)

    def size(self, row: int, available: int, at_once: int) -> int:
        if self.one_at_a_time:
            return 1
        if math.isinf(self.budget):
            return available
        return min(at_once * math.ceil(self.call_sizes.get(row, 1) / at_once), available)

    def learn(self, row: int, cells: int, seconds: float) -> None:
        affordable = min(self.budget, CALL_SECONDS) * cells / max(seconds, 1e-9)
        most = max(self.call_sizes.get(row, 1), FASTEST_GROWTH * cells)
        self.call_sizes[row] = max(1, int(min(affordable, most)))


class Computation:
    """A cell that raises, or whose result does not fit the layout, fails with its reason. The rest go on."""

    def __init__(
        self, experiment: Experiment, cells: Ints, earlier: Values | None, pacing: Pacing
    ) -> None:
        self.experiment = experiment
        self.earlier = earlier
        self.pacing = pacing
        self.check = OutcomeCheck(experiment.layout, experiment.may_widen)
        self.results = blank_results(experiment.layout, cells)
        self.finished = 0  # the cells before this one have their results
        self.call: Call | None = None  # the one under way
        self.row_seconds: dict[int, float] = {}
        self.is_out_of_memory = False  # in the last finished cell
        self.must_stop = False
        self.deadline = math.inf

    def run(self) -> None:
        cells = self.results.cells
        rows = cells // self.experiment.layout.shape[-1]
        row_ends = np.append(np.flatnonzero(np.diff(rows)) + 1, len(cells))
        self.deadline = time.monotonic() + self.pacing.budget
        while self.finished < len(cells) and not self.must_stop:
            start = self.finished
            row = int(rows[start])
            available = int(row_ends[np.searchsorted(row_ends, start, "right")]) - start
            started = time.monotonic()
            at_once = self.experiment.seeds_at_once(self.experiment.layout.point(int(cells[start])))
            self._compute(row, self.pacing.size(row, available, at_once))
            seconds = time.monotonic() - started
            self.pacing.learn(row, self.finished - start, seconds)
            self.row_seconds[row] = self.row_seconds.get(row, 0.0) + seconds

    def cell_seconds(self) -> dict[int, float]:
        """Return the measured time of a cell, by row."""
        rows = self.results.cells[: self.finished] // self.experiment.layout.shape[-1]
        counts = Counter(rows.tolist())
        timed = counts.keys() & self.row_seconds.keys()
        return {row: self.row_seconds[row] / counts[row] for row in timed}

    def _compute(self, row: int, count: int) -> None:
        """The next seeds of a row, or at least the first of them."""
        experiment = self.experiment
        start = self.finished
        all_seeds = experiment.layout.axes[-1].labels
        positions = self.results.cells[start : start + count] % len(all_seeds)
        seeds = [all_seeds[at] for at in positions.tolist()]
        point = experiment.layout.point(row * len(all_seeds))
        del point["seed"]
        if self.earlier is None and not self.pacing.one_at_a_time:
            with contextlib.suppress(Exception, SystemExit):
                self._together(point, seeds)
        # Whatever is left goes one at a time, so that only the seed at fault fails.
        left = seeds[self.finished - start :]
        attempts = (experiment.attempt(point | {"seed": seed}, self.earlier) for seed in left)
        if self.finished == start or not self.must_stop:
            self._in_turn(attempts, len(left))

    def _together(self, row: Point, seeds: list[int]) -> None:
        start = self.finished
        self.call = Call(start, start + len(seeds), time.monotonic())
        outcomes = self.experiment.compute_seeds(row, seeds)
        if not isinstance(outcomes, Outcomes):
            self._in_turn(outcomes, len(seeds))
        elif self.check.fit_together(outcomes, len(seeds)):
            self._keep(slice(start, start + len(seeds)), *outcomes)

    def _in_turn(self, outcomes: Iterator[Outcome], count: int) -> None:
        for _ in range(count):
            self.call = Call(self.finished, self.finished + 1, time.monotonic())
            self._keep(slice(self.finished, self.finished + 1), *self.check(next(outcomes)))
            if self.must_stop:
                return

    def _keep(self, span: slice, values: Values, status: object) -> None:
        kept = self.results.values
        for name, value in values.items():
            kept[name][span] = value
        kept[STATUS.name][span] = status
        self.call = None
        self.finished = span.stop
        if self.pacing.stops_out_of_memory and REASON.name in values:
            for at in range(span.start, span.stop):
                if kept[STATUS.name][at] == FAILED and "MemoryError" in kept[REASON.name][at]:
                    # The process may be to blame, for this cell and for all that follow.
                    self.is_out_of_memory = True
                    self.finished = at + 1
                    break
        if self.is_out_of_memory or time.monotonic() > self.deadline:
            self.must_stop = True
