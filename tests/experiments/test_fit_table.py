"""A study's [fit] table, in every kind of study, and what its fits inherit from it."""

import json

import numpy as np
import pandas as pd
import pytest

import cdrate
from cdrate.api.outputs import view_of

ISING = {"family": "ising", "rows": 2, "cols": 2, "theta": [0.1, 0.3]}
POLYAK = {"polyak": {"eta0": 0.3, "offset": 10, "power": 0.6}}
AVERAGED = {"burn_in_fraction": 0.1, "averaging": "uniform"}


@pytest.fixture
def run(store, client):
    return lambda **tables: cdrate.run(cdrate.Study(**tables), store, client, progress=False)


def smoothing(rng, n, h):
    return rng.lognormal(0, 0.1) * (1 / (n * h) + h**4)


def test_options_of_the_form_hold_along_the_tables_own_axis(run_function, cli, store):
    grid = {"n": [100, 1000, 10_000], "h": list(2.0 ** np.arange(-4, 0.1, 0.5)), "seeds": 20}
    ds = run_function(smoothing, grid, fit={"best_over": "h", "bound": "-4/5", "level": 0.9})
    found = cdrate.fit_rate(ds).iloc[0]
    assert found["verdict"] == "matches-bound" and found["best_slope"] == pytest.approx(
        -0.2, abs=0.03
    )
    assert cdrate.fit_rate(ds, level=0.95)["slope_low"][0] < found["slope_low"]
    assert cdrate.fit_rate(ds, along="h")["bound"].isna().all()
    assert cdrate.fit_rate(ds, form="exponential")["bound"].isna().all()
    assert (
        len(cdrate.fit_rate(ds, best_over="none")) == 9 and len(cdrate.fit_rate(ds.sel(h=0.5))) == 1
    )
    assert cdrate.fit_rate(ds, bound="none")["verdict"][0] == "slope-only"
    level = cdrate.plot_compensated(ds).lines[0].get_ydata()
    assert np.ptp(level) < 0.15 * level.mean()
    steeper = cdrate.plot_compensated(ds, exponent=1).lines[0].get_ydata()
    np.testing.assert_allclose(steeper, level * ds.n**0.2)
    flags = ["--along", "n", "--along", "h", "--bound", "n=-1", "--towards", "h=zero", "--json"]
    rows = json.loads(cli("fit", store, *flags).stdout)
    assert [(row["along"], row["bound"], row["towards"]) for row in rows] == [
        ("n", -1, "infinity"),
        ("h", None, "zero"),
    ]
    view = view_of(ds)
    assert [sheet.name for sheet in view.sheets()] == ["rate", "best", "limit-law", "summary"]
    for name in view.table_makers():
        printed = json.loads(cli("fit", store, "--table", name, "--json").stdout)
        assert len(cdrate.table(store, name)) == len(printed)


def test_one_pass_is_predicted_with_its_start_and_keeps_the_studys_loss(run):
    ds = run(
        model=ISING,
        grid={"n": [1e2, 1e3, 1e4], "m": 1, "seeds": 8},
        schedules=POLYAK,
        cd={"method": "online", "batch": {"n_power": 0.5}, "limits": False, **AVERAGED},
        fit={"of": "delta", "statistic": "mean", "loss": "squared"},
    )
    curve = cdrate.rate_curve(ds)
    # n times the mean squared error of an independent simulation.
    np.testing.assert_allclose(curve["predicted"] * curve["n"], [2.93, 5.81, 5.71], rtol=0.15)
    pd.testing.assert_frame_equal(cdrate.fit_rate(ds), cdrate.fit_rate(ds, "delta"))
    assert "still transient at n = 100, 1000," in cdrate.fit_rate(ds)["note"][0]
    movement, plain = cdrate.fit_rate(ds, "movement"), cdrate.fit_rate(ds, loss="none")
    assert "loss" not in movement and "loss" not in plain
    assert np.isnan(movement["bound"][0]) and plain["bound"][0] == -1 / 3


@pytest.mark.parametrize(("power", "verdict"), [(0.5, "faster-than-bound"), (0, "not-converged")])
def test_batches_that_grow_with_n_have_a_rate(run, power, verdict):
    cd = {"method": "minibatch", "steps": 100, "steps_power": 0.5, **AVERAGED}
    ds = run(
        model=ISING,
        grid={"n": [1e2, 1e3, 1e4], "m": 1, "seeds": 48},
        schedules=POLYAK,
        cd=cd | {"batch": {"n_power": 0.5} if power else 10},
    )
    assert cdrate.fit_rate(ds, "delta", window="all")["verdict"][0] == verdict


def test_a_cd_study_of_one_n_says_what_it_found_and_fits_along_m(run, tmp_path):
    tables = {"model": ISING, "grid": {"n": 1e4, "m": [1, 2, 4], "seeds": 16}}
    tables |= {"schedules": {"auto": {"auto": True}}, "cd": {"steps": 400, "burn_in": 200}}
    ds = run(**tables)
    view = view_of(ds)
    assert f"runs from {ds.delta.median('seed').min():.3g} (95%" in " ".join(view.headline())
    assert "too little" not in " ".join(view.headline()) and view.overview().name == "curve"
    assert cdrate.compare_rates(ds, reference=4)["constant_ratio_low"].notna().all()
    along_m = run(**tables, fit={"along": "m", "of": "delta_limit"})
    assert "as m grows" in " ".join(view_of(along_m).headline())
    assert cdrate.report(along_m, tmp_path / "report.html").exists()


def test_an_unchecked_estimator_is_not_ranked(run):
    rivals = {"mle": {"kind": "mle"}, "cd1": {"kind": "cd", "m": 1, "steps": 40}}
    ds = run(
        experiment="estimators",
        model=ISING | {"theta": [0.1, 0.6]},
        grid={"n": [1e3, 1e5, 1e7], "seeds": 32},
        estimators=rivals | {"oracle": lambda sample, rng: [0.1, 0.6 + 1e-9 * rng.random()]},
    )
    table = cdrate.table(ds, "efficiency")
    assert list(table["estimator"]) == ["mle", "cd1", "oracle"]
    assert table["converged"].tolist() == [True, False, pd.NA]
    view = view_of(ds)
    assert "not checked" in view.overview().text() and "not ranked" in " ".join(view.headline())
    assert "needs a burn-in of" in cdrate.fit_rate(ds)["note"][1]
    assert set(cdrate.table(ds, "efficiency", reference="cd1")["against"]) == {"cd1"}


def test_runs_that_stand_still_away_from_the_truth_are_not_ranked(run):
    def gives_up(theta, gradient, eta, memory):
        memory["t"] = memory.get("t", 0) + 1
        return theta + 0.05 * gradient * (memory["t"] < 5)

    sweep = cdrate.Kernel(
        lambda theta, states, rng: cdrate.Model("ising", side=2).move(theta, states, rng)
    )
    ds = run(
        experiment="estimators",
        model={"family": "ising", "side": 2, "theta": [0.1, 0.6]},
        grid={"n": 1000, "seeds": 10},
        estimators={
            "mle": "mle",
            "stuck": {"kind": "cd", "kernel": sweep, "optimizer": gives_up, "steps": 12},
        },
    )
    assert cdrate.table(ds, "efficiency")["converged"].tolist() == [True, False]
    assert "end away from" in cdrate.fit_rate(ds)["note"][1] and "rank" not in " ".join(
        view_of(ds).headline()
    )


def test_a_blank_efficiency_names_its_cause(run):
    ds = run(
        experiment="estimators",
        model=ISING | {"theta": [0.0, 1.6]},
        grid={"n": [30, 100, 300], "seeds": 40},
        estimators={"mle": {"kind": "mle"}, "pl": {"kind": "pseudo-likelihood"}},
    )
    missing = int(np.isinf(ds.delta.sel(estimator="mle", n=[100, 300])).sum())
    view = view_of(ds)
    assert f"no efficiency for pl, as mle has no finite estimate on {missing} datasets" in " ".join(
        view.headline()
    )
    assert "n = 30, 100 left out" in " ".join(view.findings()[0].details)


def test_each_size_names_its_parameters(run):
    ds = run(
        experiment="estimators",
        model={"family": "fvbm", "theta": {"seed": 0, "scale": 0.3}},
        grid={"p": [2, 3], "n": 1e5, "seeds": 5},
        estimators={"mle": {"kind": "mle"}},
    )
    assert list(ds.param_name.sel(param=2).values) == ["x2", "x1x3"]
    for table in (cdrate.bias(ds), cdrate.performance(ds, "theta_hat", "theta_true")):
        assert list(table.loc[table["param"] == 2, "param_name"]) == ["x2", "x1x3"]
        assert len(table) == 3 + 6


def test_a_training_study_fits_along_its_epochs(run):
    ds = run(
        experiment="training",
        data={"name": "bars-and-stripes", "rows": 40},
        model={"family": "rbm", "hidden": [3]},
        grid={"seeds": 5},
        methods={"sgd": {"optimizer": "sgd", "eta": 0.1}},
        training={"epochs": 4},
        evaluation={"every": 1},
        fit={"of": "train_log_likelihood", "along": "epoch", "statistic": "sd"},
    )
    spread = ds.train_log_likelihood.std("seed", ddof=1).values.ravel()
    np.testing.assert_allclose(cdrate.table(ds, "curve")["value"], spread)
    assert len(cdrate.table(ds, "summary")) == len(cdrate.training_tables(ds)["summary"]) == 1


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        ({"along": "schedule"}, "fit.along: 'schedule' is not a list of numbers"),
        ({"best_over": "q"}, "fit.best_over: 'q' is not known"),
        ({"bound": {"m": 1}}, "fit.bound: 'm' is not an axis of this fit"),
        ({"along": ["n", "m"], "target": 0.1}, "fit.target: it is reached along one axis"),
    ],
)
def test_a_bad_table_is_refused_before_any_run(fit, message):
    with pytest.raises(cdrate.InputError, match=message):
        cdrate.Study(
            model=ISING,
            grid={"n": 100, "m": [1, 2], "seeds": 2},
            schedules=POLYAK,
            cd={"steps": 9},
            fit=fit,
        )
