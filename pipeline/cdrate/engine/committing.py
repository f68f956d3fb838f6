"""Results on their way to the store, or to a spot check, and the count of them."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdrate.engine.experiment import Experiment
from cdrate.engine.progress import Reporter
from cdrate.foundation.arrays import Mask
from cdrate.store.attributes import Environment
from cdrate.store.layout import Results, Values
from cdrate.store.packing import Packed
from cdrate.store.writer import Piece, StoreWriter

COMMIT_SECONDS = 2.0
SLOWEST_COMMIT_SECONDS = 30.0
PAUSE_OVER_WRITING = 30  # so that writing stays a small part of the driver's time on slow storage
MAX_UNCOMMITTED_BYTES = 2**26
MOST_UNPLACED_SHARE = 0.25


@dataclass
class Tally:
    cells: int = 0
    worker_seconds: float = 0.0
    most_in_flight: int = 0


@dataclass
class Job:
    """Some cells to compute. This one holds their results in memory, and takes them in a given order."""

    experiment: Experiment
    todo: Mask
    order: Sequence[int] = ()
    patience: float = math.inf  # seconds, after which the rest is given up
    waiting: list[Results | Packed] = field(default_factory=list)
    environments: list[Environment] = field(default_factory=list)  # of those who computed them
    unplaced: list[Any] = field(default_factory=list)  # what the layout had no room for
    is_stored = False

    def pieces(self) -> Iterator[Piece]:
        return (Piece(np.array([cell])) for cell in self.order)

    def earlier(self, cell: int) -> Values | None:
        return None

    def note(self, environment: Environment, unplaced: list[Any]) -> None:
        if environment not in self.environments:
            self.environments.append(environment)
        self.unplaced += unplaced

    def add(self, parts: Sequence[Results | Packed]) -> None:
        self.waiting += parts

    @property
    def needs_room(self) -> bool:
        """Whether to stop, as too many cells would have to be computed twice."""
        return False

    @property
    def is_due(self) -> bool:
        return False

    def commit(self) -> None:
        """Put the results in their final place."""


class StoredJob(Job):
    """Its results go to the store every few seconds. `watch` sees those that the driver packs."""

    is_stored = True

    def __init__(
        self,
        experiment: Experiment,
        todo: Mask,
        writer: StoreWriter,
        reporter: Reporter,
        watch: Callable[[Results], None],
    ) -> None:
        super().__init__(experiment, todo)
        self.writer = writer
        self.reporter = reporter
        self.watch = watch
        self.most_cells = MAX_UNCOMMITTED_BYTES // writer.store.layout.cell_bytes
        self.waiting_cells = 0
        self.added_cells = 0
        self.due_at = time.monotonic() + COMMIT_SECONDS

    def pieces(self) -> Iterator[Piece]:
        return self.writer.chunk_order(self.todo)

    def earlier(self, cell: int) -> Values | None:
        return self.writer.earlier(cell)

    def note(self, environment: Environment, unplaced: list[Any]) -> None:
        super().note(environment, unplaced)
        self.writer.note_environment(environment)

    def add(self, parts: Sequence[Results | Packed]) -> None:
        super().add(parts)
        for part in parts:
            self.waiting_cells += part.cell_count
            self.added_cells += part.cell_count
            if isinstance(part, Results):
                self.watch(part)

    @property
    def needs_room(self) -> bool:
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
            self.writer.commit(parts)
        pause = PAUSE_OVER_WRITING * (time.monotonic() - started)
        self.due_at = time.monotonic() + np.clip(pause, COMMIT_SECONDS, SLOWEST_COMMIT_SECONDS)
