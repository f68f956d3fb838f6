"""The RBM as a family: exact values, runs on every path, relabelling, basins and identification."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import cdrate
from builders import REPOSITORY, iterates_of, settings, within_errors
from cdrate.cd.schedules import Power
from cdrate.families import Rbm, Sampler
from cdrate.families.samplers.hidden_first import HiddenFirst
from cdrate.foundation.streams import stream
from cdrate.inference.drift import drift_on
from cdrate.kernels.block_gibbs import TabledBlockGibbs

KNOWN = json.loads((REPOSITORY / "tests/fixtures/latent_values.json").read_text())
THETA = np.array(KNOWN["theta"])
KEYS = {"family": "rbm", "visible": 6, "hidden": 2}
MACHINE = cdrate.Model(**KEYS)
SMALL = {"family": "rbm", "visible": 4, "hidden": 1, "theta": [-1, -1, 1, 1, 0, 2, 2, -2, -2]}
RIVALS = {"mle": "mle", "cd-1": {"kind": "cd"}, "cd-4": {"kind": "cd", "m": 4}}


def rivals(model, estimators=RIVALS, n=10**8, seeds=1, **tables):
    grid = {"n": n, "seeds": seeds}
    return cdrate.Study(
        experiment="estimators", model=model, grid=grid, estimators=estimators, **tables
    )


def cd(model, grid=(), schedule=None, **keys):
    grid = {"n": [10**4, 10**6, 10**8], "m": [1], "seeds": 16} | dict(grid)
    keys = {"steps": 3000, "burn_in_fraction": 0.5} | keys
    return cdrate.Study(
        model=model, grid=grid, schedules={"one": schedule or {"auto": True}}, cd=keys
    )


def flipped(theta, unit, model):
    visible, hidden, weights = (each.copy() for each in model.layers(theta))
    visible += weights[:, unit]
    hidden[unit] *= -1
    weights[:, unit] *= -1
    return np.r_[visible, hidden, weights.ravel()]


def test_theory_gives_the_known_limit_laws():
    fisher = MACHINE.fisher(THETA)
    assert np.linalg.eigvalsh(fisher)[0] == pytest.approx(
        KNOWN["least_fisher_eigenvalue"], rel=1e-4
    )
    for group in cdrate.theory(rivals(KEYS | {"theta": THETA}))["groups"]:
        known, covariance = (
            KNOWN["laws"][group["key"]["estimator"]],
            group["sandwich"]["covariance"],
        )
        assert np.trace(covariance) == pytest.approx(known["trace"], rel=1e-6)
        assert np.trace(fisher @ covariance) / 2 == pytest.approx(known["n_kl"], rel=1e-6)


def test_theory_gives_the_known_bias_under_a_wrong_law():
    v = np.array(list(itertools.product([0, 1], repeat=6))).T
    law = softmax(Rbm(visible=6, hidden=2).energy(THETA, v.T) + v[0] * v[4] - v[1] * v[2] * v[5])
    given = cdrate.Study(
        model=KEYS | {"theta": THETA}, data={"probabilities": law}, grid={"n": 1e6, "m": [1, 2, 4], "seeds": 1},
        schedules={"one": {"eta0": 1.0}}, cd={"steps": 2},
    )  # fmt: skip
    for group in cdrate.theory(given)["groups"]:
        distance = np.linalg.norm(np.array(group["target"]) - KNOWN["wrong_target"])
        assert group["target_error"] == pytest.approx(
            KNOWN["wrong_distances"][str(group["key"]["m"])], abs=1e-5
        )
        assert distance == pytest.approx(group["target_error"], abs=2e-5)
        assert [each["holds"] for each in group["assumptions"]] == [False]


def test_exact_estimates_have_the_predicted_errors(run_here):
    estimators = {
        "mle": "mle",
        "cd-1": {"kind": "cd"},
        "pl": "pseudo-likelihood",
        "flow": "probability-flow",
        "rm": "ratio-matching",
    }
    given = rivals(KEYS | {"theta": THETA}, estimators, seeds=40)
    ds = run_here(given)
    fisher = MACHINE.fisher(THETA)
    for group in cdrate.theory(given)["groups"]:
        estimates = ds.theta_hat.sel(estimator=group["key"]["estimator"]).squeeze().values
        within_errors(
            [1e8 * MACHINE.kl(THETA, each) for each in estimates],
            np.trace(fisher @ group["sandwich"]["covariance"]) / 2,
        )


def test_with_one_hidden_unit_the_mle_is_a_root_of_cd_on_every_dataset():
    model = cdrate.Model("rbm", visible=4, hidden=1)
    family, theta = Rbm(visible=4, hidden=1), np.array(SMALL["theta"], dtype=float)
    for seed, m in itertools.product(range(3), (1, 2, 5)):
        dataset = Sampler.choose(family, theta).draw(2000, stream(seed))
        mle = model.fit(cdrate.Sample(dataset.states, dataset.counts), "mle", start=theta)
        assert np.linalg.norm(mle - theta) > 0.01
        assert (
            np.abs(drift_on(family, TabledBlockGibbs(), m, dataset).means(mle[None])).max() < 1e-12
        )


@pytest.mark.parametrize("path", ["seeds_hidden", "numpy"])
@pytest.mark.parametrize("method", ["cd", "persistent", "minibatch"])
def test_steps_have_the_exact_mean(path, method):
    """Over two steps at one theta, persistent chains have made twice the transitions."""
    family = Rbm(visible=3, hidden=2)
    theta, start = stream("truth").normal(size=(2, family.dimension))
    dataset = Sampler.choose(family, theta).draw(300, stream("data"))
    run = replace(
        settings(family, TabledBlockGibbs(), m=2, steps=2, method=method, batch=50),
        schedule=Power(eta0=1e-6, power=0.0),
    )
    steps = [
        np.diff(iterates_of(run, dataset, start, stream(seed), path), axis=0)[0] / 1e-6
        for seed in range(300)
    ]
    within_errors(
        steps,
        drift_on(family, run.kernel, 4 if method == "persistent" else 2, dataset).means(
            start[None]
        )[0],
    )


@pytest.mark.parametrize(
    ("method", "optimizer", "steps", "schedule"),
    [
        ("cd", "sgd", 30_000, None),
        ("persistent", "momentum", 30_000, None),
        ("exact", "adam", 4000, {"eta0": 5.0, "offset": 50}),
    ],
)
def test_runs_converge_after_relabelling(run_here, tmp_path, method, optimizer, steps, schedule):
    grid = {"seeds": 1 if method == "exact" else 8, "n": [10**8]}
    ds = run_here(cd(SMALL, grid, schedule, steps=steps, method=method, optimizer=optimizer))
    assert np.allclose(ds.theta_limit, ds.theta_mle, atol=1e-7)
    assert cdrate.fit_rate(ds, "delta")["verdict"][0] != "not-converged"
    assert max(ds.distance.isel(t=-1).max(), ds.delta_last.max()) < 0.02
    assert 0 < cdrate.rate_curve(ds, "delta", loss="tv")["value"][0] < 1e-3
    replayed = cdrate.replay(tmp_path / "cells.zarr", {"seed": 0}, trajectory=True)
    assert replayed["trajectory"]["theta[v1h1]"].iloc[-1] == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize("hidden", [1, 3, 10])
def test_relabelling_keeps_the_law_and_finds_the_truth(hidden):
    family, rng = Rbm(visible=5, hidden=hidden), stream(hidden)
    truth, noise = rng.normal(size=(2, family.dimension))
    other = near = truth + 0.01 * noise
    for unit in np.flatnonzero(rng.random(hidden) < 0.7):
        other = flipped(other, unit, family)
    visible, biases, weights = family.layers(other)
    order = rng.permutation(hidden)
    other = np.r_[visible, biases[order], weights[:, order].ravel()]
    model = cdrate.Model("rbm", visible=5, hidden=hidden)
    assert model.kl(near, other) < 1e-12
    np.testing.assert_allclose(model.relabel(other, truth), near, atol=1e-12)


def test_runs_in_another_basin_are_counted_and_not_blamed_on_the_horizon(run_here):
    """One hidden unit can follow either of two pairs of visible ones."""
    v = np.array(list(itertools.product([0, 1], repeat=6)))
    law = 1 + 12 * (np.ptp(v[:, :3], axis=1) == 0)
    law = law * (1 + 8 * (np.ptp(v[:, 3:], axis=1) == 0))
    first, second = (
        [-2, -2, -2, 0, 0, 0, -6, 4, 4, 4, 0, 0, 0],
        [0, 0, 0, -2, -2, -2, -6, 0, 0, 0, 4, 4, 4],
    )
    given = cdrate.Study(
        model={"family": "rbm", "visible": 6, "hidden": 1, "theta": first}, data={"probabilities": law},
        grid={"n": [1e5, 1e6, 1e7], "m": [4], "seeds": 12}, schedules={"one": {"eta0": 1.0, "power": 0.0}},
        cd={"steps": 200, "init": second},
    )  # fmt: skip
    fit = cdrate.fit_rate(run_here(given), "delta").iloc[0]
    assert (
        fit["verdict"] == "inconclusive" and "36 of 36 runs ended in another basin" in fit["note"]
    )


def test_a_truth_that_is_not_identified_is_pointed_to_the_divergence(run_here):
    weights = np.column_stack([[2, 2, -2, -2], [0, 0, 0, 0]]).ravel()
    model = {"family": "rbm", "visible": 4, "hidden": 2, "theta": [-1, -1, 1, 1, 0, 0, *weights]}
    given = cd(model, {"n": [1e3, 1e4, 1e5]}, {"eta0": 500.0, "offset": 500}, limits=False)
    assert "not identified" in cdrate.theory(given)["warnings"][-1]
    ds = run_here(given)
    for _, fit in cdrate.fit_rate(ds, ["delta", "delta_last"]).iterrows():
        assert fit["verdict"] == "inconclusive" and 'loss = "kl"' in fit["note"]
    fit = cdrate.fit_rate(ds, "delta", loss="kl", window="all").iloc[0]
    assert fit["slope"] < -0.4 and "not identified" not in fit["note"]


def test_past_enumeration_data_are_exact_and_runs_use_the_training_library(run_here):
    family = Rbm(visible=6, hidden=2)
    drawn = HiddenFirst.prepare(family, THETA).draw(20_000, stream()).states
    law = family.law(THETA)
    within_errors(family.features(THETA, drawn), law.mean(family.features(THETA, law.states)))
    weights = np.tile([[1.0], [-1.0]], (10, 1))
    theta = np.r_[-weights.sum(axis=1) / 2, -weights.sum(axis=0) / 2, weights.ravel()]
    model = {"family": "rbm", "visible": 20, "hidden": 1, "theta": theta}
    ds = run_here(cd(model, {"n": [2000], "seeds": 2}, {"eta0": 0.5, "power": 0.0}, steps=600))
    assert abs(ds.theta_bar - ds.theta_true).sel(param=["v1h1", "v2h1"]).max() < 0.4


def test_many_hidden_units_are_sampled_by_checked_chains():
    model = cdrate.Model("rbm", visible=20, hidden=24)
    theta = np.r_[np.full(20, 1.0), np.zeros(24 + 480)]
    within_errors(model.sample(theta, 2000, 0).states, 1 / (1 + np.exp(-1)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cd(SMALL, kernel="gibbs-random"), 'use "gibbs-block"'),
        (lambda: rivals(SMALL, {"nce": "nce"}), "needs an exponential family"),
        (lambda: rivals(SMALL, {"mle": {"kind": "mle", "l2": 0.1}}), "no estimator is convex"),
        (lambda: MACHINE.statistics(np.ones((1, 6))), "depend on theta"),
        (lambda: cdrate.estimate(np.eye(6), "rbm"), "cdrate.RBM"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(cdrate.InputError, match=message):
        call()
