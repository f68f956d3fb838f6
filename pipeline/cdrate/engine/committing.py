"""Results on their way to the store, or to a spot check, and the count of them."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdrate.engine.experiment import Experiment
from cdrate.engine.messages import Finished
from cdrate.foundation.arrays import Ints, Mask
from cdrate.foundation.progress import Reporter
from cdrate.store.attributes import Environment
from cdrate.store.layout import PENDING, STATUS, Results, Values
from cdrate.store.packing import Packed
from cdrate.store.writer import Piece, StoreWriter

COMMIT_SECONDS = 2.0
SLOWEST_COMMIT_SECONDS = 30.0
PAUSE_OVER_WRITING = 30  # so that writing stays a small part of the driver's time on slow storage
MAX_UNCOMMITTED_BYTES = 2**26
MOST_UNPLACED_SHARE = 0.25
PIECES_A_JOB = 200
SLOW_SECONDS = 1.0
MANY_CELLS = 4096
QUICK_SECONDS = 1.0  # a cell


@dataclass
class Job:
    """Some cells to compute. This one holds their results in memory, and takes them in a given order."""

    experiment: Experiment
    todo: Mask
    order: Ints = field(default_factory=lambda: np.array([], dtype=int))
    patience: float = math.inf  # seconds, after which the rest is given up
    piece_cells: int = 1  # those of one piece may be computed in any order
    when_slow: Callable[[], object] = bool  # called, perhaps often, once it has taken SLOW_SECONDS
    waiting: list[Results | Packed] = field(default_factory=list)
    environments: list[Environment] = field(default_factory=list)  # of those who computed them
    unplaced: list[Any] = field(default_factory=list)  # what the layout had no room for
    seconds: float = 0.0  # of computing
    is_stored = False

    @classmethod
    def of(
        cls, experiment: Experiment, cells: Sequence[int] | Ints, patience: float = math.inf
    ) -> "Job":
        order = np.array(cells, dtype=int)
        todo = np.zeros(experiment.layout.shape, dtype=bool)
        todo.flat[order] = True
        return cls(experiment, todo, order, patience, max(len(order) // PIECES_A_JOB, 1))

    def pieces(self) -> Iterator[Piece]:
        cells = self.order[self.todo.flat[self.order]]
        for start in range(0, len(cells), self.piece_cells):
            yield Piece(np.sort(cells[start : start + self.piece_cells]))

    def earlier(self, cell: int) -> Values | None:
        return None

    def note(self, answer: Finished) -> None:
        if answer.environment not in self.environments:
            self.environments.append(answer.environment)
        self.unplaced += answer.unplaced
        self.seconds += answer.seconds

    def add(self, parts: Sequence[Results | Packed]) -> None:
        self.waiting += parts

    def checkpoint_in(self, parts: Sequence[Results | Packed]) -> float | None:
        """Return the share of its goal that a cell has reached, if it is to be continued."""
        progress = self.experiment.layout.progress
        leg = parts[0]
        if not (progress and self.is_stored and isinstance(leg, Results)):
            return None
        is_pending = leg.values[STATUS.name][0] == PENDING
        return leg.values[progress][0] / self.experiment.goal if is_pending else None

    @property
    def must_end(self) -> bool:
        return False

    @property
    def is_due(self) -> bool:
        return False

    def commit(self) -> None:
        """Put the results in their final place."""


class StoredJob(Job):
    """Its results go to the store every few seconds."""

    is_stored = True

    def __init__(
        self, experiment: Experiment, todo: Mask, writer: StoreWriter, reporter: Reporter
    ) -> None:
        super().__init__(experiment, todo)
        self.writer = writer
        self.reporter = reporter
        self.most_cells = MAX_UNCOMMITTED_BYTES // experiment.layout.cell_bytes
        self.waiting_cells = 0
        self.added_cells = 0
        self.due_at = time.monotonic() + COMMIT_SECONDS

    def pieces(self) -> Iterator[Piece]:
        return self.writer.chunk_order(self.todo)

    def earlier(self, cell: int) -> Values | None:
        return self.writer.earlier(cell) if self.experiment.layout.progress else None

    def add(self, parts: Sequence[Results | Packed]) -> None:
        super().add(parts)
        for part in parts:
            self.waiting_cells += part.cell_count
            self.added_cells += part.cell_count
        if self.experiment.layout.progress:
            self.commit()  # a checkpoint is worth minutes, and the next leg starts from it

    @property
    def must_end(self) -> bool:
        """Whether too many cells would have to be computed twice, as the layout has no room for them."""
        return len(self.unplaced) > MOST_UNPLACED_SHARE * self.added_cells

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self.due_at or self.waiting_cells > self.most_cells

    def commit(self) -> None:
        if not self.waiting:
            return
        started = time.monotonic()
        parts = self.waiting
        self.waiting = []
        self.waiting_cells = 0
        with self.reporter.doing(f"writing to {self.writer.folder}"):
            for environment in self.environments:
                self.writer.note_environment(environment)
            self.writer.commit(parts)
        pause = PAUSE_OVER_WRITING * (time.monotonic() - started)
        self.due_at = time.monotonic() + np.clip(pause, COMMIT_SECONDS, SLOWEST_COMMIT_SECONDS)


class HeldJob(StoredJob):
    """New cells that are computed beside costly checks. None is committed until it is released."""

    def __init__(
        self, experiment: Experiment, todo: Mask, writer: StoreWriter, reporter: Reporter
    ) -> None:
        super().__init__(experiment, todo, writer, reporter)
        self.finished = np.zeros_like(todo)
        self.is_released = False
        self.is_cancelled = False

    def pieces(self) -> Iterator[Piece]:
        """Yield rows, as the store has no blocks for these cells yet."""
        by_row = self.todo.reshape(-1, self.todo.shape[-1])
        for row in np.flatnonzero(by_row.any(axis=1)):
            yield Piece(row * by_row.shape[1] + np.flatnonzero(by_row[row]))

    def add(self, parts: Sequence[Results | Packed]) -> None:
        super().add(parts)
        for part in parts:
            assert isinstance(part, Results)
            self.finished.flat[part.cells] = part.values[STATUS.name] != PENDING

    @property
    def must_end(self) -> bool:
        """Many quick cells are left to a job whose workers can pack them."""
        are_quick = (
            self.added_cells > MANY_CELLS and self.seconds < QUICK_SECONDS * self.added_cells
        )
        is_full = self.waiting_cells > self.most_cells and not self.is_released
        return self.is_cancelled or are_quick or is_full or super().must_end

    def commit(self) -> None:
        if self.is_released:
            super().commit()
