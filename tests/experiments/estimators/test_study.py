"""The study that compares estimators."""

import json

import numpy as np
import pandas as pd
import pytest

import cdrate
from builders import run, same_cells

PAIR = {"family": "fvbm", "p": 2, "theta": [0.5, 1.0, 0.5]}


def rivals(estimators, model=PAIR, n=(1000,), seeds=3, **more):
    return cdrate.Study(
        experiment="estimators",
        model=model,
        estimators=estimators,
        grid={"n": n, "seeds": seeds},
        **more,
    )


def log_ratios(sample, rng):
    """The MLE of two units, in closed form."""
    none, second, first, both = np.log(sample.counts)
    return [first - none, both - first - second + none, second - none]


def test_a_study_shares_cds_datasets_grows_replays_and_ranks(tmp_path, client, cli):
    store, sizes = tmp_path / "rivals.zarr", [10**3, 10**5, 10**7]
    estimators = {
        "noisy": {"kind": "nce"},
        "mle": "mle",
        "run": {"kind": "cd", "m": 2, "steps": 600},
    }
    first = cdrate.run(rivals(estimators, n=sizes, seeds=30), store, client, progress=False)
    estimators |= {
        "own": log_ratios,
        "stuck": {"kind": "cd", "steps": 50, "schedule": {"eta0": 0.1}},
    }
    both = rivals(estimators, n=sizes, seeds=30)
    ds = cdrate.run(both, store, client, progress=False)
    same_cells(first.drop_vars("seconds"), ds[list(first)].drop_vars("seconds"))
    cd = run(tmp_path / "cd.zarr", client, grid={"n": sizes, "m": 1, "seeds": 30}, cd={"steps": 1})
    for name in ("mle", "own"):
        np.testing.assert_allclose(
            ds.theta_hat.sel(estimator=name), cd.theta_mle.squeeze(), atol=1e-9
        )
    for name in ("noisy", "run"):
        assert cdrate.replay(store, {"estimator": name, "n": 1000, "seed": 4})["matches"]
    assert cdrate.replay(store, {"estimator": "own", "n": 1000, "seed": 4}, both)["matches"]
    assert list(cdrate.fit_rate(ds)["verdict"]) == ["faster-than-bound"] * 4 + ["not-converged"]

    ranking = pd.DataFrame(
        json.loads(cli("fit", store, "--table", "efficiency", "--json").stdout)
    ).set_index("estimator")
    assert list(ranking.index[-3:]) == ["noisy", "stuck", "own"] and set(ranking["against"]) == {
        "mle"
    }
    noisy = ranking.loc["noisy"]
    assert noisy["efficiency_low"] < noisy["predicted"] < noisy["efficiency_high"]
    assert list(ranking.loc["own", ["efficiency_low", "efficiency_high"]]) == pytest.approx([1, 1])
    page = cdrate.report(store).read_text()
    assert (
        "By efficiency against mle" in page.split("<h2>")[0] and "Error against CPU seconds" in page
    )
    few = cdrate.report(ds.isel(seed=[0, 1]), tmp_path / "few.html").read_text()
    assert "By efficiency" not in few


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (lambda sample: 0, "2 arguments"),
        (lambda sample, rng: [1, 2], r"shape \(2,\); return theta, as 3 numbers"),
        (lambda sample, rng: None, "it returned None"),
        ({"kind": "score-matching"}, "continuous sites"),
        ({"kind": "cd", "burn_in": 5}, "add steps"),
        ({"kind": "nce", "ratio": 5}, "noise_ratio"),
        ({"kind": "ml"}, "did you mean 'mle'"),
    ],
)
def test_a_bad_estimator_is_refused_before_any_run(estimator, message):
    with pytest.raises(cdrate.InputError, match=f"estimators.bad.*{message}"):
        rivals({"bad": estimator})


@pytest.mark.parametrize(
    "settings",
    [
        {"steps": 3, "steps_power": 0.25, "burn_in": 2, "init": "mle", "averaging": "uniform"},
        {"steps": 40, "burn_in": 0, "boundary": "project", "radius": 0.2},
        {"steps": 40, "burn_in_fraction": 0.2, "boundary": "freeze", "radius": 3.0},
        {"site_updates": {"times": 30, "n_power": 1}, "burn_in": 5, "optimizer": "adam"},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_a_setting_means_the_same_in_both_kinds_of_study_and_in_fit(settings, tmp_path):
    """At this n the chains' noise is below the tolerance."""
    n, schedule = 10**12, {"eta0": 2.0, "offset": 3}
    shared = {"model": {"family": "fvbm", "p": 2, "theta": [0.5, 1.0, 0.5]}}
    grid = {"n": n, "seeds": 1}
    entry = {"kind": "cd", "m": 2, "schedule": schedule} | settings
    of_cd = cdrate.Study(**shared, grid=grid | {"m": 2}, schedules={"s": schedule}, cd=settings)
    rivals = cdrate.Study(**shared, grid=grid, experiment="estimators", estimators={"cd": entry})
    expected = cdrate.run(of_cd, tmp_path / "cd.zarr", workers=0).theta_bar.values.ravel()
    found = cdrate.run(rivals, tmp_path / "rivals.zarr", workers=0).theta_hat.values.ravel()
    fitted = cdrate.Model("fvbm", p=2).fit(cdrate.dataset(of_cd, n=n, seed=0), entry)
    np.testing.assert_allclose([found, fitted], [expected] * 2, atol=1e-4)
    assert cdrate.replay(tmp_path / "cd.zarr", {})["matches"]
    assert cdrate.replay(tmp_path / "rivals.zarr", {})["matches"]
