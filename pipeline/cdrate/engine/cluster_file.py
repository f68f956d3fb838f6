"""A cluster file, and the arguments for dask-jobqueue that it gives on top of the site's jobqueue.yaml."""

import inspect
import logging
import math
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import dask
from pydantic import BeforeValidator

from cdrate.engine.hosting import LOOPBACK, ONE_THREAD
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import Section, SettingError, Tables, one_of, under, whole
from cdrate.inputs.settings.section import check_keys, from_source
from cdrate.inputs.settings.tomlfile import read_toml
from cdrate.inputs.settings.values import Listed, Text, as_table, is_list

SYSTEMS = {"slurm": "SLURMCluster", "pbs": "PBSCluster", "sge": "SGECluster", "lsf": "LSFCluster"}
SHORTEST_WALL_SECONDS = 60
# Workers retire before the wall time, and not all at once: each as a share of it, and at most.
MARGIN = (0.15, 600)
STAGGER = (0.05, 240)
# A paused worker would wait for memory that only a restart frees.
WORKER_ENVIRONMENT = ONE_THREAD | {
    "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
}
# dask-jobqueue's lists, each with its older name. Those of [options] add to the site's.
LISTS = {
    "job_script_prologue": "env_extra",
    "worker_extra_args": "extra",
    "job_extra_directives": "job_extra",
    "job_directives_skip": "header_skip",
}
NETWORK_KEYS = ("interface", "host")
OWN_SIZES = ("cores", "memory", "walltime")  # which [options] may override


def site_setting(system: str, options: Tables, name: str) -> Any:
    """An argument of dask-jobqueue from the site's configuration."""
    return dask.config.get(f"jobqueue.{options.get('config_name', system)}.{name}", None)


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
    python: Text | None = None
    prologue: Annotated[tuple[Text, ...], Listed] = ()
    parallel_environment: Text = "smp"
    options: Annotated[dict[str, Any], BeforeValidator(as_table)] = {}  # noqa: RUF012

    def site(self, name: str) -> Any:
        return site_setting(self.kind, self.options, name)

    def option(self, name: str) -> Any:
        """An argument of dask-jobqueue from [options], or else from the site."""
        return self.options.get(name, self.site(name))

    def option_list(self, name: str) -> list[str]:
        """Return the site's entries, and then those of [options]."""
        sites = self.site(name) or self.site(LISTS[name])
        own = self.options.get(name) or self.options.get(LISTS[name])
        return _as_texts(sites) + _as_texts(own)

    @property
    def wall_seconds(self) -> int:
        match = re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d)(?::([0-5]\d))?", self.walltime)
        # Two fields are minutes and seconds to SLURM, and hours and minutes to LSF.
        if not match or (match[4] is None and self.kind != "lsf"):
            raise SettingError("walltime", f'{self.walltime!r} is not clear; write "HH:MM:SS"')
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        if total < SHORTEST_WALL_SECONDS:
            raise SettingError(
                "walltime",
                "a worker cannot start and retire in that time; ask for a minute or more",
            )
        return total

    @property
    def memory_bytes(self) -> int:
        try:
            return int(dask.utils.parse_bytes(self.memory))
        except ValueError:
            raise SettingError(
                "memory", f'{self.memory!r} is not a size; write one like "4GB"'
            ) from None

    @property
    def network(self) -> dict[str, str]:
        """Where the scheduler listens: as the file says, or else the site, or else on loopback."""
        if self.interface and self.host:
            raise SettingError("host", "interface is set too; keep one of them")
        for table in (
            {"interface": self.interface, "host": self.host},
            self.options.get("scheduler_options", {}),
            self.site("scheduler_options") or {},
            {"interface": self.option("interface")},
        ):
            for key in NETWORK_KEYS:
                if table.get(key):
                    return {key: str(table[key])}
        return {"host": LOOPBACK}

    @property
    def on_loopback(self) -> bool:
        return self.network.get("host") in (LOOPBACK, "localhost")

    def arguments(self, dashboard: bool) -> Tables:
        if self.min_jobs > self.max_jobs:
            raise SettingError("min_jobs", "more than max_jobs; lower it")
        account = "project" if self.kind in ("sge", "lsf") else "account"
        named = {"queue": self.queue, account: self.account}
        defaults = {
            "cores": self.cores,
            "processes": self.cores,
            "memory": self.memory,
            "walltime": self._walltime(),
            "job_name": "cdrate",
            "silence_logs": logging.CRITICAL,
            **{key: value for key, value in named.items() if value},
        }
        python = shlex.quote(self.python) if self.python else self.option("python")
        exports = [
            f"export {name}={shlex.quote(value)}" for name, value in WORKER_ENVIRONMENT.items()
        ]
        lists = {name: self.option_list(name) for name in LISTS}
        lists["job_script_prologue"] += [*exports, *self.prologue]
        lists["worker_extra_args"][:0] = self._worker_arguments()
        combined = {
            "python": python or shlex.quote(sys.executable),
            # Empty, as dask-jobqueue takes None to mean the site's, which would clash with --host.
            "interface": "" if self.on_loopback else self.interface or self.option("interface"),
            "scheduler_options": self._scheduler_options(dashboard),
        }
        replaced = (*LISTS.values(), *OWN_SIZES)
        options = {key: value for key, value in self.options.items() if key not in replaced}
        return defaults | options | lists | combined | self._resources()

    def _walltime(self) -> str:
        minutes, seconds = divmod(self.wall_seconds, 60)
        text = f"{minutes // 60:02}:{minutes % 60:02}"
        return text if self.kind == "lsf" else f"{text}:{seconds:02}"

    @property
    def working_seconds(self) -> float:
        """How long after a job's start its last worker retires."""
        share, most = MARGIN
        return self.wall_seconds - min(share * self.wall_seconds, most)

    def _worker_arguments(self) -> list[str]:
        share, most = STAGGER
        stagger = min(share * self.wall_seconds, most)
        arguments = ["--lifetime", f"{self.working_seconds - stagger:.0f}s"]
        arguments += ["--lifetime-stagger", f"{stagger:.0f}s"]
        arguments += ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        return [*arguments, "--host", LOOPBACK] if self.on_loopback else arguments

    def _scheduler_options(self, dashboard: bool) -> Tables:
        both = (self.site("scheduler_options") or {}) | self.options.get("scheduler_options", {})
        given = {key: value for key, value in both.items() if key not in NETWORK_KEYS}
        return {"dashboard": dashboard, "dashboard_address": f"{LOOPBACK}:0"} | given | self.network

    def _resources(self) -> Tables:
        """dask-jobqueue asks SGE for neither memory nor slots. SGE counts memory for each slot."""
        megabytes = math.ceil(self.memory_bytes / self.cores / 2**20)
        if self.kind != "sge":
            return {}
        resources = _as_texts(self.option("resource_spec"))
        directives = self.option_list("job_extra_directives")
        if not re.search(r"mem\w*=|h_(data|rss)=", " ".join(resources + directives)):
            resources.append(f"mem_free={megabytes}M")
        if self.cores > 1 and not any(line.startswith("-pe") for line in directives):
            directives.append(f"-pe {self.parallel_environment} {self.cores}")
        return {"resource_spec": ",".join(resources) or None, "job_extra_directives": directives}


def _as_texts(given: Any) -> list[str]:
    return [str(entry) for entry in given] if is_list(given) else [str(given)] * bool(given)


def read_cluster_file(path: Path) -> tuple[ClusterFile, Any]:
    """The settings, checked, and dask-jobqueue's class for them."""
    table = read_toml(path)
    dask_jobqueue = _library()
    with from_source(str(path)):
        settings = ClusterFile.parse(_site_sizes(table) | table | _sizes_in_options(table))
        cluster_class = getattr(dask_jobqueue, SYSTEMS[settings.kind])
        owners = (dask_jobqueue.JobQueueCluster, dask_jobqueue.core.Job, cluster_class.job_cls)
        allowed = {name for owner in owners for name in inspect.signature(owner).parameters}
        with under("options"):
            check_keys(settings.options, allowed)
            with under("scheduler_options"):
                as_table(settings.options.get("scheduler_options", {}))
        settings.arguments(dashboard=False)
    return settings, cluster_class


def _library() -> Any:
    """Its import would make Ctrl-C exit as if all were well, and would fail outside the main thread."""
    try:
        with mock.patch("signal.signal"):
            import dask_jobqueue
    except ImportError:
        raise InputError(
            "--cluster needs dask-jobqueue; install cdrate with its hpc extra"
        ) from None
    return dask_jobqueue


def _site_sizes(table: Tables) -> Tables:
    with under("options"):
        options = as_table(table.get("options", {}))
    sizes = {
        name: site_setting(str(table.get("kind")), options, name) for name in ("cores", "memory")
    }
    return {name: size for name, size in sizes.items() if size}


def _sizes_in_options(table: Tables) -> Tables:
    """The job and its workers' lifetime must agree on these. A short time is read as the batch system reads it."""
    sizes = {name: value for name, value in table.get("options", {}).items() if name in OWN_SIZES}
    time = re.fullmatch(r"(?:(\d+)-)?(\d+)(?::(\d+))?", str(sizes.get("walltime")))
    if time:
        days, first, second = (int(part or 0) for part in time.groups())
        is_in_hours = time[1] or (time[3] and table.get("kind") == "lsf")
        is_in_minutes = time[3] or table.get("kind") in ("slurm", "lsf")
        unit = 3600 if is_in_hours else 60 if is_in_minutes else 1
        minutes, seconds = divmod(days * 86400 + first * unit + second * unit // 60, 60)
        sizes["walltime"] = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return sizes
