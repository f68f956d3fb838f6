"""Workers from a batch system. dask-jobqueue writes, submits and cancels the jobs."""

import contextlib
import getpass
import re
import shlex
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask

from cdrate.engine.cluster_file import ClusterFile
from cdrate.engine.cluster_file import read_cluster_file as read_cluster_file
from cdrate.engine.clusters import OWN_CLUSTER_SETTINGS, Connection, connected
from cdrate.engine.fleet import Fleet
from cdrate.engine.remote import in_background
from cdrate.foundation.errors import InputError, describe

LONGEST_IDLE_SECONDS = 60.0
IDLE_SHARE_OF_WALL_TIME = 1 / 6
LISTING_COMMANDS = {
    "slurm": ("squeue", "--all", "--noheader", "--format=%i", "--user"),
    "pbs": ("qstat", "-u"),
    "sge": ("qstat", "-u"),
    "lsf": ("bjobs", "-u"),
}


@contextlib.contextmanager
def batch_cluster(path: Path, dashboard: bool) -> Iterator[Connection]:
    settings, cluster_class = read_cluster_file(path)
    command = shlex.split(cluster_class.job_cls.submit_command)[0]
    if shutil.which(command) is None:
        raise InputError(
            f"{path}: kind: `{command}` is not on the PATH; run this on the cluster's submit host"
        )
    with dask.config.set(OWN_CLUSTER_SETTINGS), contextlib.ExitStack() as stack:
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                cluster = cluster_class(**settings.arguments(dashboard))
            stack.callback(cluster.close)
            client = stack.enter_context(connected(cluster))
            fleet = _fleet(settings, cluster)
            first = in_background(client, fleet.submit)
            stack.callback(lambda: in_background(client, fleet.close).result())
            first.result()
        except Exception as error:
            raise InputError(
                f"{path}: the first job was not submitted ({describe(error, 1500)})"
            ) from None
        in_background(client, fleet.keep)
        description = f"the {settings.kind.upper()} cluster at {cluster.scheduler_address}"
        if settings.on_loopback:
            description += (
                " (it listens on loopback only: for jobs on other nodes, set `interface`)"
            )
        link = cluster.dashboard_link if dashboard else None
        yield Connection(client, description, settings.max_jobs * settings.cores, link, fleet=fleet)


def _fleet(settings: ClusterFile, cluster: Any) -> Fleet:
    def new_job(name: str) -> Any:
        with warnings.catch_warnings(
            action="ignore", category=FutureWarning
        ):  # of a site's older keys
            return BatchJob(cluster.scheduler_address, name=name, **cluster.new_spec["options"])

    class BatchJob(cluster.job_cls):
        cancel_command: str
        elsewhere = ""  # the other SLURM cluster that took it, as with `sbatch -M`

        def _job_id_from_submit_output(self, out: str) -> str:
            if named := re.search(r"on cluster (\S+)", out):
                self.elsewhere = named[1]
                self.cancel_command = f"{self.cancel_command} --clusters={shlex.quote(named[1])}"
            return super()._job_id_from_submit_output(out)

    return Fleet(
        scheduler=cluster.scheduler,
        new_job=new_job,
        cores=settings.cores,
        min_jobs=settings.min_jobs,
        max_jobs=settings.max_jobs,
        idle_seconds=min(LONGEST_IDLE_SECONDS, IDLE_SHARE_OF_WALL_TIME * settings.wall_seconds),
        working_seconds=settings.working_seconds,
        listing_command=[*LISTING_COMMANDS[settings.kind], getpass.getuser()],
    )
