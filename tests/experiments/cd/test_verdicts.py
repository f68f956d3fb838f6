"""Studies one step off the shipped ones: the right limit, the right verdict and the right cause."""

import json

import numpy as np
import pytest
import xarray as xr

import cdrate
from builders import run, study, within_errors
from cdrate.api.outputs import view_of
from cdrate.inference.reasons import REASONS

SIZES = [100, 10_000, 1_000_000]
TUNED = {"steps": 2000, "burn_in": 1000}


def verdicts(ds, of="delta", **options):
    return cdrate.fit_rate(ds, of, **options)[["verdict", "cause"]].to_numpy().tolist()


def stored_theory(ds):
    return json.loads(ds.attrs["theory"])


def test_projected_runs_reach_the_projected_flows_limit(store, client):
    grid = {"n": [20, 300, 10_000], "m": [1, 2], "seeds": 8, "method": ["cd", "exact"]}
    ds = run(store, client, grid=grid, cd=TUNED | {"boundary": "project", "radius": 1.05})
    assert "not-converged" not in set(cdrate.fit_rate(ds, "delta")["verdict"])
    on_edge = ds.limit_status == list(REASONS).index("on_boundary")
    assert on_edge.sum() > 30 and np.isinf(ds.delta_mle).any() and np.isfinite(ds.delta_limit).all()
    norms = np.sqrt((ds.theta_limit**2 * [1, 0.5, 1]).sum("param")).values[on_edge.values]
    np.testing.assert_allclose(norms, 1.05)
    noiseless = ds.sel({"method": "exact"})
    np.testing.assert_allclose(noiseless.theta_last, noiseless.theta_limit, atol=1e-4)


@pytest.mark.parametrize("loss", [None, "squared"])
def test_errors_that_a_boundary_caps_are_no_evidence_of_a_slower_rate(store, client, loss):
    grid = {"n": [10, 30, 100], "m": 1, "seeds": 60}
    model = {"family": "fvbm", "p": 2, "theta": [0.0, 0.0, 0.0]}
    ds = run(
        store, client, model=model, grid=grid, cd=TUNED | {"boundary": "project", "radius": 0.1}
    )
    fit = cdrate.fit_rate(ds, "delta_limit", loss=loss).iloc[0]
    assert fit["slope_low"] > fit["bound"]
    assert fit["verdict"] == "inconclusive" and "too small to show the rate" in fit["note"]
    assert cdrate.fit_rate(ds, "delta_limit", bound=-0.4)["verdict"][0] == "slower-than-bound"


def test_without_limits_the_stored_theory_judges(store, client):
    grid = {"n": SIZES, "m": 2, "seeds": 40, "init": ["truth", "mle"]}
    ds = run(
        store,
        client,
        grid=grid,
        schedules={"paper": {"eta0": 1.0}},
        cd={"steps": 1000, "limits": False},
    )
    # On this model the MLE is CD's limit, so a run that starts there has nothing left to do.
    assert verdicts(ds) == [["not-converged", "horizon"], ["faster-than-bound", ""]]
    assert verdicts(ds[["delta"]])[0] == ["not-converged", "horizon"]


def test_past_enumeration_a_stuck_run_is_not_converged(store, client):
    model = {"family": "ising", "rows": 3, "cols": 6, "theta": [0.1, 0.2]}
    schedules = {
        "crawl": {"eta0": 0.002},
        "dead": {"eta0": 0.1, "power": 4},
        "auto": {"auto": True},
    }
    grid = {"n": [30, 300, 3000], "m": 1, "seeds": 8, "init": ["zeros", "truth"]}
    cd = {"steps": 300, "burn_in": 100, "kernel": "gibbs-sweep", "limits": False}
    ds = run(store, client, model=model, grid=grid, schedules=schedules, cd=cd)
    stuck = [verdict == "not-converged" for verdict, _ in verdicts(ds)]
    assert stuck == [True, True, False] * 2
    blind = ds.assign_attrs(theory="{}")
    assert verdicts(blind.sel(init="zeros", schedule="dead"))[0][0] == "not-converged"
    assert verdicts(blind.sel(init="truth", schedule="dead"))[0][0] == "inconclusive"


def test_a_mini_batchs_noise_is_predicted_and_named(store, client):
    with pytest.warns(cdrate.CdrateWarning) as caught:
        ds = run(
            store,
            client,
            grid={"n": SIZES, "m": 1, "seeds": 60},
            cd=TUNED | {"method": "minibatch", "batch": 4},
        )
    assert any("noise of batches of 4" in str(each.message) for each in caught)
    assert verdicts(ds) == [["not-converged", "noise"]]
    largest, expected = ds.sel(n=SIZES[-1]), stored_theory(ds)["groups"][0]["by_n"][-1]
    within_errors(
        ((largest.theta_bar - largest.theta_limit) ** 2).sum("param").values.ravel(),
        expected["noise"] ** 2,
        3,
    )
    assert float(largest.delta.median()) == pytest.approx(expected["floor"], rel=0.25)


@pytest.mark.parametrize(
    ("changes", "cause", "advice"),
    [
        (
            {"schedules": {"flat": {"eta0": 12.0, "power": 0}}},
            "unstable step",
            "largest stable one is 7.2",
        ),
        ({"schedules": {"wild": {"eta0": 3000.0, "power": 2}}}, "unstable step", "first steps"),
        ({"cd__boundary": "freeze", "cd__radius": 1.5}, "freezes", "raise the radius"),
        ({"schedules": {"slow": {"eta0": 1.0}}}, "horizon", "needs a burn-in of 10^"),
    ],
)
def test_the_warning_and_the_verdict_name_the_real_cause(store, client, changes, cause, advice):
    ds = run(store, client, grid={"n": SIZES, "m": 2, "seeds": 6}, cd=dict(TUNED), **changes)
    fit = cdrate.fit_rate(ds, "delta").iloc[0]
    (warning,) = [text for text in stored_theory(ds)["warnings"] if "will not converge" in text]
    assert (fit["verdict"], fit["cause"]) == ("not-converged", cause)
    assert advice in fit["note"] and advice in warning
    assert ("burn-in of" in warning) == (cause == "horizon")


def test_theory_gives_the_chance_that_no_estimate_exists(store, client):
    model = {"family": "ising", "rows": 2, "cols": 3, "theta": [0.0, 1.3]}
    ds = run(
        store,
        client,
        model=model,
        grid={"n": [10, 60, 10**5], "m": 1, "seeds": 100},
        cd={"steps": 2},
    )
    theory = stored_theory(ds)
    by_n = theory["groups"][0]["by_n"]
    observed = np.isinf(ds.delta_limit).mean("seed").values.ravel()
    np.testing.assert_allclose([entry["no_estimate"] for entry in by_n], observed, atol=0.17)
    assert observed[0] > 0.5 and by_n[0]["median"] is None and by_n[-1]["median"] > 0
    assert any("no estimate exists" in text for text in theory["warnings"])


def test_a_drift_that_is_flat_is_said_not_to_identify_theta(store, client):
    model = {"family": "ising", "rows": 1, "cols": 2, "theta": [0.0, 0.0]}
    ds = run(
        store, client, model=model, grid={"n": SIZES, "m": 2, "seeds": 8}, cd__kernel="metropolis"
    )
    group = stored_theory(ds)["groups"][0]
    assert not group["sandwich"]["identified"] and group["notes"] == []
    assert (
        "CD cannot identify theta here" in group["warnings"][0]
        and "coupling" in group["warnings"][0]
    )
    fits = cdrate.fit_rate(ds)
    assert set(fits["verdict"]) <= {"inconclusive", "not-converged"}
    assert fits["note"].str.contains("cannot identify").all()


def test_a_truth_outside_the_boundary_is_no_counterexample(store, client):
    ds = run(
        store,
        client,
        grid={"n": SIZES, "m": 2, "seeds": 6},
        cd=TUNED | {"boundary": "project", "radius": 0.5},
    )
    fit = cdrate.fit_rate(ds, "delta").iloc[0]
    assert fit["verdict"] == "inconclusive" and "outside the boundary" in fit["note"]


def test_one_pass_has_its_limit_law(store, client):
    changes = {
        "model": {"family": "ising", "rows": 2, "cols": 2, "theta": [0.1, 0.5]},
        "grid": {"n": [1000, 3000, 10_000], "m": 1, "seeds": 150},
        "schedules": {"auto": {"auto": True}, "slow": {"eta0": 0.1}},
        "cd": {
            "method": "online",
            "batch": 10,
            "averaging": "uniform",
            "burn_in_fraction": 0.1,
            "limits": False,
        },
    }
    ds = run(store, client, **changes)
    law = stored_theory(ds)["groups"][0]["sandwich"]
    full_batch = cdrate.theory(study(**changes | {"cd": {"steps": 10}}))["groups"][0]["sandwich"]
    assert law["sqrt_n_delta"]["median"] == pytest.approx(1.88, abs=0.01)
    assert law["sqrt_n_delta"]["median"] / full_batch["sqrt_n_delta"]["median"] == pytest.approx(
        3.6, abs=0.05
    )
    assert verdicts(ds) == [["faster-than-bound", ""], ["not-converged", "horizon"]]
    for of in ("delta", "delta_last"):
        last = cdrate.rate_curve(
            ds.sel(schedule="auto"), of, statistic="rms", loss="euclidean"
        ).iloc[-1]
        assert abs(last["value"] - last["predicted"]) < 3 * last["se"]
    assert np.isnan(cdrate.fit_rate(ds, "delta")["predicted_constant"]).all()


def test_any_variable_carries_its_runs_verdict(rate_store):
    ds = cdrate.open(rate_store).sel(m=2)
    misses = abs(ds.theta_bar - ds.theta_true)
    ds = ds.assign(mine=misses.max("param", skipna=False), each=misses)
    stuck_then_fast = ["not-converged", "faster-than-bound"]
    assert list(cdrate.fit_rate(ds, "mine")["verdict"]) == stuck_then_fast
    assert list(cdrate.fit_rate(ds, "each")["verdict"]) == list(np.repeat(stuck_then_fast, 3))
    assert list(cdrate.fit_rate(ds, "delta_last")["verdict"]) == stuck_then_fast
    assert set(cdrate.fit_rate(ds, "delta_mle", loss="sup")["verdict"]) == {"faster-than-bound"}
    assert list(cdrate.fit_rate(ds.mine, bound="-1/3")["verdict"]) == ["inconclusive"] * 2


def test_along_another_axis_there_is_no_bound(store, client):
    ds = run(store, client, grid={"n": [10_000], "m": [1, 2, 4, 8], "seeds": 8}, cd=dict(TUNED))
    fit = cdrate.fit_rate(ds, "delta", along="m").iloc[0]
    assert (
        fit["verdict"] == "slope-only" and np.isnan([fit["bound"], fit["predicted_constant"]]).all()
    )
    assert verdicts(ds, along="m", bound=-1)[0][0] == "slower-than-bound"


def test_repeated_seeds_are_refused_even_under_new_labels(rate_store):
    pooled = xr.concat([cdrate.open(rate_store)] * 3, "seed", data_vars="minimal")
    with pytest.raises(cdrate.InputError, match="'seed' has duplicates"):
        cdrate.fit_rate(pooled)
    with pytest.raises(cdrate.InputError, match="120 seeds are copies of 40"):
        cdrate.fit_rate(pooled.assign_coords(seed=range(120)))


@pytest.mark.parametrize("init", ["truth", "mle"])
def test_a_pass_that_never_forgets_a_flattering_start_has_no_rate(store, client, init):
    ds = run(
        store,
        client,
        grid={"n": [10**2, 10**3, 10**4], "m": 2, "seeds": 12},
        schedules={"stuck": {"eta0": 1.0}},
        cd={"method": "online", "batch": 10, "init": init},
    )
    assert verdicts(ds) == [["not-converged", "horizon"]]


@pytest.mark.parametrize(
    ("changes", "of", "is_covered"),
    [
        ({}, "delta_limit", True),
        ({}, "delta_mle", False),
        ({"cd__optimizer": "momentum"}, "delta_limit", False),
        ({"cd__optimizer": "adam"}, "delta_limit", False),
        ({"cd__method": "persistent"}, "delta_limit", False),
        (
            {
                "model": {"family": "gaussian", "rho": 0.5, "theta": [1.0, 0.5]},
                "cd__kernel": {"kind": "langevin", "step": 1e-4},
            },
            "delta_limit",
            False,
        ),
        (
            {"model": {"family": "fvbm", "p": 2}, "data": {"probabilities": [1, 2, 3, 4]}},
            "delta_limit",
            False,
        ),
    ],
)
def test_the_bound_is_said_to_hold_only_for_the_theorems_algorithm(
    tmp_path, changes, of, is_covered
):
    short = study(
        grid__n=[300, 3000, 30_000], grid__seeds=200, cd__steps=2, cd__burn_in=1, **changes
    )
    ds = cdrate.run(short, tmp_path / "short.zarr", workers=0, progress=False)
    finding = " ".join(view_of(ds, of, window="all").headline())
    assert "faster than n^(-1/3)" in finding
    assert ("holds and is not tight" in finding) == is_covered
