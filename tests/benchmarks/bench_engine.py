"""The engine's overhead, its scaling to a million cells, and how busy it keeps its workers."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask
import xyzpy
from timing import report

from builders import experiment_of, study
from cdrate.engine.clusters import local_cluster
from toy import Toy, cheap, run_experiment

SIZES = [10**power for power in range(1, 11)]
WORKERS = 2


def timed(function, *arguments, **options):
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def one_grid(kind, cells):
    """In a process of its own, so that the peak memory is this grid's. The time includes starting the cluster."""
    if kind == "cheap":
        experiment = Toy(SIZES, cells // len(SIZES))
    else:
        short = {"steps": 10, "limits": False}
        experiment = experiment_of(study(grid__n=SIZES, grid__seeds=cells // len(SIZES), cd=short))
    with tempfile.TemporaryDirectory() as folder:
        seconds, tally = timed(run_experiment, experiment, f"{folder}/grid.zarr", count=WORKERS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(json.dumps([seconds, peak / 1e9, tally.most_in_flight]))


def scaling(kind):
    seconds = {}
    for cells in (10**5, 10**6):
        output = subprocess.check_output([sys.executable, __file__, kind, str(cells)])
        seconds[cells], peak, flying = json.loads(output)
        print(
            f"       {cells:,} {kind} cells: {seconds[cells]:.1f} s, driver {peak:.2f} GB, {flying} tasks in flight"
        )
    report(f"{kind} cells, the tenfold grid's time", seconds[10**6] / seconds[10**5], at_most=12)
    report(f"{kind} cells, the driver's peak GB", peak, at_most=2)


def overhead(folder):
    """The same function on the same warm cluster. xyzpy runs in-process too, which is its fastest way."""
    with local_cluster(WORKERS, dashboard=False) as connection:
        client = connection.client
        run_experiment(Toy(), folder / "warm.zarr", client=client)
        ours = (
            timed(run_experiment, Toy(SIZES, 10**4), folder / "cheap.zarr", client=client)[0]
            / 10**5
        )
        tasks = [dask.delayed(cheap)(n, seed) for n in SIZES for seed in range(500)]
        others = {"dask.delayed": timed(dask.compute, *tasks, scheduler=client)[0] / len(tasks)}
        for name, seeds, options in (
            ("xyzpy on Dask", 200, {"executor": client}),
            ("xyzpy in one process", 10**4, {}),
        ):
            harvester = xyzpy.Harvester(xyzpy.Runner(cheap, ["value"]), str(folder / f"{seeds}.h5"))
            grid = {"n": SIZES, "seed": range(seeds)}
            others[name] = timed(harvester.harvest_combos, grid, verbosity=0, **options)[0] / (
                seeds * len(SIZES)
            )
    for name, seconds in others.items():
        print(f"       {name}: {seconds * 1e3:.4f} ms a cell, {seconds / ours:.3g} times ours")
    report("overhead in ms a cell", ours * 1e3, at_most=0.1)


def utilisation(folder):
    """From before the cluster starts until it has stopped."""
    grid = {"n": [10**power for power in range(2, 9)], "m": [2, 4], "seeds": 4000}
    experiment = experiment_of(study(grid=grid, cd={"steps": 2000, "burn_in": 1000}))
    experiment.compute(experiment.layout.point(0))  # fills the compiler's cache
    seconds, tally = timed(run_experiment, experiment, folder / "busy.zarr", count=WORKERS)
    share = 100 * tally.worker_seconds / (WORKERS * seconds)
    report(f"% of {seconds:.0f} s that workers spend computing cells", share, at_least=85, goal=95)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        one_grid(sys.argv[1], int(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            overhead(Path(scratch))
            utilisation(Path(scratch))
        scaling("cheap")
        scaling("CD")
