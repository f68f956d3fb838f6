"""An experiment whose cells cost next to nothing, and that can be told to misbehave.

Run as a script, it is a driver for the fault tests: `toy.py STORE OPTIONS_AS_JSON`.
"""

import contextlib
import itertools
import json
import math
import os
import signal
import sys
import threading
import time
from pathlib import Path

from cdrate.engine import dispatch
from cdrate.engine.execute import Engine, Workers
from cdrate.engine.experiment import Experiment, Outcome
from cdrate.engine.progress import Reporter
from cdrate.store.layout import Axis, Layout, Variable
from cdrate.store.location import LocalFolder, locate
from cdrate.store.request import Request
from cdrate.store.writer import StoreWriter, hold


def cheap(n, seed):
    return math.sin(seed + 1) / math.sqrt(n)


class Toy(Experiment):
    """`faults` maps a seed to "raise", "die" or "die once". Each computed cell is logged, if `log` is set."""

    def __init__(self, n=(10, 1000), seeds=20, seconds=0.0, faults=None, log=None, numerics=1):
        self.seconds, self.faults, self.log = (
            seconds,
            {int(k): v for k, v in (faults or {}).items()},
            log,
        )
        axes = (Axis("n", "size", sorted(n)), Axis("seed", "seed", range(seeds)))
        self.layout = Layout(
            "toy", numerics, {}, axes, (), (Variable("value", "a cheap function"),)
        )

    def cost(self, point):
        return self.seconds + 5e-6

    def compute(self, point, earlier=None):
        if self.log:
            with open(self.log, "a") as log:
                log.write(f"{point['n']} {point['seed']}\n")
        fault = self.faults.get(point["seed"]) if point["n"] == 10 else None
        if fault == "raise":
            raise ZeroDivisionError("poisoned")
        if fault == "die once" and not (marker := Path(f"{self.log}.died")).exists():
            marker.touch()
            fault = "die"
        if fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.seconds:
            time.sleep(self.seconds)
        return Outcome({"value": cheap(point["n"], point["seed"])})


def run_experiment(
    experiment, store, retry_failed=False, overwrite=False, progress=False, **workers
):
    """The engine alone, without a study file. Returns its tally."""
    reporter = Reporter(progress)
    with hold(locate(store), reporter.say) as writer, contextlib.ExitStack() as stack:
        engine = Engine(writer, Workers(dashboard=False, **workers), reporter, stack)
        request = Request(
            experiment.layout, {"name": "toy"}, experiment.goal, retry_failed=retry_failed
        )
        engine.complete(experiment, request, overwrite=overwrite)
        return engine.tally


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
    committing = False
    commit = StoreWriter.commit

    def noting_commit(writer, batches):
        nonlocal committing
        committing = True
        commit(writer, batches)

    def act(method, folder, key="", *rest):
        nonlocal counting
        if counting and next(changes) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        is_done = committing and str(key).startswith("done/")
        counting = counting or counting_from == ("done" if is_done else method)

    StoreWriter.commit = noting_commit
    dispatch.COMMIT_SECONDS = dispatch.SLOWEST_COMMIT_SECONDS = 0
    before_each_change(act)


if __name__ == "__main__":
    options = json.loads(sys.argv[2])
    if "kill_at_change" in options:
        die_at_change(options.pop("kill_at_change"), options.pop("counting_from", None))
    run_experiment(Toy(**options.pop("toy", {})), sys.argv[1], progress=True, **options)
