"""Workers from a batch system, through dask-jobqueue, as a cluster file describes them."""

import contextlib
import inspect
import logging
import math
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import dask
from distributed import Status
from pydantic import BeforeValidator

from cdrate.engine.clusters import LOOPBACK, ONE_THREAD, OWN_CLUSTER_SETTINGS, Connection, connected
from cdrate.foundation.errors import InputError, describe
from cdrate.inputs.settings import Section, SettingError, check_keys, from_source, under
from cdrate.inputs.tomlfile import read_toml
from cdrate.inputs.values import Listed, Text, as_table, one_of, whole

SYSTEMS = {"slurm": "SLURMCluster", "pbs": "PBSCluster", "sge": "SGECluster", "lsf": "LSFCluster"}


class ClusterFile(Section):
    kind: Annotated[str, one_of(*SYSTEMS)]
    cores: Annotated[int, whole(1, 4096)] = 1
    memory: Text
    walltime: Text
    min_jobs: Annotated[int, whole(0, 100_000)] = 0
    max_jobs: Annotated[int, whole(1, 100_000)]
    queue: Text | None = None
    account: Text | None = None
    interface: Text | None = None
    host: Text | None = None
    python: Text = sys.executable
    prologue: Annotated[tuple[Text, ...], Listed] = ()
    options: Annotated[dict[str, Any], BeforeValidator(as_table)] = {}  # noqa: RUF012

    @property
    def wall_seconds(self) -> int:
        match = re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d)(?::([0-5]\d))?", self.walltime)
        # Two fields are minutes and seconds to SLURM, and hours and minutes to LSF.
        if not match or (match[4] is None and self.kind != "lsf"):
            raise SettingError("walltime", f'{self.walltime!r} is not clear; write "HH:MM:SS"')
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        if total < 60:
            raise SettingError(
                "walltime",
                "a worker cannot start and retire in that time; ask for a minute or more",
            )
        return total

    def arguments(self, dashboard: bool) -> dict[str, Any]:
        """Workers retire before the wall time, not all at once, and the adaptive cluster replaces them."""
        wall, options = self.wall_seconds, dict(self.options)
        stagger = min(0.05 * wall, 240)
        lifetime = wall - min(0.15 * wall, 600) - stagger
        if self.min_jobs > self.max_jobs:
            raise SettingError("min_jobs", "more than max_jobs; lower it")
        if self.interface and self.host:
            raise SettingError("host", "interface is set too; keep one of them")
        try:
            dask.utils.parse_bytes(self.memory)
        except ValueError:
            raise SettingError(
                "memory", f'{self.memory!r} is not a size; write one like "4GB"'
            ) from None
        extra = ["--lifetime", f"{lifetime:.0f}s", "--lifetime-stagger", f"{stagger:.0f}s"]
        extra += ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        if self.on_loopback:
            extra += ["--host", LOOPBACK]
        network = (
            {"interface": self.interface} if self.interface else {"host": self.host or LOOPBACK}
        )
        scheduler = {"dashboard": dashboard, "dashboard_address": f"{LOOPBACK}:0", **network}
        given = options.pop("worker_extra_args", [])
        hours, minutes, seconds = wall // 3600, wall // 60 % 60, wall % 60
        named = {
            "queue": self.queue,
            "project" if self.kind in ("sge", "lsf") else "account": self.account,
        }
        return {
            "cores": self.cores,
            "processes": self.cores,
            "memory": self.memory,
            "walltime": f"{hours:02}:{minutes:02}"
            + ("" if self.kind == "lsf" else f":{seconds:02}"),
            "python": shlex.quote(self.python),
            "job_name": "cdrate",
            "job_script_prologue": [*(f"export {name}=1" for name in ONE_THREAD), *self.prologue],
            "worker_extra_args": extra + (given if isinstance(given, list) else [str(given)]),
            "scheduler_options": scheduler | dict(options.pop("scheduler_options", {})),
            "silence_logs": logging.CRITICAL,
            **({"interface": self.interface} if self.interface else {}),
            **{key: value for key, value in named.items() if value},
            **options,
        }

    @property
    def on_loopback(self) -> bool:
        return not self.interface and self.host in (None, LOOPBACK, "localhost")


def read_cluster_file(path: Path) -> tuple[ClusterFile, Any]:
    """The settings, checked, and dask-jobqueue's class for them."""
    table = read_toml(path)
    with from_source(str(path)):
        settings = ClusterFile.parse(table)
        try:
            import dask_jobqueue
        except ImportError:
            raise InputError(
                "--cluster needs dask-jobqueue; install cdrate with its hpc extra"
            ) from None
        cluster_class = getattr(dask_jobqueue, SYSTEMS[settings.kind])
        owners = (dask_jobqueue.JobQueueCluster, dask_jobqueue.core.Job, cluster_class.job_cls)
        with under("options"):
            check_keys(
                settings.options,
                {name for owner in owners for name in inspect.signature(owner).parameters},
            )
            with under("scheduler_options"):
                as_table(settings.options.get("scheduler_options", {}))
        settings.arguments(dashboard=False)
    return settings, cluster_class


@contextlib.contextmanager
def batch_cluster(path: Path, dashboard: bool) -> Iterator[Connection]:
    settings, cluster_class = read_cluster_file(path)
    command = shlex.split(
        settings.options.get("submit_command", cluster_class.job_cls.submit_command)
    )[0]
    if shutil.which(command) is None:
        raise InputError(
            f"{path}: kind: `{command}` is not on the PATH; run this on the cluster's submit host"
        )
    with dask.config.set(OWN_CLUSTER_SETTINGS), contextlib.ExitStack() as stack:
        try:
            cluster = cluster_class(
                **settings.arguments(dashboard)
                | {"job_cls": _closing_properly(cluster_class.job_cls)}
            )
            stack.callback(cluster.close)
            cluster.sync(_submit_first, cluster, max(settings.min_jobs, 1))
        except Exception as error:
            raise InputError(
                f"{path}: the first job was not submitted ({describe(error, 1500)})"
            ) from None
        client = stack.enter_context(connected(cluster))
        cluster.adapt(
            minimum_jobs=settings.min_jobs,
            maximum_jobs=settings.max_jobs,
            target_duration="100ms",  # only a few tasks are ever in flight: each one is a call for a worker
            wait_count=math.ceil(min(60, settings.wall_seconds / 6)),
        )
        hint = (
            " (it listens on loopback only: for jobs on other nodes, set `interface`)"
            * settings.on_loopback
        )
        description = f"the {settings.kind.upper()} cluster at {cluster.scheduler_address}{hint}"
        yield Connection(
            client,
            description,
            settings.max_jobs * settings.cores,
            cluster.dashboard_link if dashboard else None,
        )


async def _submit_first(cluster: Any, jobs: int) -> None:
    """Awaited here, a refusal raises. The adaptive loop would only log it, and wait for ever."""
    cluster.scale(jobs=jobs)
    await cluster._correct_state()  # noqa: SLF001


def _closing_properly(job_class: Any) -> Any:
    class Job(job_class):
        """Dask asserts at the end that every job says it has closed, and dask-jobqueue's never do."""

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed

    return Job
