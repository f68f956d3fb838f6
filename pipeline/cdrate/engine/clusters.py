"""Reaching workers: a local cluster of our own, a running scheduler, or the user's client."""

import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Future

from cdrate.foundation.errors import InputError, RunError, describe
from cdrate.inputs.text import decode

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 10
MAX_LOCAL_WORKERS = 1024
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
OWN_CLUSTER_SETTINGS = {
    "distributed.scheduler.allowed-failures": 0,  # the driver retries, and narrows a death down to its cell
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


@dataclass(frozen=True)
class Connection:
    client: Client
    description: str
    expected_threads: int = (
        0  # where workers are still to come, enough tasks must wait to call for them
    )
    dashboard: str | None = None

    def submit(self, function: Callable[..., Any], *arguments: Any, key: str) -> Future:
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Sending large graph"
            )  # a checkpoint has to travel somehow
            return self.client.submit(
                lambda packed: function(*packed()), lambda: arguments, key=key
            )


def has_dashboard() -> bool:
    return importlib.util.find_spec("bokeh") is not None


def usable_cores() -> int:
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


@contextlib.contextmanager
def local_cluster(workers: int, dashboard: bool) -> Iterator[Connection]:
    command = [
        sys.executable,
        "-P",
        "-m",
        "cdrate.engine.local_host",
        str(workers),
        "dashboard" if dashboard else "-",
    ]
    # Workers must find cdrate where the driver did, but not the user's script or files that shadow a library.
    source = str(Path(__file__).parents[2])
    paths = [] if "-packages" in source else [source]
    search = os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")]))
    host = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | ONE_THREAD | {"PYTHONPATH": search, "PYTHONWARNINGS": "ignore"},
        start_new_session=True,  # Ctrl-C is for the driver, which then ends the rest in order
    )
    assert host.stdin and host.stdout
    try:
        address, link = json.loads(host.stdout.readline() or '[null, "it exited"]')
        if address is None:
            raise RunError(f"the local cluster did not start ({link})")
        with connected(address) as client:
            yield Connection(client, "the local cluster", workers, link if dashboard else None)
    finally:
        host.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            host.wait(5)
        if hasattr(os, "killpg"):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(
                    host.pid, signal.SIGKILL
                )  # the session made above: a worker that was just restarting
        host.kill()
        host.wait()
        host.stdout.close()


@contextlib.contextmanager
def connected(target: Any, **options: Any) -> Iterator[Client]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Mismatched versions")  # we check what matters ourselves
        client = Client(target, set_as_default=False, **options)
    try:
        yield client
    finally:
        with contextlib.suppress(Exception):
            client.close(timeout=3)


@contextlib.contextmanager
def running_scheduler(scheduler: str) -> Iterator[Connection]:
    """An address or a scheduler file. TLS comes from Dask's own configuration."""
    address = scheduler
    if "://" not in scheduler and not scheduler.rpartition(":")[2].isdigit():
        try:
            address = json.loads(decode(Path(scheduler).read_bytes()))["address"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"--scheduler {scheduler}: neither an address like tcp://host:8786 nor a readable scheduler "
                f"file ({describe(error)})"
            ) from None
    with contextlib.ExitStack() as stack:
        configured = dask.config.get("distributed.comm.timeouts.connect")
        try:
            client = stack.enter_context(
                connected(address, timeout=CONNECT_SECONDS if configured == "30s" else configured)
            )
        except Exception as error:
            raise InputError(
                f"cannot reach the scheduler at {address} ({describe(error, 160)}); check the address, that "
                "`dask scheduler` runs there, and Dask's TLS settings"
            ) from None
        yield of_client(client)


def of_client(client: Client) -> Connection:
    if not isinstance(client, Client) or client.status != "running":
        raise InputError("client must be a running distributed.Client")
    link = None
    if has_dashboard():
        with contextlib.suppress(Exception):
            link = client.dashboard_link
    return Connection(client, f"the scheduler at {client.scheduler.address}", dashboard=link)
