"""Cells that a process computes again between batches, to see whether others have changed its state."""

import time
from dataclasses import dataclass, field

import numpy as np

from cdrate.engine.batch import Computation, Pacing
from cdrate.engine.experiment import Experiment
from cdrate.engine.repeating import Repeats, contradiction
from cdrate.foundation.provenance import changes_among
from cdrate.store.attributes import Environment
from cdrate.store.layout import FAILED, OK, PENDING, STATUS, Results

SHARE_OF_TIME = 0.03
SECONDS_FOR_NEW_LABELS = 5.0  # in all, as a label's first cell is the likeliest to change a setting


@dataclass
class Witnesses:
    experiment: Experiment  # as it was then: the study may since have gained seeds and labels
    expected: Results
    environment: Environment  # that gave them
    repeats: Repeats
    credit: float = 0.05  # the seconds that they may still take in this process
    for_new_labels: float = SECONDS_FOR_NEW_LABELS
    labels: set[tuple[str, object]] = field(default_factory=set)  # that this process has computed
    turn: int = 0

    def check(self, batch: Computation) -> None:
        """Raises an InputError if one has changed, so that the batch is never stored."""
        count = self.expected.cell_count
        seconds = sum(batch.row_seconds.values())
        seconds_a_cell = seconds / max(batch.finished, 1)
        self.credit += SHARE_OF_TIME * seconds
        if self.for_new_labels > 0 and self._meets_new_labels(batch):
            extra = min(self.for_new_labels, count * seconds_a_cell)
            self.for_new_labels -= extra
            self.credit = max(self.credit, extra)
        if batch.is_out_of_memory:
            return
        for _ in range(min(count, int(self.credit / max(seconds_a_cell, 1e-9) + 0.5))):
            started = time.monotonic()
            self.turn = (self.turn + 1) % count
            self._compare(self.expected[self.turn : self.turn + 1])
            self.credit -= time.monotonic() - started

    def _meets_new_labels(self, batch: Computation) -> bool:
        layout = batch.experiment.layout
        known = len(self.labels)
        for row in batch.row_seconds:
            self.labels.update(layout.point(row * layout.shape[-1]).items())
        return len(self.labels) > known

    def _compute(self, cells: list[int]) -> Results:
        """Of a cell that needs a wider layout, what fits is compared."""
        computation = Computation(self.experiment, np.array(cells), None, Pacing())
        computation.run()
        found = computation.results
        found.values[STATUS.name][found.values[STATUS.name] == PENDING] = OK
        return found

    def _compare(self, expected: Results) -> None:
        layout = self.experiment.layout
        found = self._compute(expected.cells.tolist())
        if found.values[STATUS.name][0] == FAILED:
            return
        changes = changes_among([self.environment], [self.experiment.environment()])
        different = self.repeats.changed(
            layout, expected, found, bool(changes), self._compute, found
        )
        if different:
            raise contradiction(layout, different, "before the run and during it", changes)
        self.repeats.require_some(layout, found)
