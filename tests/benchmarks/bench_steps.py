"""Steps and whole cells on counts, on one core: beside per-datum NumPy."""

import tomllib
from functools import partial

import numpy as np
from timing import best_seconds, report

import cdrate
from builders import PAPER_THETA, REPOSITORY, experiment_of, settings
from cdrate.cd.references import ReferenceCache
from cdrate.cd.run.paths import cheapest_path
from cdrate.cd.run.simulation import run_seeds, seeds_together
from cdrate.cd.schedules import Power
from cdrate.families import Ergm, Fvbm, Ising, Sampler
from cdrate.foundation.streams import stream


def steps_of(model, theta, n, m, steps, path=None):
    """A function that runs as many seeds as the path holds, with their averages; and its count of steps."""
    run = settings(model, m=m, steps=steps, schedule=Power(eta0=0.1, offset=10))
    path = path or cheapest_path(run, n)[0]
    seeds = range(seeds_together(run, path))
    sampler = Sampler.choose(model, theta)
    datasets = [sampler.draw(n, stream("data", seed)) for seed in seeds]
    starts = np.tile(theta, (len(seeds), 1))
    streams = [stream("chain", seed) for seed in seeds]
    whole = partial(run_seeds, run, path, theta, datasets, starts, streams)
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


def against_numpy(name, model, theta, m, steps):
    """NumPy's time is in proportion to n, so it is given a hundredth of the data."""
    theta = np.array(theta)
    ours, plain = microseconds_a_step(
        {
            "ours": steps_of(model, theta, 10**6, m, steps),
            "plain": steps_of(model, theta, 10**4, m, 5, "numpy"),
        }
    )
    what = (
        f"a step at m = {m}, {name}: {ours:.1f} us at n = 10^6, against NumPy's {plain:.0f} at 10^4"
    )
    report(what, plain / ours, at_least=10)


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

    fixed = experiment_of(cdrate.Study(**tables))
    p = tables["model"].pop("p")
    swept = experiment_of(cdrate.Study(**tables | {"grid": tables["grid"] | {"p": [p]}}))
    timed = best_seconds({each: partial(every_cell, each) for each in (fixed, swept)}, 2)
    now, swept = (1e3 * seconds / fixed.layout.size for seconds in timed.values())
    print(f"       a cell of the rate study: {now:.3f} ms")
    report("the time with the size swept, over that with it fixed", swept / now, at_most=1.2)


if __name__ == "__main__":
    two_units()
    whole_cells()
    against_numpy("graphs on 6 nodes", Ergm(nodes=6), [-0.5, 0.2], 4, 300)
    periodic = Ising(rows=4, cols=4, periodic=True)
    against_numpy("periodic 4x4 Ising", periodic, [0.0, 0.3], 4, 100)
    against_numpy("3x3 Ising", Ising(rows=3, cols=3), [0.0, 0.6], 64, 50)
