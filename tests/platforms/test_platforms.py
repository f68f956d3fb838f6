"""Emulated ARM64 and Windows give this machine's numbers. build.sh makes them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cdrate
from builders import REPOSITORY

BUILT = REPOSITORY / "build/platforms"
# A variable of each kind of study, and how closely it must agree.
COMPARED = {
    "cd": ("delta", 1e-9),
    "estimators": ("delta", 1e-9),
    "function": ("value", 1e-12),
    "training": ("train_log_likelihood", 1e-3),
    "spd-rate": ("objective", 1e-3),
}


def output_of(python, script, *words, folder=None, **variables):
    """Under Wine, the standard streams must be pipes."""
    environment = {name: value for name, value in os.environ.items() if "PYTHON" not in name}
    command = [python, Path(__file__).with_name(script), *words]
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment | variables,
        input=b"",
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode()


def do_the_job(python, folder, **variables):
    output_of(python, "job.py", folder=folder, **variables)
    return folder


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    return do_the_job(sys.executable, tmp_path_factory.mktemp("here"))


@pytest.fixture(scope="module", params=["windows", "arm"])
def there(request, tmp_path_factory):
    built, folder = BUILT / request.param, tmp_path_factory.mktemp(request.param)
    if request.param == "arm":
        yield do_the_job(built / "python", folder, CDRATE_CACHE=str(built / "cache"))
        return
    # Otherwise Wine's own processes would inherit the pipes, and never close them.
    for words in (["wineserver", "-p"], ["wine", "cmd", "/c", "exit"]):
        subprocess.run(
            [built / "wine", *words],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=True,
        )
    try:
        yield do_the_job(built / "python", folder)
    finally:
        subprocess.run([built / "wine", "wineserver", "-k"], check=True)


@pytest.mark.parametrize("kind", COMPARED)
def test_a_study_has_this_machines_numbers(here, there, kind):
    name, tolerance = COMPARED[kind]
    ours, theirs = (cdrate.open(folder / f"results/{kind}.zarr") for folder in (here, there))
    assert theirs.done.all() and np.isfinite(theirs[name]).any()
    np.testing.assert_allclose(theirs[name], ours[name], rtol=tolerance)


def test_a_cell_from_there_replays_here(there):
    found = cdrate.replay(there / "results/cd.zarr", {"n": 1000, "seed": 3})
    assert found["matches"] and found["environment_changes"]


@pytest.mark.parametrize("module", ["cdrate.engine.clusters", "cdrate.engine.serving"])
def test_a_broken_connection_leaves_the_others_alone(there, request, module):
    """Both platforms have conda's OpenSSL, with which it does not unless we see to it."""
    python = BUILT / request.node.callspec.params["there"] / "python"
    assert output_of(python, "broken_tls.py", module).strip() == "still here"


def test_the_figure_and_the_report_are_made(there):
    assert (there / "rate.png").read_bytes().startswith(b"\x89PNG")
    assert "\u03b7" in (there / "results/function/report.html").read_text(encoding="utf-8")
