"""Sending an experiment to each worker once, and making sure that the worker runs our code.

What travels is built inside functions, so that it pickles by value: a scheduler needs no cdrate, and a
worker without it can still say so.
"""

import contextlib
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from distributed import Client, WorkerPlugin

from cdrate import __version__
from cdrate.engine.batch import Finished
from cdrate.engine.experiment import Experiment
from cdrate.foundation.arrays import Ints
from cdrate.foundation.errors import InputError
from cdrate.foundation.provenance import source_digest
from cdrate.inputs.usercode import pickle_with_code
from cdrate.store.layout import Values

# From cells and their stored values to their results, or to what is wrong with the worker.
Task = Callable[[Ints, Values | None], Finished | str]


def _inspector() -> Callable[[], str]:
    """Returns, on a worker, what is wrong with its code; empty if nothing."""
    expected, version = source_digest(), __version__

    def inspect() -> str:
        try:
            import cdrate.foundation.provenance

            found = cdrate.foundation.provenance.source_digest()
        except Exception as error:
            return f"cannot import cdrate ({type(error).__name__}: {error})"
        if found == expected:
            return ""
        return f"runs different cdrate code ({cdrate.__version__} {found}, against {version} {expected} here)"

    return inspect


def mismatch(worker_and_problem: str) -> str:
    return f"worker {worker_and_problem}; install the driver's cdrate on every worker, restart them, and run again"


def check_workers(client: Client) -> None:
    """For the workers that are there now. Each task checks again, for those that join late."""
    for worker, problem in client.run(_inspector(), on_error="ignore").items():
        if problem:
            raise InputError(mismatch(f"{worker} {problem}"))


@contextlib.contextmanager
def shared(client: Client, experiment: Experiment) -> Iterator[Task]:
    """Yields the function that computes a batch. The scheduler hands the experiment to workers as they join."""
    name, inspect = f"cdrate-{uuid.uuid4().hex}", _inspector()

    class Parcel(WorkerPlugin):
        def __init__(self, payload: bytes) -> None:
            self.payload, self.experiment = payload, None

    def run_batch(cells: Any, earlier: Any) -> Any:
        import pickle

        import distributed

        worker = distributed.get_worker()
        parcel: Any = worker.plugins[name]
        if parcel.experiment is None:
            if problem := inspect():
                return f"{worker.address} {problem}"
            try:
                parcel.experiment = pickle.loads(parcel.payload)
            except Exception as error:
                return f"{worker.address} cannot load the study ({error!r})"
        from cdrate.engine.batch import compute_batch
        from cdrate.engine.worker_setup import prepare_process

        prepare_process()
        return compute_batch(parcel.experiment, cells, earlier)

    client.register_plugin(Parcel(pickle_with_code(experiment)), name=name)
    try:
        yield run_batch
    finally:
        with contextlib.suppress(Exception):  # the cluster may be gone
            if client.status == "running":
                client.sync(client._unregister_worker_plugin, name, callback_timeout=5)  # noqa: SLF001
