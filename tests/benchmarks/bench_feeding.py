"""How large a cluster one driver can feed.

The driver, the scheduler, the transport and the store are real. A simulated worker is a thread that
sleeps for its cells' time, and answers with results of the size and entropy of the rate study's,
which it has compressed only once. The scheduler is spared a real cluster's heartbeats.
"""

import json
import math
import sys
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from distributed import Client
from timing import report

from builders import REPOSITORY, experiment_of
from cdrate.engine.batch import blank_results
from cdrate.engine.experiment import Experiment
from cdrate.engine.messages import Finished
from cdrate.foundation.provenance import environment
from cdrate.store.grid import CHUNK_CELLS
from cdrate.store.layout import OK, Results
from cdrate.store.packing import Packed
from processes import Processes
from toy import run_experiment

PROCESSES = 2
NO_PROFILER = {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False"}  # as on our own clusters
# Workers, the seconds that a cell takes, and the seconds of work for each worker.
CASES = [(100, 0.0033, 40), (1000, 0.0033, 15), (1000, 0.033, 120)]


class Simulated(Experiment):
    def __init__(self, cells, seconds):
        real = experiment_of(REPOSITORY / "studies/rate.toml")
        self.example = real.compute(real.layout.point(real.layout.size - 1)).values
        rows = real.layout.size // real.layout.shape[-1]
        self.layout = real.layout.with_labels("seed", range(cells // rows))
        self.seconds = seconds

    def cost(self, point):
        return self.seconds

    def compute(self, point, earlier=None):
        raise AssertionError("simulate_workers stands in for this")


def simulate_workers():
    """Runs on each worker process."""
    one_at_a_time = threading.Lock()  # hundreds of threads after the GIL would starve the transport

    def prepare(kept):
        experiment, packer = kept.setup.experiment, kept.setup.packer
        results = blank_results(experiment.layout, np.arange(CHUNK_CELLS))
        results.values["status"][:] = OK
        rng = np.random.default_rng(0)
        for name, value in experiment.example.items():
            column = results.values[name]
            column[...] = value * rng.random(column.shape) if column.dtype.kind == "f" else value
        columns = results.values | {"done": np.ones(CHUNK_CELLS, dtype=bool)}
        for name, encoding in packer.codec.encodings.items():
            chunk = columns[name].ravel()[: math.prod(encoding.shape)].reshape(encoding.shape)
            frame = encoding.compress(chunk)
            packer.codec.encodings[name] = SimpleNamespace(compress=lambda _, frame=frame: frame)
        return results

    def packed(packer, cells):
        codec = packer.codec
        (share,) = codec.grid.shares(packer.places(cells[:1]))
        variables = codec.layout.stored
        return Packed(
            [codec.file(each, share.block, None, 1, np.True_) for each in variables], len(cells)
        )

    def serve(worker, kept, order):
        time.sleep(kept.setup.experiment.seconds * len(order.batch.cells))
        with one_at_a_time:
            return answer(worker, kept, order)

    def answer(worker, kept, order):
        experiment, packer = kept.setup.experiment, kept.setup.packer
        if not hasattr(kept, "results"):
            kept.results = prepare(kept)
        cells = order.batch.cells
        seconds = experiment.seconds * len(cells)
        loose = Results(cells, kept.results[: len(cells)].values)
        paces = {int(cells[0]) // experiment.layout.shape[-1]: experiment.seconds}
        return Finished(
            parts=[packed(packer, cells) if order.batch.is_whole else loose],
            cell_count=len(cells),
            seconds=seconds,
            cell_seconds=paces,
            environment=environment(),
            ran_out_of_memory=False,
            unplaced=[],
            gave_up=False,
        )

    import cdrate.engine.serving

    cdrate.engine.serving.BatchMonitor = lambda worker, run, key, kept, order: SimpleNamespace(
        serve=lambda: serve(worker, kept, order)
    )


def feed(workers, cell_seconds, seconds):
    """From the first write of the store to the last, on a cluster that is already there."""
    experiment = Simulated(round(workers * seconds / cell_seconds), cell_seconds)
    cells = experiment.layout.size
    with tempfile.TemporaryDirectory() as name:
        started = Processes(Path(name))
        try:
            _, file = started.scheduler()
            for _ in range(PROCESSES):
                started.worker(file, threads=workers // PROCESSES, **NO_PROFILER)
            with Client(scheduler_file=file) as client:
                client.wait_for_workers(PROCESSES)
                client.run(simulate_workers)
                run_experiment(Simulated(100, 1e-6), f"{name}/warm.zarr", client=client)
                wall = time.perf_counter()
                cpu = time.process_time()
                run_experiment(experiment, f"{name}/cells.zarr", client=client)
                wall = time.perf_counter() - wall
                cpu = time.process_time() - cpu
        finally:
            started.end_all()
    case = f"{workers:,} workers, {cells:,} cells of {cell_seconds * 1e3:g} ms, in {wall:.0f} s"
    print(f"       {case}")
    report("the driver's CPU time in ms a cell", 1e3 * cpu / cells, at_most=0.02)
    report("% of the time that workers are busy", 100 * seconds / wall, at_least=85, goal=95)


if __name__ == "__main__":
    for case in [tuple(map(json.loads, sys.argv[1:]))] if sys.argv[1:] else CASES:
        feed(*case)
