"""What each platform does, in an empty folder: studies of every kind, a kill and a resume, a figure and a report."""

import contextlib
import subprocess
import sys
import time
import warnings
from pathlib import Path

import psutil

import cdrate

MODEL = {"family": "fvbm", "p": 2, "theta": [0.5, 1.0, 0.5]}
MACHINE = {
    "data": {"name": "bars-and-stripes", "rows": 40},
    "model": {"family": "rbm", "hidden": [3]},
    "grid": {"seeds": 1},
}
GRID = {"n": [1e3, 1e4, 1e5], "seeds": 8}
STUDIES = {
    "cd": {"model": MODEL, "grid": GRID},
    "estimators": {"model": MODEL, "grid": GRID, "estimators": {"mle": "mle", "cd": "cd"}},
    "training": MACHINE
    | {"methods": {"sgd": {"optimizer": "sgd", "eta": 0.1}}, "training": {"epochs": 2}},
    "spd-rate": MACHINE | {"methods": {"spd": {"mu": 1.0}}, "training": {"M": [5, 10]}},
}
CODE = """
import pathlib, statistics, time

def error(rng, n, rule):
    print("\u03b8")
    time.sleep(3 * pathlib.Path("wait").exists())
    return abs(statistics.median(rng.normal(size=n)))
"""
FUNCTION = """
experiment = "function"
function = "code.py:error"
returns = ["value"]
spot_checks = false
[grid]
rule = ["\u03b7"]
n = [10, 100, 1000]
seeds = 8
[fit]
along = "n"
"""
COMMAND = [sys.executable, "-P", "-m", "cdrate"]


def command(*words):
    done = subprocess.run([*COMMAND, *words], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode()


def cells_done(store):
    try:
        return cdrate.status(store)["done"]
    except cdrate.InputError:
        return 0


def kill_and_resume():
    Path("code.py").write_text(CODE, encoding="utf-8")
    Path("function.toml").write_text(FUNCTION, encoding="utf-8")
    Path("wait").touch()
    driver = psutil.Popen(
        [*COMMAND, "run", "function.toml", "--workers", "2"], stderr=subprocess.PIPE
    )
    while not cells_done("results/function.zarr"):
        assert driver.poll() is None, driver.stderr.read().decode(errors="replace")
        time.sleep(1)
    # On Windows, a venv's python.exe only starts the real one.
    for process in [*driver.children()[: sys.platform == "win32"], driver]:
        with contextlib.suppress(psutil.NoSuchProcess):  # that one ends with its child
            process.kill()
    driver.wait()
    assert cells_done("results/function.zarr") < 24
    Path("wait").unlink()
    command("run", "function.toml")


warnings.simplefilter("ignore", cdrate.CdrateWarning)
for kind, tables in STUDIES.items():
    store = Path(f"results/{kind}.zarr").absolute().as_uri()
    cdrate.run(cdrate.Study(experiment=kind, **tables), store, workers=0, progress=False)
kill_and_resume()
assert "a guess" not in command("plan", "function.toml", "--store", "other.zarr")
assert "\u03b7" in command("fit", "results/function.zarr", "--format", "csv")
cdrate.figure("results/cd.zarr", "rate").savefig("rate.png")
command("report", "results/function.zarr")
