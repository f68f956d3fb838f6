"""Steps and whole cells on counts, on one core: beside per-datum NumPy, and version 1 of the numerics."""

import tomllib
from functools import partial

import numpy as np
from timing import best_seconds, report

import cdrate
from builders import PAPER_THETA, REPOSITORY, experiment_of, settings
from cdrate.cd.references import ReferenceCache
from cdrate.cd.run.paths import cheapest_path, seeds_at_once
from cdrate.cd.run.side_by_side import run_seeds
from cdrate.cd.schedules import Power
from cdrate.families import Ergm, Fvbm, Ising, Sampler
from cdrate.families.sampling import model_of_version
from cdrate.foundation.streams import stream


def steps_of(model, theta, n, m, steps, path=None):
    """A function that runs as many seeds as the path holds, with their averages; and its count of steps."""
    run = settings(model, m=m, steps=steps, schedule=Power(eta0=0.1, offset=10))
    path = path or cheapest_path(run, n)[0]
    seeds = range(seeds_at_once(path))
    sampler = Sampler.choose(model, theta, 2)
    datasets = [sampler.draw(n, stream("data", seed)) for seed in seeds]
    starts = np.tile(theta, (len(seeds), 1))
    streams = [stream("chain", seed) for seed in seeds]
    whole = partial(run_seeds, run, path, theta, datasets, starts, streams, [[]] * len(seeds))
    return whole, steps * len(seeds)


def microseconds_a_step(runs):
    seconds = best_seconds({name: run for name, (run, _) in runs.items()}, rounds=3)
    return [1e6 * seconds[name] / steps for name, (_, steps) in runs.items()]


def two_units():
    model = Fvbm(p=2)
    twin, small, large = microseconds_a_step(
        {
            "twin": steps_of(model, PAPER_THETA, 10**4, 2, 100, "numpy"),
            "small": steps_of(model, PAPER_THETA, 10**4, 2, 100_000),
            "large": steps_of(model, PAPER_THETA, 10**9, 2, 100_000),
        }
    )
    what = f"a 2-unit step at n = 10^4: {small:.3f} against per-datum NumPy's {twin:.0f} us"
    report(what, twin / small, at_least=2500, goal=10_000)
    report("a step at n = 10^9 over one at 10^4", large / small, at_most=2)


def against_version_one(name, model, theta, m, steps, target, goal):
    theta = np.array(theta)
    now, before = microseconds_a_step(
        {
            "now": steps_of(model, theta, 10**6, m, steps),
            "before": steps_of(model_of_version(model, 1), theta, 10**6, m, 20),
        }
    )
    what = f"a step at n = 10^6, m = {m}, {name}: {now:.1f} against the release's {before:.0f} us"
    report(what, before / now, at_least=target, goal=goal)


def whole_cells(seeds=40):
    """Every row of the rate study. Nothing is kept from one round to the next."""
    tables = tomllib.loads((REPOSITORY / "studies/rate.toml").read_text())
    tables["grid"]["seeds"] = seeds

    def every_cell(experiment):
        for part in getattr(experiment, "parts", {(): experiment}).values():
            part.reference_cache = ReferenceCache()
        for first in range(0, experiment.layout.size, seeds):
            row = experiment.layout.point(first)
            del row["seed"]
            outcomes = experiment.compute_seeds(row, range(seeds))
            if iter(outcomes) is outcomes:
                list(outcomes)

    versions = {
        version: experiment_of(cdrate.Study(name="rate", numerics=version, **tables))
        for version in (2, 1)
    }
    p = tables["model"].pop("p")
    versions["swept"] = experiment_of(
        cdrate.Study(**tables | {"grid": tables["grid"] | {"p": [p]}})
    )
    timed = best_seconds({key: partial(every_cell, each) for key, each in versions.items()}, 2)
    now, before, swept = (1e3 * seconds / versions[1].layout.size for seconds in timed.values())
    what = f"a cell of the rate study: {now:.2f} against the release's {before:.2f} ms"
    report(what, before / now, at_least=3, goal=10)
    report("the time with the size swept, over that with it fixed", swept / now, at_most=1.2)


if __name__ == "__main__":
    two_units()
    whole_cells()
    against_version_one("graphs on 6 nodes", Ergm(nodes=6), [-0.5, 0.2], 4, 300, 50, 500)
    periodic = Ising(rows=4, cols=4, periodic=True)
    against_version_one("periodic 4x4 Ising", periodic, [0.0, 0.3], 4, 100, 15, 100)
    against_version_one("3x3 Ising", Ising(rows=3, cols=3), [0.0, 0.6], 64, 50, 10, 50)
