"""Results on their way to the store, and the count of them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cdrate.engine.progress import Reporter
from cdrate.store.layout import Results
from cdrate.store.packing import Packed
from cdrate.store.writer import StoreWriter

COMMIT_SECONDS = 2.0
SLOWEST_COMMIT_SECONDS = 30.0
PAUSE_OVER_WRITING = 30  # so that writing stays a small part of the driver's time on slow storage
MAX_UNCOMMITTED_BYTES = 2**26


@dataclass
class Tally:
    cells: int = 0
    worker_seconds: float = 0.0
    most_in_flight: int = 0


@dataclass
class Committer:
    writer: StoreWriter
    reporter: Reporter
    waiting: list[Results | Packed] = field(default_factory=list)
    waiting_cells: int = 0
    due_at: float = field(default_factory=lambda: time.monotonic() + COMMIT_SECONDS)

    def __post_init__(self) -> None:
        self.most_cells = MAX_UNCOMMITTED_BYTES // self.writer.store.layout.cell_bytes

    def add(self, parts: Sequence[Results | Packed]) -> None:
        self.waiting += parts
        self.waiting_cells += sum(part.cell_count for part in parts)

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
