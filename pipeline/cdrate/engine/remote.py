"""Calling cdrate on workers, once each has shown that it runs our Python and our code.

Dask would send a function of ours either as bytecode, which crashes another minor version of
Python, or by name, which a scheduler without cdrate cannot read. So the check travels as source
text, and all else as bytes that only a worker which has passed it unpickles.
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import sys
import uuid
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from distributed import Client, WorkerPlugin

from cdrate.engine.messages import RunSetup
from cdrate.foundation.errors import InputError
from cdrate.foundation.provenance import source_digest
from cdrate.foundation.version import __version__
from cdrate.inputs.code.pickling import pickle_with_code

T = TypeVar("T")
PATIENCE_SECONDS = 5.0  # for every worker to answer; a frozen one never does

GATE = """
def problem():
    from distributed.versions import get_system_info

    found = ".".join(get_system_info()["python"].split(".")[:2])
    if found != python:
        return f"runs Python {found}, against {python} here"
    try:
        import cdrate.foundation.provenance

        found = cdrate.foundation.provenance.source_digest()
    except Exception as error:
        return f"cannot import cdrate ({type(error).__name__}: {error})"
    if found != digest:
        own = f"{cdrate.__version__} {found}"
        return f"runs different cdrate code ({own}, against {version} {digest} here)"
    return ""


def compute():
    from distributed import get_worker

    worker = get_worker()
    answer = problem()
    if not answer:
        from cdrate.engine.serving import serve

        answer = serve(worker, run, message)
    return f"{worker.address} {answer}" if isinstance(answer, str) else answer
"""


def _gated(function: str, **names: object) -> Callable[[], Any]:
    """One of GATE's functions, as a call that any Python can unpickle."""
    expected = {
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "version": __version__,
        "digest": source_digest(),
    }
    return functools.partial(eval, f"exec(gate) or {function}()", {"gate": GATE} | expected | names)


def task(run: str, message: bytes) -> Callable[[], Any]:
    """It returns `Finished`, or else what is wrong with the worker."""
    return _gated("compute", run=run, message=message)


def mismatch(worker_and_problem: str) -> str:
    return (
        f"worker {worker_and_problem}; install the driver's Python and cdrate on every worker, "
        "restart them, and run again"
    )


def check_workers(client: Client) -> None:
    """For the workers that are there now. Each task checks again, for those that join late."""
    answers = _briefly(client, lambda: client.run(_gated("problem"), on_error="ignore")) or {}
    for worker, problem in answers.items():
        if problem:
            raise InputError(mismatch(f"{worker} {problem}"))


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
