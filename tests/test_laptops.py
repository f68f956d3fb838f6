"""Faults of macOS, Windows and ARM that Linux can imitate. `make test-platforms` emulates the last two."""

import errno
import io
import os
import subprocess
import sys
import sysconfig

import numpy as np
import pytest
import xarray as xr

import cdrate
from cdrate.cli import streams
from cdrate.engine import serial
from cdrate.engine.committing import Job
from cdrate.inputs.code.pickling import is_users_file
from cdrate.store.location import locate


@pytest.mark.linux
def test_the_standard_library_behind_a_link_is_not_the_users(tmp_path):
    (tmp_path / "opt").symlink_to(sysconfig.get_path("stdlib"))
    assert not is_users_file(str(tmp_path / "opt/statistics.py"))
    assert is_users_file(str(tmp_path / "mine.py"))


def test_a_file_address_is_its_path(tmp_path):
    store = tmp_path / "José Doe" / "cells.zarr"
    assert locate(store.as_uri()).path == store.resolve()


def test_a_backslash_in_a_study_file_gets_its_own_hint(write):
    with pytest.raises(cdrate.InputError, match="write a path with / or in single quotes"):
        cdrate.Study.from_file(write("study.toml", 'function = "C:\\Users\\me\\code.py:f"'))


def test_a_pipe_that_windows_has_closed_loses_no_run(tmp_path):
    class Closed(io.FileIO):
        def write(self, data):
            raise OSError(errno.EINVAL, "closed")

    with type("Stream", (streams._Forgiving, Closed), {})(tmp_path / "out", "w") as stream:
        assert stream.write(b"text") == 4


@pytest.mark.linux
def test_redirected_output_is_utf_8_in_any_locale(tmp_path):
    (tmp_path / "runs.csv").write_text("rule,error\n\u03b7,1\n\u03b7,2\n", encoding="utf-8")
    narrow = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [
        sys.executable,
        "-m",
        "cdrate",
        "fit",
        "runs.csv",
        "--values",
        "error",
        "--format",
        "csv",
    ]
    assert "\u03b7".encode() in subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | narrow
    )


def test_what_rounding_leaves_of_a_zero_is_no_other_family():
    def identity(noise):
        family = cdrate.Family(
            sites=2, values=[0, 1], phi=lambda x: [x[0] + noise * (1 - x[0]), x[1]]
        )
        study = cdrate.Study(model={"family": family, "theta": [0.1, 0.2]}, grid={"n": 10})
        return study.to_dict()["model"]["code"]

    assert identity(1e-16) == identity(3e-16) != identity(1e-6)


def test_a_cell_that_agrees_to_rounding_matches(run_here, tmp_path, monkeypatch):
    model = {"family": "ising", "side": 2, "theta": [0.1, 0.2]}
    run_here(
        cdrate.Study(
            experiment="estimators",
            model=model,
            grid={"n": 100, "seeds": 1},
            estimators={"mle": "mle"},
        )
    )
    norm = np.linalg.norm
    for factor, matches, is_exact in (
        (1, True, True),
        (1 + 1e-14, True, False),
        (1.001, False, False),
    ):
        monkeypatch.setattr(
            np.linalg, "norm", lambda *given, by=factor, **more: by * norm(*given, **more)
        )
        found = cdrate.replay(tmp_path / "cells.zarr", {})
        assert (found["matches"], found["bit_for_bit"]) == (matches, is_exact)


def test_a_cluster_is_started_only_where_it_saves_time():
    study = cdrate.Study(model={"family": "ising", "side": 2, "theta": [0.1, 0.2]}, grid={"n": 100})
    job = Job.of(study._parsed.experiment(), range(100))
    job.accept(np.arange(20), [])
    # After one second four are left, of which workers would save two.
    assert not serial.cluster_pays(job, cores=2, seconds=1.0)
    assert serial.cluster_pays(job, cores=2, seconds=3.0)
    assert not serial.cluster_pays(job, cores=1, seconds=3.0)


def test_too_many_panels_are_refused_with_advice():
    coords = {"g": [f"g{at}" for at in range(101)], "n": [10, 100, 1000], "seed": [0]}
    errors = xr.DataArray(np.random.default_rng(0).random((101, 3, 1)), coords)
    with pytest.raises(cdrate.InputError, match=r"101 panels.*select fewer values of g"):
        cdrate.figure(errors.to_dataset(name="error"), "rate")
