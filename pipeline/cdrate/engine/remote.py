"""Calling cdrate on workers, once each has shown that it runs our Python and our code.

Dask would send a function of ours either as bytecode, which crashes another minor version of
Python, or by name, which a scheduler without cdrate cannot read. So the check travels as source
text, and all else as bytes that only a worker which has passed it unpickles.
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import pickle
import sys
import uuid
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from distributed import Client, WorkerPlugin

from cdrate.engine.messages import Order, RunSetup
from cdrate.foundation.provenance import source_digest
from cdrate.foundation.version import __version__
from cdrate.inputs.code.pickling import pickle_with_code

T = TypeVar("T")
PATIENCE_SECONDS = 5.0  # for every worker to answer; a frozen one never does

GATE = """
def compute():
    from distributed import get_worker
    from distributed.versions import get_system_info

    worker = get_worker()
    found = ".".join(get_system_info()["python"].split(".")[:2])
    if found != python:
        return f"{worker.address} runs Python {found}, against {python} here"
    try:
        import cdrate.foundation.provenance

        found = cdrate.foundation.provenance.source_digest()
    except Exception as error:
        return f"{worker.address} cannot import cdrate ({type(error).__name__}: {error})"
    if found != digest:
        versions = f"{cdrate.__version__} {found}, against {version} {digest} here"
        return f"{worker.address} runs different cdrate code ({versions})"

    from cdrate.engine.serving import serve

    return serve(worker, run, message)
"""


def task(run: str, order: Order) -> Callable[[], Any]:
    """Return a call of GATE that any Python can unpickle. It gives `Finished`, or what is wrong with the worker."""
    names = {
        "gate": GATE,
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "version": __version__,
        "digest": source_digest(),
        "run": run,
        "message": pickle.dumps(order),
    }
    # A built-in travels by name, and `eval` is the one that returns a value.
    return functools.partial(eval, "exec(gate) or compute()", names)


def ended_for_silence(client: Client, worker: str) -> float:
    """Return the scheduler's worker-ttl if that is why it ended this worker, and otherwise zero."""
    with contextlib.suppress(OSError):
        for _, event in _briefly(client, lambda: client.scheduler.events(topic="scheduler")) or ():
            is_a_timeout = isinstance(event, dict) and event.get("action") == "worker-ttl-timed-out"
            if is_a_timeout and worker in event["workers"]:
                return float(event["ttl"])
    return 0.0


@contextlib.contextmanager
def shared(client: Client, setup: RunSetup) -> Iterator[str]:
    """Yields the run's name, under which the scheduler hands the setup to workers as they join."""
    run = f"cdrate-{uuid.uuid4().hex}"
    plugin = WorkerPlugin()
    vars(plugin)["payload"] = pickle_with_code(setup)
    _briefly(client, lambda: client.register_plugin(plugin, name=run))
    try:
        yield run
    finally:
        with contextlib.suppress(Exception):  # the cluster may be gone
            if client.status == "running":
                _briefly(client, lambda: client.unregister_worker_plugin(run))


def in_background(client: Client, call: Callable[[], Awaitable[T]]) -> concurrent.futures.Future[T]:
    """On the client's own thread, where its methods return coroutines."""

    async def awaited() -> T:
        return await call()

    loop: Any = client.loop
    return asyncio.run_coroutine_threadsafe(awaited(), loop.asyncio_loop)


def _briefly(client: Client, call: Callable[[], Awaitable[T]]) -> T | None:
    """None if it takes long. It then goes on in the background."""
    try:
        return in_background(client, call).result(PATIENCE_SECONDS)
    except TimeoutError:
        return None
