"""Workers from a batch system. dask-jobqueue writes, submits and cancels the jobs."""

import contextlib
import os
import re
import shlex
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
from distributed import Security

from cdrate.engine.cluster_file import ClusterFile, read_cluster_file
from cdrate.engine.clusters import OWN_CLUSTER_SETTINGS, Connection, connected
from cdrate.engine.fleet import Fleet
from cdrate.engine.remote import in_background
from cdrate.engine.security import PrivateScheduler, own_security, worker_variables
from cdrate.foundation.errors import InputError, describe
from cdrate.inputs.settings import Tables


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
            arguments, keys = _secured(
                {"scheduler_cls": PrivateScheduler} | settings.arguments(dashboard)
            )
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                cluster = _without_key_files(cluster_class, keys)(**arguments)
            stack.callback(cluster.close)
            client = stack.enter_context(connected(cluster))
            fleet = _fleet(settings, cluster, keys)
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
        link = cluster.scheduler.dashboard_link
        yield Connection(client, description, settings.max_jobs * settings.cores, link, fleet=fleet)


def _secured(arguments: Tables) -> tuple[Tables, dict[str, str]]:
    """Return dask-jobqueue's arguments with TLS, and the variables that each job then needs."""
    given = arguments.pop("security", True)
    if given is False or not str(arguments.get("protocol") or "tls").startswith("tls"):
        return arguments, {}
    if own := own_security():
        return arguments | {"security": own}, {}
    security = Security.temporary()
    return arguments | {"security": security}, worker_variables(security)


def _without_key_files(cluster_class: Any, keys: dict[str, str]) -> Any:
    """dask-jobqueue would write keys to a folder that the jobs must share."""

    class BatchCluster(cluster_class):
        def _get_worker_security(self, security: Security | None) -> Security | None:
            return None if keys else super()._get_worker_security(security)

    return BatchCluster


def _fleet(settings: ClusterFile, cluster: Any, keys: dict[str, str]) -> Fleet:
    def new_job(name: str) -> Any:
        # It would warn of a site's older keys.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return BatchJob(cluster.scheduler_address, name=name, **cluster.new_spec["options"])

    class BatchJob(cluster.job_cls):
        cancel_command: str
        elsewhere = ""  # the other SLURM cluster that took it, as with `sbatch -M`

        @contextlib.contextmanager
        def job_file(self) -> Iterator[str]:
            """Write a script that only its owner can read. LSF would copy it into the job's log."""
            before, command, after = self.job_script().rpartition(self._command_template)
            exports = "" if settings.kind == "lsf" else _exports(keys)
            with tempfile.TemporaryDirectory(prefix="cdrate-") as folder:
                script = Path(folder, "job.sh")
                script.touch(0o600)
                script.write_text(before + exports + command + after, encoding="utf-8")
                yield str(script)

        @staticmethod
        async def _call(command: list[str], **options: Any) -> str:
            variables = keys if settings.kind == "lsf" else {}  # bsub passes them on to the job
            return await cluster.job_cls._call(command, env=os.environ | variables, **options)  # noqa: SLF001

        def _job_id_from_submit_output(self, out: str) -> str:
            if named := re.search(r"on cluster (\S+)", out):
                self.elsewhere = named[1]
                self.cancel_command = f"{self.cancel_command} --clusters={shlex.quote(named[1])}"
            return super()._job_id_from_submit_output(out)

    return Fleet(cluster.scheduler, new_job, settings)


def _exports(keys: dict[str, str]) -> str:
    """They follow the prologue, which may print the environment or turn tracing on."""
    lines = [f"export {name}={shlex.quote(value)}\n" for name, value in keys.items()]
    return "".join(["set +xv\n", *lines]) if lines else ""
