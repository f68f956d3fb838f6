"""Bring a store up to date with an experiment. Workers start, and Dask loads, only if they are needed."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from cdrate.engine import hosting
from cdrate.engine.committing import Committer, Tally
from cdrate.engine.experiment import Experiment
from cdrate.engine.in_driver import compute_here, is_quick
from cdrate.engine.messages import RunSetup
from cdrate.engine.progress import Reporter
from cdrate.foundation.arrays import Mask
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted
from cdrate.inputs.settings import under
from cdrate.inputs.settings.values import as_whole, in_range
from cdrate.store.attributes import Json
from cdrate.store.request import Request
from cdrate.store.writer import StoreWriter

if TYPE_CHECKING:
    from distributed import Client

    from cdrate.engine.clusters import Connection

LONGEST_TIMEOUT_SECONDS = 1e8


@dataclass(frozen=True)
class Workers:
    """Where cells run. With nothing set, a local cluster has one worker for each core."""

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
                as_whole(self.count, 1, hosting.MAX_LOCAL_WORKERS)
        if self.cell_timeout is not None:
            with under("cell timeout"):
                in_range(self.cell_timeout, above=0, most=LONGEST_TIMEOUT_SECONDS)
        if self.cluster_file is not None:
            from cdrate.engine.cluster_file import read_cluster_file

            read_cluster_file(self.cluster_file)

    @property
    def are_local(self) -> bool:
        return self.client is None and self.scheduler is None and self.cluster_file is None

    @property
    def are_optional(self) -> bool:
        """Nothing was asked for that only a worker can give."""
        return self.are_local and self.count is None and self.cell_timeout is None

    @property
    def local_cores(self) -> int:
        return int(self.count or hosting.usable_cores())

    @property
    def serve_dashboard(self) -> bool:
        return self.dashboard and hosting.has_dashboard()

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
    tally: Tally = field(default_factory=Tally)
    connection: Connection | None = None
    host: hosting.Host | None = None

    def start_early(self, experiment: Experiment, cells: Mask) -> None:
        """For cells that are sure to be computed: local workers start while the driver prepares."""
        workers = self.workers
        if workers.are_local and cells.any() and not self._stays_here(experiment, cells):
            module = type(experiment).__module__
            preload = [module] if module.startswith("cdrate.") else []
            count = min(workers.local_cores, int(cells.sum()))
            started = hosting.started_host(count, workers.serve_dashboard, *preload)
            self.host = self.stack.enter_context(started)

    def _stays_here(self, experiment: Experiment, cells: Mask) -> bool:
        has_workers = self.host is not None or self.connection is not None
        return self.workers.are_optional and not has_workers and is_quick(experiment, cells)

    def connect(self, cells: int) -> Connection:
        from cdrate.engine.remote import check_workers

        if self.connection is None:
            with self.reporter.doing("reaching the cluster"):
                self.connection = self.stack.enter_context(self.workers.connect(cells, self.host))
                if self.workers.client or self.workers.scheduler:
                    check_workers(self.connection.client)
            if self.connection.dashboard and self.workers.dashboard:
                self.reporter.say(f"Dask dashboard: {self.connection.dashboard}")
        return self.connection

    def complete(
        self,
        experiment: Experiment,
        request: Request,
        theory: Callable[[Json], Json] = dict,
        overwrite: bool = False,
    ) -> None:
        named = int(request.cells().sum())
        is_new = overwrite or self.writer.existing() is None
        if named and is_new and not self._stays_here(experiment, request.cells()):
            self.connect(named)  # first: a wrong address must neither make a store nor discard one
        with self.reporter.doing(f"checking and preparing {self.writer.folder}"):
            todo = self.writer.prepare(request, theory, overwrite)
        count = int(todo.sum())
        self.reporter.say(
            f"{self.writer.folder}: {counted(count, 'cell')} to compute, "
            f"{named - count:,} already done"
        )
        if count and self._stays_here(experiment, todo):
            with self.reporter.doing("computing"):
                todo = compute_here(experiment, todo, Committer(self.writer, self.reporter))
        if todo.any():
            self._dispatch(experiment, todo)
        self.writer.finish()

    def _dispatch(self, experiment: Experiment, todo: Mask) -> None:
        from cdrate.engine.dispatch import Dispatcher

        count = int(todo.sum())
        connection = self.connect(count)
        with self.reporter.doing("estimating the cells' costs"):
            setup = self._setup(experiment, connection, count)
            dispatcher = Dispatcher(connection, setup, todo, self.writer, self.reporter, self.tally)
        dispatcher.run()

    def _setup(self, experiment: Experiment, connection: Connection, cells: int) -> RunSetup:
        if connection.is_local and cells < self.workers.local_cores:
            experiment = copy.copy(experiment)
            experiment.threads = self.workers.local_cores // cells
        timeout = self.workers.cell_timeout
        return RunSetup(experiment, self.writer.packer, timeout and float(timeout))
