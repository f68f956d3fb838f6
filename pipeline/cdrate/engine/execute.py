"""Bring a store up to date with an experiment. Workers start, and Dask loads, only if they are needed."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import importlib.util
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cdrate.engine import hosting, interrupts, serial
from cdrate.engine.committing import HeldJob, Job
from cdrate.engine.experiment import Experiment
from cdrate.engine.messages import RunSetup
from cdrate.engine.witnesses import Witnesses
from cdrate.foundation.arrays import Mask
from cdrate.foundation.errors import InputError
from cdrate.foundation.progress import Reporter
from cdrate.foundation.wording import counted
from cdrate.inputs.settings import under
from cdrate.inputs.settings.values import as_whole, in_range
from cdrate.store.attributes import Json
from cdrate.store.code import has_own_code
from cdrate.store.request import Request
from cdrate.store.revising import StudyInStore
from cdrate.store.writer import StoreWriter

if TYPE_CHECKING:
    from distributed import Client

    from cdrate.engine.clusters import Connection

LONGEST_TIMEOUT_SECONDS = 1e8
TICK_SECONDS = 0.1


@dataclass(frozen=True)
class Workers:
    """Where cells run. With nothing set, a local cluster has one worker for each core.

    A count of zero means the driver's own process.
    """

    client: Client | None = None
    count: int | None = None
    scheduler: str | None = None
    cluster_file: Path | None = None
    dashboard: bool = True
    cell_timeout: float | None = None  # seconds

    def __post_init__(self) -> None:
        choices = (self.client, self.count, self.scheduler, self.cluster_file)
        if sum(choice is not None for choice in choices) > 1:
            raise InputError("give only one of workers, scheduler, cluster and client")
        if self.count is not None:
            with under("workers"):
                as_whole(self.count, 0, hosting.MAX_LOCAL_WORKERS)
        if self.cell_timeout is not None:
            with under("cell timeout"):
                in_range(self.cell_timeout, above=0, most=LONGEST_TIMEOUT_SECONDS)
            if self.count == 0:
                raise InputError(
                    "only a worker can be stopped, so --cell-timeout needs one or more"
                )
        if self.cluster_file is not None:
            from cdrate.engine.cluster_file import read_cluster_file

            read_cluster_file(self.cluster_file)

    @property
    def are_local(self) -> bool:
        return self.client is None and self.scheduler is None and self.cluster_file is None

    @property
    def are_like_a_warm_process(self) -> bool:
        return self.are_local and self.cell_timeout is None

    @property
    def local_cores(self) -> int:
        return int(self.count or hosting.usable_cores())

    @property
    def serve_dashboard(self) -> bool:
        return self.dashboard and importlib.util.find_spec("bokeh") is not None

    def connect(self, cells: int, host: hosting.Host | None) -> AbstractContextManager[Connection]:
        from cdrate.engine import clusters
        from cdrate.engine.jobqueue import batch_cluster

        if self.client is not None:
            return contextlib.nullcontext(clusters.of_client(self.client))
        if self.scheduler is not None:
            return clusters.running_scheduler(self.scheduler)
        if self.cluster_file is not None:
            return batch_cluster(self.cluster_file, self.serve_dashboard)
        return clusters.local_cluster(min(self.local_cores, cells), self.serve_dashboard, host)


@dataclass
class Engine:
    """One hold on a store, and at most one cluster, for any number of rounds."""

    writer: StoreWriter
    workers: Workers
    reporter: Reporter
    stack: contextlib.ExitStack
    connection: Connection | None = None
    host: hosting.Host | None = None
    witnesses: Witnesses | None = None
    held: HeldJob | None = None  # the new cells, should the checks turn out to be costly
    connecting: threading.Lock = field(default_factory=threading.Lock)

    def start_early(self, experiment: Experiment, cells: Mask) -> None:
        """For cells that are sure to be computed: local workers start while the driver prepares."""
        workers = self.workers
        is_starting = (self.held and self.held.run) or self.connection or self.host
        if is_starting or not cells.any():
            return
        if workers.are_local and not self._needs_no_cluster(experiment, cells):
            module = type(experiment).__module__
            preload = [module] if module.startswith("cdrate.") else []
            count = min(workers.local_cores, int(cells.sum()))
            started = hosting.started_host(count, workers.serve_dashboard, *preload)
            self.host = self.stack.enter_context(started)

    def _needs_no_cluster(self, experiment: Experiment, cells: Mask) -> bool:
        if self.workers.count == 0:
            return True
        has_workers = self.workers.count or self.host or self.connection
        can_be_quick = experiment.may_run_in_driver or has_own_code(experiment.layout)
        is_free = self.workers.are_like_a_warm_process and not has_workers
        return is_free and can_be_quick and serial.is_quick(experiment, cells)

    def connect(self, cells: int) -> Connection:
        with self.connecting:
            if self.connection is None:
                with self.reporter.doing("reaching the cluster"):
                    self.connection = self.stack.enter_context(
                        self.workers.connect(cells, self.host)
                    )
                if self.connection.dashboard and self.workers.serve_dashboard:
                    self.reporter.say(f"Dask dashboard: {self.connection.dashboard}")
        return self.connection

    def complete(
        self,
        experiment: Experiment,
        request: Request,
        theory: Callable[[Json], Json] = dict,
        overwrite: bool = False,
    ) -> list[Any]:
        """Return what the layout had no room for. Those cells, and perhaps others, are still pending."""
        named = int(request.cells().sum())
        is_new = overwrite or self.writer.existing() is None
        if named and is_new and not self._needs_no_cluster(experiment, request.cells()):
            self.connect(named)  # first: a wrong address must neither make a store nor discard one
        with self.reporter.doing(f"checking and preparing {self.writer.folder}"):
            todo = self.writer.prepare(request, theory, overwrite)
        count = int(todo.sum())
        done = named - count - StudyInStore(self.writer.store, request.layout).skipped_cells()
        self.reporter.say(
            f"{self.writer.folder}: {counted(count, 'cell')} to compute, {done:,} already done"
        )
        unplaced = self._release_held(todo)
        job = Job(experiment, todo, self.writer, self.reporter, self.witnesses)
        if todo.any():
            self._compute(job, self._needs_no_cluster(experiment, todo))
        unplaced += job.unplaced
        if not unplaced:
            self.writer.finish()
        return unplaced

    def compute_apart(self, job: Job) -> None:
        """Compute a check's cells as new ones would be. If it must have them all, new ones may run beside."""
        must_finish = math.isinf(job.patience)
        if must_finish:
            job.when_slow = self._start_held
        is_short = not must_finish or serial.is_quick(job.experiment, job.todo)
        self._compute(job, self.workers.are_like_a_warm_process and is_short)

    def _compute(self, job: Job, begins_alone: bool) -> None:
        """Compute in one process if it is to begin so, and the rest on a cluster."""
        is_here = self.workers.count == 0
        if is_here or (begins_alone and math.isfinite(job.patience)):
            serial.compute_in_turn(job, is_here)
            return
        if begins_alone:
            serial.compute_in_turn(job, is_here, self.workers.local_cores)
        if job.todo.any() and not job.must_end:
            self._dispatch(job)

    def hold(self, experiment: Experiment, todo: Mask) -> None:
        """Name the cells that may be computed beside the checks. `complete` then commits them."""
        self.cancel_held()
        if todo.any() and self.workers.count != 0 and not experiment.layout.progress:
            self.held = HeldJob(experiment, todo.copy(), None, self.reporter, self.witnesses)
            self.held.wanted = todo

    def _start_held(self) -> None:
        if self.held and not self.held.run:
            pool = ThreadPoolExecutor(1)
            self.held.run = pool.submit(contextvars.copy_context().run, self._dispatch, self.held)
            pool.shutdown(wait=False)

    def cancel_held(self) -> None:
        if self.held and self.held.run:
            self.held.is_cancelled = True
            wait([self.held.run])
        self.held = None

    def _release_held(self, todo: Mask) -> list[Any]:
        """Let the job that ran beside the checks commit and finish, and take its cells from `todo`.

        Return what the layout had no room for.
        """
        held = self.held
        if held and held.run:
            held.writer = self.writer
            with interrupts.deferred() as signals:
                while not wait([held.run], TICK_SECONDS).done:
                    held.is_cancelled = bool(signals)
                held.run.result()
                held.commit()
            todo[held.wanted & ~held.todo] = False
        self.held = None
        return held.unplaced if held else []

    def _dispatch(self, job: Job) -> None:
        from cdrate.engine.dispatch import Dispatcher

        count = int(job.todo.sum())
        # A check's few cells must not decide the size of a cluster that the run goes on to use.
        is_all_work = job.writer and job is not self.held
        connection = self.connect(count if is_all_work else job.todo.size)
        experiment = job.experiment
        if connection.is_local and count < self.workers.local_cores:
            experiment = copy.copy(experiment)
            experiment.threads = self.workers.local_cores // count
        timeout = self.workers.cell_timeout and float(self.workers.cell_timeout)
        # Only the run's own job finds the store ready, and so has blocks for workers to pack.
        packer = self.writer.packer if is_all_work else None
        setup = RunSetup(experiment, packer, job.witnesses, timeout, job.patience)
        with self.reporter.doing("estimating the cells' costs"):
            dispatcher = Dispatcher(connection, setup, job, self.reporter)
        dispatcher.run()
