"""The overhead a cell of a trivial function, beside other sweep tools on the same function.

Only cdrate makes a generator for each cell, seeds the legacy ones and catches warnings.
"""

import contextlib
import io
import itertools
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil
import xyzpy
from pipefunc import PipeFunc, Pipeline
from timing import report

import cdrate
from cdrate.engine.clusters import local_cluster

SIZES = [10**power for power in range(1, 11)]
WORKERS = 2
ROUNDS = 2
BATCH = 1000  # cells a task, for the tools that must be told


def trivial(rng, n):
    return 1 / n


def with_a_seed(n, seed):
    return trivial(None, n)


def cpu_seconds():
    """Of this process and all its workers."""
    me = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in (me, *me.children(recursive=True)))


def measure(name, sweep, seeds, folder):
    """The best of some rounds, in milliseconds a cell: elapsed, and of CPU."""
    timings = []
    for attempt in range(ROUNDS):
        place = Path(tempfile.mkdtemp(dir=folder)) / f"round-{attempt}"
        wall = time.perf_counter()
        cpu = cpu_seconds()
        count = sweep(seeds, place)
        timings.append((time.perf_counter() - wall, cpu_seconds() - cpu))
        assert count == seeds * len(SIZES), name
    return [1e3 * min(column) / count for column in zip(*timings, strict=True)]


def run_grid(grid, place, client):
    study = cdrate.Study(experiment="function", function=trivial, grid=grid)
    return int(cdrate.run(study, place, client, progress=False).value.count())


def ours(client):
    return lambda seeds, place: run_grid({"n": SIZES, "seeds": seeds}, place, client)


def one_seed(client):
    """As many cells, but each with a setting of its own."""

    def sweep(seeds, place):
        return run_grid({"n": range(1, 1 + seeds * len(SIZES)), "seeds": 1}, place, client)

    return sweep


def xyzpy_harvest(**options):
    def sweep(seeds, place):
        harvester = xyzpy.Harvester(xyzpy.Runner(with_a_seed, ["value"]), f"{place}.h5")
        harvester.harvest_combos({"n": SIZES, "seed": range(seeds)}, verbosity=0, **options)
        return int(harvester.full_ds.value.count())

    return sweep


def grow_batch(folder, number):
    xyzpy.grow(number, xyzpy.Crop(name="crop", parent_dir=folder), verbosity=0)


def xyzpy_crop(pool):
    def sweep(seeds, place):
        place.mkdir()
        harvester = xyzpy.Harvester(xyzpy.Runner(with_a_seed, ["value"]), f"{place}.h5")
        crop = harvester.Crop(name="crop", parent_dir=str(place), batchsize=BATCH)
        crop.sow_combos({"n": SIZES, "seed": range(seeds)}, verbosity=0)
        list(pool.map(grow_batch, itertools.repeat(str(place)), crop.missing_results()))
        with contextlib.redirect_stderr(io.StringIO()):  # its progress bar
            return int(crop.reap().value.count())

    return sweep


def pipefunc_map(pool):
    def sweep(seeds, place):
        step = PipeFunc(with_a_seed, "value", mapspec="n[i], seed[j] -> value[i, j]")
        inputs = {"n": SIZES, "seed": list(range(seeds))}
        options = {"executor": pool, "chunksizes": BATCH, "show_progress": False}
        results = Pipeline([step]).map(inputs, place, storage="file_array", **options)
        return results["value"].output.size

    return sweep


def main(folder):
    with local_cluster(WORKERS, dashboard=False) as connection:
        sweep = ours(connection.client)
        sweep(10, folder / "warm")
        wall, cpu = measure("cdrate", sweep, 20_000, folder)
        lone = measure("cdrate", one_seed(connection.client), 500, folder)
    print(f"       cdrate, resumable, on workers: {wall:.4f} ms a cell, {cpu:.4f} of CPU")
    print(f"       the same with one seed a setting: {lone[0]:.4f} ms a cell, {lone[1]:.4f} of CPU")
    with ProcessPoolExecutor(WORKERS, get_context("spawn")) as pool:
        for name, sweep, seeds in (
            ("xyzpy's crop, resumable, on workers", xyzpy_crop(pool), 20_000),
            ("pipefunc, resumable, on workers", pipefunc_map(pool), 1000),
            ("xyzpy, saved at the end, on workers", xyzpy_harvest(executor=pool), 300),
            ("xyzpy, saved at the end, in one process", xyzpy_harvest(), 20_000),
        ):
            their_wall, their_cpu = measure(name, sweep, seeds, folder)
            print(
                f"       {name}: {their_wall:.4f} ms a cell, {their_cpu:.4f} of CPU: "
                f"{their_wall / wall:.2g} and {their_cpu / cpu:.2g} times ours"
            )
    report("a function's overhead in ms a cell", wall, at_most=0.05)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore", cdrate.CdrateWarning)  # that the function is not random
        main(Path(scratch))
