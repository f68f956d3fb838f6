"""Results on their way to the store, or to a spot check, and the count of them."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cdrate.engine import interrupts
from cdrate.engine.batching import row_costs
from cdrate.engine.experiment import Experiment
from cdrate.engine.messages import Finished
from cdrate.engine.passes import in_passes
from cdrate.foundation.arrays import Floats, Ints, Mask
from cdrate.foundation.progress import SILENT, Reporter
from cdrate.store.attributes import Environment
from cdrate.store.layout import PENDING, STATUS, Results, Values
from cdrate.store.packing import Packed
from cdrate.store.writer import Piece, StoreWriter

COMMIT_SECONDS = 2.0
SLOWEST_COMMIT_SECONDS = 30.0
PAUSE_OVER_WRITING = 30  # so that writing stays a small part of the driver's time on slow storage
MAX_UNCOMMITTED_BYTES = 2**26
MOST_UNPLACED_SHARE = 0.25
PIECES_A_JOB = 50
SLOW_SECONDS = 1.0
MANY_CELLS = 4096
QUICK_SECONDS = 1.0  # a cell


@dataclass
class Job:
    """Some cells to compute. This one holds their results in memory, and takes them in a given order."""

    experiment: Experiment
    todo: Mask  # they leave it as they finish
    reporter: Reporter = SILENT
    order: Ints = field(default_factory=lambda: np.array([], dtype=int))
    patience: float = math.inf  # seconds, after which the rest is given up
    piece_cells: int = 1  # those of one piece may be computed in any order
    when_slow: Callable[[], object] = bool  # called, perhaps often, once it has taken SLOW_SECONDS
    waiting: list[Results | Packed] = field(default_factory=list)
    environments: list[Environment] = field(default_factory=list)  # of those who computed them
    unplaced: list[Any] = field(default_factory=list)  # what the layout had no room for
    seconds: float = 0.0  # of computing
    added_cells: int = 0
    added_cost: float = 0.0
    partly_done: dict[int, float] = field(default_factory=dict)  # costs up to checkpoints
    is_stored = False

    @classmethod
    def of(
        cls, experiment: Experiment, cells: Sequence[int] | Ints, patience: float = math.inf
    ) -> "Job":
        order = np.array(cells, dtype=int)
        todo = np.zeros(experiment.layout.shape, dtype=bool)
        todo.flat[order] = True
        return cls(experiment, todo, SILENT, order, patience, max(len(order) // PIECES_A_JOB, 1))

    @cached_property
    def costs(self) -> Floats:
        """Of one cell in each row."""
        return row_costs(self.experiment, self.todo)

    @cached_property
    def total_cost(self) -> float:
        counts = self.todo.reshape(len(self.costs), -1).sum(axis=1)
        return self.added_cost + float(self.costs @ counts)

    @contextlib.contextmanager
    def running(self) -> Iterator[list[int]]:
        """Show progress, and yield the signals that are held back until finished cells are committed."""
        with (
            self.reporter.bar(self.added_cells + int(self.todo.sum())) as self.update_bar,
            interrupts.deferred() as signals,
        ):
            yield signals
            self.show_progress()
            self.commit()

    def show_progress(self, cause_of_delay: str = "") -> None:
        fraction = (self.added_cost + sum(self.partly_done.values())) / self.total_cost
        self.update_bar(self.added_cells, min(fraction, 1.0), cause_of_delay)

    def pieces(self, stays_whole: Callable[[Piece], bool] | None = None) -> Iterator[Piece]:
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

    def accept(self, cells: Ints, parts: Sequence[Results | Packed]) -> bool:
        """Keep these cells' results. Return whether they have finished, and not only reached a checkpoint."""
        self.waiting += parts
        cost = float(self.costs[cells // self.todo.shape[-1]].sum())
        progress = self.experiment.layout.progress
        if progress and self.is_stored:
            self.commit()  # a checkpoint is worth minutes, and the next leg starts from it
            leg = parts[0]
            if isinstance(leg, Results) and leg.values[STATUS.name][0] == PENDING:
                self.partly_done[cells[0]] = cost * leg.values[progress][0] / self.experiment.goal
                return False
        self.partly_done.pop(cells[0], None)
        self.todo.flat[cells] = False
        self.added_cells += len(cells)
        self.added_cost += cost
        return True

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
        super().__init__(experiment, todo, reporter)
        self.writer = writer
        self.most_cells = MAX_UNCOMMITTED_BYTES // experiment.layout.cell_bytes
        self.committed_cells = 0
        self.due_at = time.monotonic() + COMMIT_SECONDS

    def pieces(self, stays_whole: Callable[[Piece], bool] | None = None) -> Iterator[Piece]:
        return in_passes(self.experiment, self._blocks(), stays_whole)

    def _blocks(self) -> Iterator[Piece]:
        return self.writer.chunk_order(self.todo)

    def earlier(self, cell: int) -> Values | None:
        return self.writer.earlier(cell) if self.experiment.layout.progress else None

    @property
    def is_full(self) -> bool:
        return self.added_cells - self.committed_cells > self.most_cells

    @property
    def must_end(self) -> bool:
        """Whether too many cells would have to be computed twice, as the layout has no room for them."""
        return len(self.unplaced) > MOST_UNPLACED_SHARE * self.added_cells

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self.due_at or self.is_full

    def commit(self) -> None:
        if not self.waiting:
            return
        started = time.monotonic()
        parts = self.waiting
        self.waiting = []
        self.committed_cells = self.added_cells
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
        super().__init__(experiment, todo.copy(), writer, reporter)
        self.wanted = todo
        self.is_released = False
        self.is_cancelled = False

    def _blocks(self) -> Iterator[Piece]:
        """Yield the cells in order, as the store has no blocks for them yet."""
        cells = np.flatnonzero(self.todo)
        for start in range(0, len(cells), MANY_CELLS):
            yield Piece(cells[start : start + MANY_CELLS])

    @property
    def must_end(self) -> bool:
        """Many quick cells are left to a job whose workers can pack them."""
        are_quick = (
            self.added_cells > MANY_CELLS and self.seconds < QUICK_SECONDS * self.added_cells
        )
        is_full = self.is_full and not self.is_released
        return self.is_cancelled or are_quick or is_full or super().must_end

    def commit(self) -> None:
        if self.is_released:
            super().commit()
