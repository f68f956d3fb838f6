"""The driver's loop: keep a bounded number of batches in flight, and commit them as they finish."""

import contextlib
import queue
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from distributed import Client, Future, KilledWorker

from cdrate.engine import interrupts
from cdrate.engine.batch import Finished, failure
from cdrate.engine.batching import Batch, Batcher
from cdrate.engine.clusters import Connection
from cdrate.engine.experiment import Experiment
from cdrate.engine.progress import Reporter
from cdrate.engine.remote import Task, mismatch, shared
from cdrate.foundation.arrays import Mask
from cdrate.foundation.errors import RunError, describe
from cdrate.store.layout import PENDING, STATUS, Results
from cdrate.store.writer import StoreWriter

COMMIT_SECONDS = 2.0
SLOWEST_COMMIT_SECONDS = 30.0
MAX_UNCOMMITTED_BYTES = 2**26
SLOWEST_BYTES_A_SECOND = 2e5
TASKS_PER_THREAD = 3
STRIKES_TO_ISOLATE = 2
STRIKES_TO_FAIL = (
    STRIKES_TO_ISOLATE + 2
)  # twice alone: once may be a worker lost for another reason
WAITING_NOTICE_SECONDS = 30.0
KILLED = "the cell killed its worker, also when run alone (out of memory, a crash in its code, or a time limit)"


@dataclass
class Tally:
    cells: int = 0
    worker_seconds: float = 0.0
    most_in_flight: int = 0


@dataclass
class Dispatcher:
    connection: Connection
    experiment: Experiment
    writer: StoreWriter
    reporter: Reporter
    tally: Tally

    flying: dict[Future, Batch] = field(default_factory=dict)
    landed: "queue.SimpleQueue[Future]" = field(default_factory=queue.SimpleQueue)
    suspects: list[Batch] = field(default_factory=list)
    uncommitted: list[Results] = field(default_factory=list)
    partly_done: dict[int, float] = field(default_factory=dict)
    finished_cells: int = 0
    finished_cost: float = 0.0
    commit_due: float = 0.0
    threads: int = 0
    counted_at: float = -np.inf
    notice_due: float = 0.0

    @property
    def client(self) -> Client:
        return self.connection.client

    def run(self, todo: Mask) -> None:
        self.batcher = Batcher(self.experiment, todo, self.writer.chunk_order(todo))
        self.commit_due, self.notice_due = time.monotonic() + COMMIT_SECONDS, time.monotonic() + 3
        with self.reporter.bar(int(todo.sum())) as update, interrupts.deferred() as signals:
            try:
                with shared(self.client, self.experiment) as task:
                    try:
                        self._loop(task, update, signals)
                    finally:
                        for future in self.flying:
                            future.release()
            except (RunError, OSError) as error:
                with contextlib.suppress(RunError):
                    self._commit()
                raise error if isinstance(error, RunError) else self._lost(error) from None
            self._commit()

    def _loop(self, task: Task, update: Callable[[int, float], None], signals: list[int]) -> None:
        while not signals:
            self._count_threads()
            self._submit(task)
            if not self.flying:
                return
            with contextlib.suppress(queue.Empty):
                self._collect(self.landed.get(timeout=0.25))
            held = self._bytes(sum(len(results.cells) for results in self.uncommitted))
            if time.monotonic() > self.commit_due or held > MAX_UNCOMMITTED_BYTES:
                self._submit(task)
                self._commit()
            done = self.finished_cost + sum(self.partly_done.values())
            update(self.finished_cells, min(done / self.batcher.total_cost, 1.0))

    def _bytes(self, cells: int) -> int:
        return cells * self.experiment.layout.cell_bytes

    def _count_threads(self) -> None:
        now = time.monotonic()
        if self.client.status != "running":
            raise self._lost(None)
        if now - self.counted_at > 1:
            self.threads, self.counted_at = sum(self.client.nthreads().values()), now
            if self.threads:
                self.notice_due = now + 10
            elif now > self.notice_due:
                self.reporter.say(
                    f"Waiting for workers to join {self.connection.description}. Ctrl-C stops safely."
                )
                self.notice_due = now + WAITING_NOTICE_SECONDS

    def _submit(self, task: Task) -> None:
        threads = max(self.threads, self.connection.expected_threads, 1)
        while len(self.flying) < TASKS_PER_THREAD * threads:
            batch = self.batcher.take(threads)
            # A worker's death also strikes the innocent tasks it held, so suspects run last, and alone.
            if batch is None and self.suspects and not self.flying:
                batch = self.suspects.pop()
            if batch is None:
                break
            earlier = (
                self.writer.earlier(int(batch.cells[0]))
                if self.experiment.layout.progress
                else None
            )
            future = self.connection.submit(
                task, batch.cells, earlier, key=f"cdrate-{uuid.uuid4().hex}"
            )
            self.flying[future] = batch
            future.add_done_callback(self.landed.put)
        self.tally.most_in_flight = max(self.tally.most_in_flight, len(self.flying))

    def _collect(self, future: Future) -> None:
        batch = self.flying[future]
        try:
            # Bounded: if the result's worker has just died, Dask computes it again, which may take for ever.
            answer: Finished | str = future.result(
                timeout=10 + self._bytes(len(batch.cells)) / SLOWEST_BYTES_A_SECOND
            )
        except TimeoutError:
            future.add_done_callback(self.landed.put)
            return
        except KilledWorker:
            self._strike(batch)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                raise
            raise self._lost(error) from None
        else:
            if isinstance(answer, str):
                raise RunError(mismatch(answer))
            self.writer.note_environment(answer.environment)
            self.tally.worker_seconds += answer.seconds
            self.batcher.observe(batch.cells, answer.seconds)
            self._accept(answer.results)
        del self.flying[future]
        future.release()

    def _strike(self, batch: Batch) -> None:
        if batch.strikes + 1 >= STRIKES_TO_FAIL:
            self._accept(failure(self.experiment.layout, batch.cells, KILLED))
            return
        for part in batch.split():
            (self.suspects if part.strikes >= STRIKES_TO_ISOLATE else self.batcher.again).append(
                part
            )

    def _accept(self, results: Results) -> None:
        self.uncommitted.append(results)
        cost, progress, cell = (
            self.batcher.cost(results.cells),
            self.experiment.layout.progress,
            int(results.cells[0]),
        )
        if progress:
            self._commit()  # a checkpoint is worth minutes, and the next leg starts from the store
        if progress and results.values[STATUS.name][0] == PENDING:
            self.partly_done[cell] = cost * results.values[progress][0] / self.experiment.goal
            self.batcher.again.append(Batch(results.cells))
        else:
            self.partly_done.pop(cell, None)
            self.finished_cells += len(results.cells)
            self.finished_cost += cost
            self.tally.cells += len(results.cells)

    def _commit(self) -> None:
        started = time.monotonic()
        if self.uncommitted:
            results, self.uncommitted = self.uncommitted, []
            self.writer.commit(results)
            # On slow storage, commit less often, so that writing stays a small part of the driver's time.
            pause = np.clip(
                30 * (time.monotonic() - started), COMMIT_SECONDS, SLOWEST_COMMIT_SECONDS
            )
            self.commit_due = time.monotonic() + pause

    def _lost(self, error: BaseException | None) -> RunError:
        cause = f" ({describe(error)})" if error else ""
        return RunError(
            f"lost the work sent to {self.connection.description}{cause}; "
            "committed cells are safe: run the same command again to resume"
        )
