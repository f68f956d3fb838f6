"""Whole jobs from a new process: beside an expert's script, by default and with no workers, and their figures."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from timing import best_seconds, report

import cdrate
from builders import REPOSITORY

STUDY = REPOSITORY / "studies/rate.toml"
WHOLE_JOB = (
    "import cdrate; ds = cdrate.run({!r}, workers={}, progress=False); "
    "cdrate.figure(ds, 'rate').savefig('rate.png')"
)


def python(folder, *arguments, clear=("results",)):
    for name in clear:
        shutil.rmtree(folder / name, ignore_errors=True)
    environment = os.environ | {"CDRATE_CACHE": str(folder / "cache")}
    subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True
    )


def whole_job(folder):
    def ours(workers, *clear):
        return partial(
            python, folder, "-c", WHOLE_JOB.format(str(STUDY), workers), clear=("results", *clear)
        )

    jobs = {
        "expert": partial(python, folder, Path(__file__).with_name("expert.py")),
        "with an empty compile cache": ours(None, "cache"),
        "by default": ours(None),
        "on two Dask workers": ours(2),
    }
    seconds = best_seconds(jobs, rounds=0)
    expert = seconds.pop("expert")
    for name, value in seconds.items():
        report(
            f"rate.toml {name}: {value:.1f} s against {expert:.1f}",
            expert / value,
            at_least=3,
            goal=6,
        )


def figures(folder):
    """With one core the figures are drawn in turn, as they are on macOS and Windows."""
    for command in ("plot", "report"):
        job = partial(python, folder, "-m", "cdrate", command, "results/rate.zarr", clear=())
        print(f"       {command}: {best_seconds({0: job}, rounds=1)[0]:.1f} s")

    def seconds_a_panel(panels):
        coords = {"g": [f"g{at}" for at in range(panels)], "n": [10, 100, 1000], "seed": range(20)}
        errors = xr.DataArray(
            np.random.default_rng(0).random((panels, 3, 20)), coords, name="error"
        )
        started = time.process_time()
        cdrate.figure((errors / errors.n**0.5).to_dataset(name="error"), "rate")
        return (time.process_time() - started) / panels

    _, few, many = map(seconds_a_panel, (2, 25, 100))
    report("the time of a panel among 100, against one among 25", many / few, at_most=1.4)


def default_against_no_workers(folder):
    for seeds in (100, 1000, 6000):
        text = STUDY.read_text().replace("seeds = 200", f"seeds = {seeds}")
        (folder / "study.toml").write_text(text)
        run = partial(python, folder, "-m", "cdrate", "run", "study.toml")
        usual, alone = best_seconds({0: run, 1: partial(run, "--workers", "0")}, rounds=0).values()
        report(
            f"the default, {usual:.1f} s, against no workers, {alone:.1f} s",
            usual / alone,
            at_most=1.1,
        )


if __name__ == "__main__":
    compileall.compile_dir(REPOSITORY / "pipeline", quiet=1)
    with tempfile.TemporaryDirectory() as name:
        for part in (whole_job, figures, default_against_no_workers):
            part(Path(name))
