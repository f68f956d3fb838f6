"""The command line."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cdrate
from builders import REPOSITORY, run, write_study

AWKWARD = ["=1+1", "007", "<b>&$x_1$ 100% | \u03b7"]


def test_help_loads_nothing_heavy():
    code = "import sys, cdrate.cli.main; print({'numpy', 'dask', 'numba', 'xarray', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_every_public_name_exists():
    assert all(callable(getattr(cdrate, name)) for name in [*cdrate.__all__, "open"])


def test_bad_input_is_one_line_status_2_and_no_store(processes, tmp_path):
    process = processes.cdrate("run", write_study(tmp_path / "bad.toml", cd__stepz=1).name)
    assert process.wait() == 2
    assert process.output() == "error: bad.toml: cd.stepz: unknown key; did you mean 'steps'?\n"
    assert not (tmp_path / "results").exists()


def test_the_starter_study_from_init_to_status(cli, scheduler, tmp_path):
    cli("init")
    with pytest.raises(cdrate.InputError, match="name a new file"):
        cli("init")
    plan = json.loads(cli("plan", "study.toml", "--json").stdout)
    assert (
        (plan["to_do"], plan["done"]) == (500, 0)
        and plan["cpu_seconds"] > 0
        and not (tmp_path / "results").exists()
    )
    assert "local" in cli("theory", "study.toml").stdout
    assert len(json.loads(cli("theory", "study.toml", "--json").stdout)["groups"]) == 1
    result = cli("run", "study.toml", "--scheduler", scheduler)
    assert result.exit_code == 0 and "which holds and is not tight" in " ".join(
        result.stdout.split()
    )
    assert "500/500 cells" in result.stderr
    assert "500 done, 0 to do" in cli("plan", "study.toml").stdout
    status = json.loads(cli("status", "results/study.zarr", "--json").stdout)
    assert (status["total"], status["done"], status["failed"]) == (500, 500, 0)


def test_a_failed_cell_gives_status_1_and_can_be_retried(cli, scheduler, tmp_path):
    (tmp_path / "own.py").write_text(
        "import os\ndef rate(t):\n"
        f"    assert t != 4100 or os.path.exists({str(tmp_path / 'mended')!r}), 'boom'\n    return 1 / t\n"
    )
    write_study(tmp_path / "study.toml", schedules__own="own.py:rate", cd__steps=5000)
    command = ("run", "study.toml", "--scheduler", scheduler)
    assert cli(*command).exit_code == 1
    assert (
        "Failed, 8 such as schedule=own" in (text := cli("status", "results/small.zarr").stdout)
        and "boom" in text
    )
    (tmp_path / "mended").touch()
    assert cli(*command).exit_code == 1
    assert cli(*command, "--retry-failed").exit_code == 0


def test_fit_json(cli, rate_store):
    records = json.loads(cli("fit", rate_store, "--json").stdout)
    assert len(records) == 8
    for record in records:
        stuck = (record["schedule"], record["of"]) == ("paper", "delta")
        assert record["verdict"] == ("not-converged" if stuck else "faster-than-bound")
        assert record["slope_low"] < record["slope"] < record["slope_high"]
        assert record["slope"] == pytest.approx(0 if stuck else -0.5, abs=0.03)
    assert {
        r["of"] for r in json.loads(cli("fit", rate_store, "--of", "delta_mle", "--json").stdout)
    } == {"delta_mle"}
    with pytest.raises(cdrate.InputError, match="did you mean 'delta'"):
        cli("fit", rate_store, "--of", "detla")


def test_replay(cli, rate_store, tmp_path, monkeypatch):
    cell = ("n=1e5", "m=4", "schedule=tuned", "seed=7")
    assert (
        "matches the store bit for bit"
        in cli("replay", rate_store, *cell, "--trajectory", "path.csv").stdout
    )
    path, stored = (
        pd.read_csv(tmp_path / "path.csv"),
        cdrate.open(rate_store).sel(n=1e5, m=4, schedule="tuned", seed=7),
    )
    assert len(path) == 2000 and path["distance"][1499:].max() == pytest.approx(float(stored.delta))
    with pytest.raises(cdrate.InputError, match="no n = 5"):
        cli("replay", rate_store, "n=5", *cell[1:])
    monkeypatch.setattr(
        "cdrate.experiments.cd.cells.keyed_stream", lambda *key: np.random.default_rng(0)
    )
    monkeypatch.setattr("cdrate.engine.experiment.environment", lambda: {"numpy": "9.9"})
    result = cli("replay", rate_store, *cell)
    assert result.exit_code == 1 and "differs" in result.stdout and "against 9.9" in result.stdout


def test_exports_keep_values_and_labels(cli, store, client, tmp_path):
    ds = run(
        store,
        client,
        schedules={label: {"eta0": 1.0 + at} for at, label in enumerate(AWKWARD)},
        grid__n=[3, 100],
    )
    run(store, client, schedules={AWKWARD[0]: {"eta0": 1.0}}, grid__n=[100], grid__m=[3])
    for name in ("cells.csv", "cells.parquet", "cells.nc"):
        cli("export", store, "--out", name)
    text = pd.read_csv(tmp_path / "cells.csv")
    assert list(text["schedule"].unique()) == ["'=1+1", "'007", AWKWARD[2]]
    for table in (text, pd.read_parquet(tmp_path / "cells.parquet")):
        assert len(table) == 28 and set(table["status"]) == {"ok"}
        np.testing.assert_allclose(
            table.query("m == 2")["delta_mle"], ds.delta_mle.values.ravel(), rtol=1e-13
        )
    assert list(table["schedule"].unique()) == AWKWARD
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "cells.nc"), cdrate.open(store))
    cli("export", store, "--variable", "theta_bar")
    assert len(pd.read_csv(tmp_path / "cells/cells.csv")) == 28 * 3


@pytest.mark.linux
@pytest.mark.parametrize("pins_have_wheels", [True, False])
def test_make_falls_back_to_unpinned_versions(tmp_path, pins_have_wheels):
    (tmp_path / "bin").mkdir()
    refusal = "" if pins_have_wheels else 'case "$*" in *constraints.txt*) exit 1;; esac'
    (tmp_path / "bin/python").write_text(f'#!/bin/sh\necho "$*" >> {tmp_path}/calls\n{refusal}\n')
    (tmp_path / "bin/python").chmod(0o755)
    subprocess.run(
        ["make", f"VENV={tmp_path}", tmp_path / ".installed"], cwd=REPOSITORY, check=True
    )
    pinned = ["--constraint" in call for call in (tmp_path / "calls").read_text().splitlines()]
    assert pinned == ([True] if pins_have_wheels else [True, False])
