"""Whole processes on one core, beside one that only imports the libraries."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import best_seconds, report

from builders import REPOSITORY, write_study

LIBRARIES = "import numba, pydantic, scipy.special, typer, xarray, zarr"
STUDIES = {
    "small": {
        "grid__n": [10**2, 10**4, 10**6],
        "grid__seeds": 12,
        "cd": {"steps": 2000, "burn_in": 1000},
    },
    "16 units": {"model": {"family": "fvbm", "p": 16, "theta": {"seed": 1, "scale": 0.2}}},
    "many rows": {"grid": {"n": list(range(100, 10_100)), "m": list(range(1, 11)), "seeds": 2}},
}


def python(folder, *arguments, clear=()):
    for name in clear:
        shutil.rmtree(folder / name, ignore_errors=True)
    environment = os.environ | {"CDRATE_CACHE": str(folder / "cache")}
    subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True
    )


def compare(folder, what, action, study, at_most, clear=(), rounds=1):
    file = write_study(folder / "study.toml", **STUDIES[study])
    commands = {
        "ours": partial(python, folder, "-m", "cdrate", action, file, clear=clear),
        "imports": partial(python, folder, "-c", LIBRARIES),
    }
    ours, imports = best_seconds(commands, rounds).values()
    report(
        f"{what}: {ours:.1f} against {imports:.1f} s of imports", ours / imports, at_most=at_most
    )


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    compileall.compile_dir(REPOSITORY / "pipeline", quiet=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compare(folder, "36 cells, cold cache", "run", "small", 10, ("results", "cache"), rounds=0)
        compare(folder, "36 cells", "run", "small", 2.5, ("results",))
        compare(folder, "nothing to do", "run", "small", 2, rounds=2)
        compare(folder, "plan at p = 16", "plan", "16 units", 6, ("results",), rounds=0)
        compare(folder, "plan of 100,000 rows", "plan", "many rows", 3, rounds=0)
