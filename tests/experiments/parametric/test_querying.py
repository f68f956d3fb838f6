"""Results in plain xarray, joined with others, and reported after growth."""

import html
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cdrate
from cdrate.families import Estimate
from cdrate.store import migrations, writer

pytestmark = pytest.mark.filterwarnings("ignore::cdrate.CdrateWarning")
SMALL = {
    "model": {"family": "fvbm", "theta": {"seed": 0, "scale": 1.0}},
    "grid": {"p": [2, 3], "n": 10, "seeds": 12},
    "cd": {"steps": 20},
}


def run(store, **tables):
    return cdrate.run(cdrate.Study(**tables), store, workers=0, progress=False)


def assert_infinite_where_missing(ds):
    expected = np.isinf(ds.delta_mle) & ds.theta_true.notnull()
    assert expected.any()
    assert (np.isinf(ds.theta_mle) == expected).all()
    assert (ds.theta_mle.isnull() == ds.theta_true.isnull()).all()


def test_a_missing_estimate_is_infinite_and_padding_is_nan(store):
    run(store, **SMALL)
    ds = xr.open_zarr(store).load()
    assert_infinite_where_missing(ds)
    assert "the theorem's limsup" in ds.delta_limit.long_name
    assert "finite stand-in" in ds.delta.long_name


def test_an_older_store_reads_and_replays_as_infinite_and_migrates_when_written(store, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(Estimate, "stored", Estimate.vector)
        older.setattr(writer, "corrections_of", migrations.fault_names)
        run(store, **SMALL)
    assert not np.isinf(xr.open_zarr(store).theta_mle).any()
    ds = cdrate.open(store)
    assert_infinite_where_missing(ds)
    seed = int(np.isinf(ds.delta_mle.sel(p=2)).squeeze().argmax("seed"))
    assert cdrate.replay(store, {"p": 2, "seed": seed})["matches"]
    run(store, **SMALL)
    assert_infinite_where_missing(xr.open_zarr(store).load())


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_joined_studies_are_not_scored_with_the_first_model(tmp_path):
    grid = {"n": [1e3, 1e4], "seeds": 5}
    parts = [
        run(
            tmp_path / str(side),
            model={"family": "ising", "side": side, "theta": [0.1, 0.2]},
            grid=grid,
        )
        for side in (2, 3)
    ]
    both = xr.concat(parts, pd.Index(["small", "large"], name="study"), join="outer")
    for joined in (both, both.isel(study=1)):
        with pytest.raises(cdrate.InputError, match="fit each study before joining"):
            cdrate.fit_rate(joined, "delta", loss="kl")
        assert cdrate.fit_rate(joined, "delta_limit").predicted_constant.isna().all()
        with pytest.raises(cdrate.InputError, match="joined from several studies"):
            cdrate.report(joined, tmp_path / "report.html")


def field_alone(sample, rng):
    return [np.arctanh(np.average(sample.states.mean(axis=1), weights=sample.counts)), 0.0]


def test_a_report_covers_all_that_it_shows_and_names_the_users_functions(store, tmp_path):
    tables = {
        "experiment": "estimators",
        "model": {"family": "ising", "side": 2, "theta": [0.1, 0.3]},
    }
    run(store, **tables, grid={"n": [100, 200], "seeds": 6}, estimators={"own": field_alone})
    run(store, **tables, grid={"n": 400, "seeds": 5}, estimators={"mle": "mle"})
    page = html.unescape(cdrate.report(store, tmp_path / "report.html").read_text(encoding="utf-8"))
    study = tomllib.loads(re.findall(r"<pre>(.*?)</pre>", page, flags=re.DOTALL)[-1])
    assert study["grid"] == {"n": [100, 200, 400], "seeds": 6}
    assert study["estimators"] == {"own": "YOUR_FILE.py:field_alone", "mle": {"kind": "mle"}}
    assert "field_alone as estimators.own" in page
