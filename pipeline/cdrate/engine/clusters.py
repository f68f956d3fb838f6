"""Reaching workers: a local cluster of our own, a running scheduler, or the user's client."""

import contextlib
import importlib.util
import io
import json
import os
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import dask
from distributed import Client

from cdrate.engine.fleet import Fleet
from cdrate.foundation.errors import InputError, RunError, describe
from cdrate.inputs.text import decode

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 10
CLOSING_SECONDS = 3
DASKS_CONNECT_TIMEOUT = "30s"
STANDARD_ERROR = 2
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
    expected_threads: int = 0  # on a cluster of our own; it may have fewer as yet
    dashboard: str | None = None
    is_local: bool = False  # so that no job can end under a cell
    fleet: Fleet | None = None


def has_dashboard() -> bool:
    return importlib.util.find_spec("bokeh") is not None


def usable_cores() -> int:
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


@contextlib.contextmanager
def local_cluster(workers: int, dashboard: bool) -> Iterator[Connection]:
    host = _start_host(workers, dashboard)
    assert host.stdin and host.stdout and host.stderr
    relay = threading.Thread(target=_relay, args=[host.stderr], daemon=True)
    relay.start()
    try:
        address, link = json.loads(host.stdout.readline() or '[null, "it exited"]')
        if address is None:
            raise RunError(f"the local cluster did not start ({link})")
        with connected(address) as client:
            link = link if dashboard else None
            yield Connection(client, "the local cluster", workers, link, is_local=True)
    finally:
        host.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            host.wait(CLOSING_SECONDS)
        if sys.platform != "win32":  # its own session may hold a worker that was just restarting
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(host.pid, signal.SIGKILL)
        host.kill()
        host.wait()
        host.stdout.close()
        relay.join(CLOSING_SECONDS)


def _start_host(workers: int, dashboard: bool) -> subprocess.Popen[bytes]:
    module = [sys.executable, "-P", "-m", "cdrate.engine.local_host"]
    # Workers must find cdrate where the driver did, but not the user's script or files that shadow
    # a library.
    source = str(Path(__file__).parents[2])
    paths = [] if "-packages" in source else [source]
    search = os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")]))
    python = {"PYTHONPATH": search, "PYTHONWARNINGS": "ignore", "PYTHONUNBUFFERED": "1"}
    return subprocess.Popen(
        [*module, str(workers), "dashboard" if dashboard else "-"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | ONE_THREAD | python,
        # Ctrl-C is for the driver, which then ends the rest in order.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _relay(printed: IO[bytes]) -> None:
    """What workers print goes to our standard error. If that is closed, no cell is to fail of it."""
    with printed:
        for data in iter(lambda: os.read(printed.fileno(), io.DEFAULT_BUFFER_SIZE), b""):
            with contextlib.suppress(OSError):
                os.write(STANDARD_ERROR, data)


@contextlib.contextmanager
def connected(target: Any, **options: Any) -> Iterator[Client]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Mismatched versions")  # we check what matters ourselves
        client = Client(target, set_as_default=False, **options)
    try:
        yield client
    finally:
        with contextlib.suppress(Exception):
            client.close(timeout=CLOSING_SECONDS)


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
        timeout = CONNECT_SECONDS if configured == DASKS_CONNECT_TIMEOUT else configured
        try:
            client = stack.enter_context(connected(address, timeout=timeout))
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
