"""Bring a store up to date with an experiment, starting workers only if there is work."""

import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from distributed import Client

from cdrate.engine import clusters
from cdrate.engine.clusters import Connection
from cdrate.engine.dispatch import Dispatcher, Tally
from cdrate.engine.experiment import Experiment
from cdrate.engine.progress import Reporter
from cdrate.engine.remote import check_workers
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted
from cdrate.inputs.settings import under
from cdrate.inputs.values import as_whole
from cdrate.store.attributes import Json
from cdrate.store.request import Request
from cdrate.store.writer import StoreWriter


@dataclass(frozen=True)
class Workers:
    """Where cells run. With nothing set, a local cluster has one worker for each core."""

    client: Client | None = None
    count: int | None = None
    scheduler: str | None = None
    cluster_file: Path | None = None
    dashboard: bool = True

    def __post_init__(self) -> None:
        if (
            sum(
                choice is not None
                for choice in (self.client, self.count, self.scheduler, self.cluster_file)
            )
            > 1
        ):
            raise InputError("give only one of workers, scheduler, cluster and client")
        if self.count is not None:
            with under("workers"):
                as_whole(self.count, 1, clusters.MAX_LOCAL_WORKERS)
        if self.cluster_file is not None:
            from cdrate.engine.jobqueue import read_cluster_file

            read_cluster_file(self.cluster_file)

    def connect(self, cells: int) -> AbstractContextManager[Connection]:
        dashboard = self.dashboard and clusters.has_dashboard()
        if self.client is not None:
            return contextlib.nullcontext(clusters.of_client(self.client))
        if self.scheduler is not None:
            return clusters.running_scheduler(self.scheduler)
        if self.cluster_file is not None:
            from cdrate.engine.jobqueue import batch_cluster

            return batch_cluster(self.cluster_file, dashboard)
        return clusters.local_cluster(
            min(int(self.count or clusters.usable_cores()), cells), dashboard
        )


@dataclass
class Engine:
    """One hold on a store, and at most one cluster, for any number of rounds."""

    writer: StoreWriter
    workers: Workers
    reporter: Reporter
    stack: contextlib.ExitStack
    tally: Tally = field(default_factory=Tally)
    connection: Connection | None = None

    def connect(self, cells: int) -> Connection:
        if self.connection is None:
            self.connection = self.stack.enter_context(self.workers.connect(cells))
            if self.connection.dashboard and self.workers.dashboard:
                self.reporter.say(f"Dask dashboard: {self.connection.dashboard}")
            if self.workers.client or self.workers.scheduler:
                check_workers(self.connection.client)
        return self.connection

    def complete(
        self,
        experiment: Experiment,
        request: Request,
        theory: Callable[[Json], Json] = dict,
        overwrite: bool = False,
    ) -> None:
        if overwrite or self.writer.existing() is None:
            self.connect(
                request.layout.size
            )  # first: a wrong address must neither make a store nor discard one
        todo = self.writer.prepare(request, theory, overwrite)
        count = int(todo.sum())
        self.reporter.say(
            f"{self.writer.folder}: {counted(count, 'cell')} to compute, {todo.size - count:,} already done"
        )
        if count:
            Dispatcher(self.connect(count), experiment, self.writer, self.reporter, self.tally).run(
                todo
            )
        self.writer.finish()
