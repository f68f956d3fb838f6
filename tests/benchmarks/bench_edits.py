"""How soon a small function study answers, and what spot checks add to a resume.

Release 6f2031c started a cluster for every run, as `workers=N` still does.
"""

import itertools
import tempfile
import time
from pathlib import Path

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
        store = next(stores)
        grid = GRID | {"seeds": 20}
        run(store, function, grid)
        resumes = best_seconds(
            {
                each: lambda given=(store, function, grid, each): run(*given)
                for each in (True, False)
            },
            rounds=3,
        )
        report(
            f"seconds that spot checks add to a resume, {name}",
            resumes[True] - resumes[False],
            at_most=2,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
