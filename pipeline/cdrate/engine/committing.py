"""Results on their way to the store, or to a spot check, and the count of them."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cdrate.engine import interrupts
from cdrate.engine.batching import row_costs
from cdrate.engine.experiment import Experiment
from cdrate.engine.messages import Finished
from cdrate.engine.passes import in_passes
from cdrate.engine.witnesses import Witnesses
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
    """Some cells to compute. Their results go to a store every few seconds.

    A check's job has no store. It takes its cells in a given order, and holds their results in memory.
    """

    experiment: Experiment
    todo: Mask  # they leave it as they finish
    writer: StoreWriter | None = None
    reporter: Reporter = SILENT
    witnesses: Witnesses | None = None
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
    committed_cells: int = 0
    due_at: float = field(default_factory=lambda: time.monotonic() + COMMIT_SECONDS)

    @classmethod
    def of(
        cls, experiment: Experiment, cells: Sequence[int] | Ints, patience: float = math.inf
    ) -> "Job":
        order = np.array(cells, dtype=int)
        todo = np.zeros(experiment.layout.shape, dtype=bool)
        todo.flat[order] = True
        piece_cells = max(len(order) // PIECES_A_JOB, 1)
        return cls(experiment, todo, order=order, patience=patience, piece_cells=piece_cells)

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
        if self.writer:
            return in_passes(self.experiment, self.writer.chunk_order(self.todo), stays_whole)
        return _cut(self.order[self.todo.flat[self.order]], self.piece_cells)

    def earlier(self, cell: int) -> Values | None:
        return (
            self.writer.earlier(cell) if self.writer and self.experiment.layout.progress else None
        )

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
        if progress and self.writer:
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
    def is_full(self) -> bool:
        uncommitted = self.added_cells - self.committed_cells
        return uncommitted > MAX_UNCOMMITTED_BYTES // self.experiment.layout.cell_bytes

    @property
    def must_end(self) -> bool:
        """Whether too many cells would have to be computed twice, as the store has no room for them."""
        return bool(self.writer) and len(self.unplaced) > MOST_UNPLACED_SHARE * self.added_cells

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self.due_at or self.is_full

    def commit(self) -> None:
        if not (self.writer and self.waiting):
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


def _cut(cells: Ints, size: int) -> Iterator[Piece]:
    return (Piece(np.sort(cells[start : start + size])) for start in range(0, len(cells), size))


class HeldJob(Job):
    """New cells that are computed beside costly checks. It gets its store once they have passed."""

    wanted: Mask  # all of its cells
    is_cancelled = False
    run: Future[None] | None = None  # once the checks have turned out to be costly

    def pieces(self, stays_whole: Callable[[Piece], bool] | None = None) -> Iterator[Piece]:
        """Take the cells in order, as the store has no blocks for them yet."""
        return in_passes(self.experiment, _cut(np.flatnonzero(self.todo), MANY_CELLS), stays_whole)

    @property
    def must_end(self) -> bool:
        """Many quick cells are left to a job whose workers can pack them."""
        are_quick = (
            self.added_cells > MANY_CELLS and self.seconds < QUICK_SECONDS * self.added_cells
        )
        is_full = self.is_full and not self.writer
        return self.is_cancelled or are_quick or is_full or super().must_end
