"""Reaching workers: a local cluster of our own, a running scheduler, or the user's client."""

import contextlib
import json
import pickle
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
from distributed import Client

from cdrate.engine.fleet import Fleet
from cdrate.engine.hosting import CLOSING_SECONDS, Host, started_host
from cdrate.engine.security import isolate_tls_failures
from cdrate.foundation.errors import InputError, RunError, describe
from cdrate.inputs.text import decode

CONNECT_SECONDS = 10
DASKS_CONNECT_TIMEOUT = "30s"
OWN_CLUSTER_SETTINGS: dict[str, Any] = {
    "distributed.scheduler.allowed-failures": 0,  # the driver retries, and narrows a death down to its cell
    # A cell that holds the GIL sends no heartbeat. A lost node still shows, as its connection breaks.
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.http.routes": [],
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}
isolate_tls_failures()


@dataclass(frozen=True)
class Connection:
    client: Client
    description: str
    expected_threads: int = 0  # on a cluster of our own; it may have fewer as yet
    dashboard: str | None = None  # its link, should it be served
    is_local: bool = False  # so that no job can end under a cell
    fleet: Fleet | None = None


@contextlib.contextmanager
def local_cluster(workers: int, dashboard: bool, host: Host | None = None) -> Iterator[Connection]:
    """`host` is one that was started for these workers already."""
    with contextlib.ExitStack() as stack:
        host = host or stack.enter_context(started_host(workers, dashboard))
        assert host.stdout
        try:
            answer = pickle.load(host.stdout)
        except EOFError:
            answer = "it exited"
        if isinstance(answer, str):
            raise RunError(f"the local cluster did not start ({answer})")
        address, link, security = answer
        client = stack.enter_context(connected(address, security=security))
        yield Connection(client, "the local cluster", workers, link, is_local=True)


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
    with contextlib.suppress(Exception):
        link = client.dashboard_link
    return Connection(client, f"the scheduler at {client.scheduler.address}", dashboard=link)
