"""An experiment whose cells cost next to nothing, and that can be told to misbehave.

Run as a script, it is a driver for the fault tests: `toy.py STORE OPTIONS_AS_JSON`.
"""

import contextlib
import ctypes
import itertools
import json
import math
import os
import signal
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np
import xarray as xr

import cdrate
from cdrate.engine import committing
from cdrate.engine.batch import Computation, Pacing
from cdrate.engine.execute import Engine, Workers
from cdrate.engine.experiment import Experiment, Outcome
from cdrate.foundation.progress import Reporter
from cdrate.store.layout import Axis, Layout, Variable
from cdrate.store.location import LocalFolder, locate
from cdrate.store.request import Request
from cdrate.store.writer import StoreWriter, hold


def cheap(n, seed):
    return math.sin(seed + 1) / math.sqrt(n)


class Toy(Experiment):
    """`faults` maps a seed at n = 10 to what it does: see `misbehave`.

    Each cell is noted in the file `log` as it starts, if that is set.
    """

    def __init__(self, n=(10, 1000), seeds=20, seconds=0.0, faults=None, log=None, estimate=None):
        self.seconds = seconds
        self.estimate = estimate or seconds + 5e-6
        self.faults = {int(seed): fault for seed, fault in (faults or {}).items()}
        self.log = log
        seeds = range(seeds) if isinstance(seeds, int) else seeds
        axes = (Axis("n", "size", sorted(n)), Axis("seed", "seed", seeds))
        self.layout = Layout("toy", 1, {}, axes, (), (Variable("value", "a cheap function"),))

    def cost(self, point):
        return self.estimate

    def compute(self, point, earlier=None):
        if self.log:
            with open(self.log, "a") as log:
                log.write(f"{point['n']} {point['seed']}\n")
        if os.environ.get("TOY_LEAKED"):
            raise MemoryError("an earlier cell took it all")
        if point["n"] == 10 and point["seed"] in self.faults:
            self.misbehave(self.faults[point["seed"]])
        if self.seconds:
            time.sleep(self.seconds)
        return Outcome({"value": cheap(point["n"], point["seed"])})

    def misbehave(self, fault):
        """One that ends in " once" is only there the first time. `<log>.<fault>` then holds the pid."""
        marker = Path(f"{self.log}.{fault.removesuffix(' once')}")
        if fault.endswith(" once") and marker.exists():
            return
        if self.log:
            marker.write_text(str(os.getpid()))
        match fault.removesuffix(" once"):
            case "raise":
                raise ZeroDivisionError("poisoned")
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "freeze":
                os.kill(os.getpid(), signal.SIGSTOP)
            case "leak":
                os.environ["TOY_LEAKED"] = "yes"
                raise MemoryError("too large")
            case "wait":  # for the file <log>.go, in Python
                while not Path(f"{self.log}.go").exists():
                    time.sleep(0.02)
            case "block":  # in C
                time.sleep(1000)
            case "hold the GIL":
                ctypes.PyDLL(None).sleep(1000)
            case "print":
                print("a cell speaks\n" * 10_000, flush=True)


def assert_uninterrupted(store, but=()):
    """`but` lists seeds at the smallest n that have no value."""
    ds = xr.open_zarr(store, chunks=None)
    expected = np.array([[cheap(n, seed) for seed in ds.seed.values] for n in ds.n.values])
    expected[0, list(but)] = np.nan
    np.testing.assert_array_equal(ds.value, expected)
    assert ds.done.all() and cdrate.status(store)["damaged"] == []
    assert not list(store.parent.glob(".*.work")) and not list(store.rglob("*.partial"))


def without_dask(experiment, store, overwrite=False, **request):
    """The store alone, a block a commit. Returns the number of cells computed."""
    with hold(locate(store), print) as writer:
        request = Request(experiment.layout, {"name": "toy"}, **request)
        todo = writer.prepare(request, dict, overwrite)
        for piece in writer.chunk_order(todo):
            writer.commit([compute_batch(experiment, piece.cells).results])
    return int(todo.sum())


class TalliedEngine(Engine):
    """It counts the work that goes to a cluster."""

    cells = 0
    worker_seconds = 0.0
    most_in_flight = 0

    def _dispatch(self, job):
        from cdrate.engine.sent_batches import SentBatches  # which loads Dask

        submit = SentBatches.submit

        def counted(batches, sent):
            submit(batches, sent)
            self.most_in_flight = max(self.most_in_flight, len(batches))

        with mock.patch.object(SentBatches, "submit", counted):
            super()._dispatch(job)
        self.cells += job.added_cells
        self.worker_seconds += job.seconds


def run_experiment(
    experiment, store, retry_failed=False, overwrite=False, progress=False, **workers
):
    """The engine alone, without a study file. Returns it, with its counts."""
    reporter = Reporter(progress)
    with hold(locate(store), reporter.say) as writer, contextlib.ExitStack() as stack:
        engine = TalliedEngine(writer, Workers(dashboard=False, **workers), reporter, stack)
        request = Request(
            experiment.layout, {"name": "toy"}, experiment.goal, retry_failed=retry_failed
        )
        engine.complete(experiment, request, overwrite=overwrite)
        return engine


def before_each_change(act, patch=setattr):
    """Call `act(method, folder, *arguments)` before every change to a local store, heartbeats aside."""

    def wrap(original):
        def changed(*arguments):
            if not threading.current_thread().name.endswith("(_beat)"):
                act(original.__name__, *arguments)
            return original(*arguments)

        return changed

    for name in ("write", "create", "delete", "clear", "adopt"):
        patch(LocalFolder, name, wrap(getattr(LocalFolder, name)))


def die_at_change(fatal, counting_from):
    """Counting from the start, from the swap ("adopt"), or from the first commit's "done"."""
    changes = itertools.count(1)
    counting = counting_from is None
    in_a_commit = False
    commit = StoreWriter.commit

    def noting_commit(writer, batches):
        nonlocal in_a_commit
        in_a_commit = True
        commit(writer, batches)

    def act(method, folder, key="", *rest):
        nonlocal counting
        if counting and next(changes) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        is_done = in_a_commit and str(key).startswith("done/")
        counting = counting or counting_from == ("done" if is_done else method)

    StoreWriter.commit = noting_commit
    committing.COMMIT_SECONDS = committing.SLOWEST_COMMIT_SECONDS = 0
    before_each_change(act)


if __name__ == "__main__":
    options = json.loads(sys.argv[2])
    if "kill_at_change" in options:
        die_at_change(options.pop("kill_at_change"), options.pop("counting_from", None))
    run_experiment(Toy(**options.pop("toy", {})), sys.argv[1], progress=True, **options)


def compute_batch(experiment, cells, earlier=None):
    computation = Computation(experiment, cells, earlier, Pacing())
    computation.run()
    return computation
