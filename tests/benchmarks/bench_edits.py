"""How soon a small function study answers, and what spot checks and TLS add to a run and to a resume."""

import itertools
import tempfile
import time
from functools import partial
from pathlib import Path

from distributed import Client, LocalCluster
from timing import best_seconds, report

import cdrate

GRID = {"n": [10, 100, 1000], "seeds": 200}


def error(rng, n):
    return abs(rng.normal(size=n).mean())


def slow_error(rng, n):
    time.sleep(0.05)
    return error(rng, n)


def run(store, function=error, grid=GRID, spot_checks=True, **options):
    study = cdrate.Study(
        experiment="function", function=function, grid=grid, spot_checks=spot_checks
    )
    cdrate.run(study, store, progress=False, **options)


def main(folder):
    stores = (folder / f"{number}.zarr" for number in itertools.count())
    seconds = best_seconds(
        {
            "by default": lambda: run(next(stores)),
            "on a cluster": lambda: run(next(stores), workers=2),
            "in this process": lambda: run(next(stores), workers=0),
        },
        rounds=3,
    )
    print("      ", ", ".join(f"{value:.3f} s {name}" for name, value in seconds.items()))
    ratio = seconds["on a cluster"] / seconds["by default"]
    report("the README's function study, against a new cluster", ratio, at_least=8, goal=20)
    for name, function in (("quick cells", error), ("cells of 50 ms", slow_error)):
        checks(name, function, stores)
    tls()


def checks(name, function, stores):
    grid = GRID | {"seeds": 20}
    finished, growing = next(stores), {each: next(stores) for each in (True, False)}
    seeds = {each: itertools.count(20) for each in growing}
    jobs = {
        "a first run": lambda checked: run(next(stores), function, grid, checked),
        "a resume with nothing to add": lambda checked: run(finished, function, grid, checked),
        "a resume that adds a seed": lambda checked: run(
            growing[checked], function, grid | {"seeds": next(seeds[checked])}, checked
        ),
    }
    for job, work in jobs.items():
        seconds = best_seconds({each: partial(work, each) for each in (True, False)}, rounds=2)
        print(
            f"       {job}, {name}: {seconds[True]:.2f} s with spot checks, {seconds[False]:.2f} s without"
        )


def tls():
    """A cluster of two workers from its start to the end of 200 tasks. A resume with nothing to add starts none."""

    def work(security):
        loopback = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
        options = {
            "n_workers": 2,
            "host": "127.0.0.1",
            "scheduler_kwargs": {"dashboard": False},
            "security": security,
        }
        with LocalCluster(**options, **loopback) as cluster, Client(cluster) as client:
            for first in range(0, 200, 4):
                client.gather(client.map(bytes, range(10**5 + first, 10**5 + first + 4)))

    seconds = best_seconds({each: partial(work, each) for each in (True, None)}, rounds=3)
    print(
        f"       a cluster's start and 200 tasks: {seconds[True]:.2f} s with TLS, {seconds[None]:.2f} s without"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
