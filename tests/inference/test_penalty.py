"""l1 and l2 penalties, against the conditions that a minimum must meet."""

import itertools
import warnings

import numpy as np
import pytest
from scipy.special import logsumexp

import cdrate
from builders import within_errors
from cdrate.inference.lasso import lasso


def loss_of(kind, model, values, sample):
    """Return the estimator's loss as a plain function of theta, written from its definition."""
    phi, shares = model.statistics(sample), sample.counts / sample.n
    sites = sample.states.shape[1]
    if kind == "mle":
        every = model.statistics(list(itertools.product(values, repeat=sites)))
        return lambda theta: logsumexp(every @ theta) - shares @ phi @ theta
    flips = [
        model.statistics(np.where(own, sum(values) - sample.states, sample.states)) - phi
        for own in np.eye(sites)
    ]
    of_gain = (
        (lambda gain: np.logaddexp(0, gain))
        if kind == "pseudo-likelihood"
        else (lambda gain: np.exp(gain / 2))
    )
    return lambda theta: sum(shares @ of_gain(each @ theta) for each in flips)


@pytest.mark.parametrize("kind", ["mle", "pseudo-likelihood", "probability-flow"])
@pytest.mark.parametrize(("family", "p"), [("spins", 4), ("spins", 13), ("fvbm", 4), ("fvbm", 13)])
def test_the_estimate_meets_the_conditions_of_a_minimum(kind, family, p):
    model, rng = cdrate.Model(family, p=p), np.random.default_rng(0)
    is_coupling = np.array([name.count(name[0]) == 2 for name in model.names])
    sample = model.sample(
        rng.normal(0, 0.6, len(is_coupling)) * (rng.random(len(is_coupling)) < 0.3), 400, rng
    )
    l1 = 0.05 if family == "spins" else 0.025
    theta = model.fit(sample, {"kind": kind, "l1": {"times": 20 * l1, "n_power": -0.5}, "l2": 0.02})
    loss = loss_of(kind, model, (-1, 1) if family == "spins" else (0, 1), sample)
    slopes = np.array(
        [(loss(theta + shift) - loss(theta - shift)) / 2e-6 for shift in 1e-6 * np.eye(len(theta))]
    )
    slopes += is_coupling * (0.02 * theta + l1 * np.sign(theta))
    assert 0 < np.sum(theta == 0) < is_coupling.sum()
    assert np.abs(slopes[theta != 0]).max() < 1e-7 and np.abs(slopes[theta == 0]).max() <= l1


def test_a_gaussian_mean_is_shrunk_as_is_known():
    model, data = cdrate.Model("gaussian", rho=0.0), np.array([[1.0, 0.3], [3.0, -0.1]])
    for kind in ("mle", "score-matching"):
        assert model.fit(data, {"kind": kind, "l1": 0.5, "l2": 0.5}).tolist() == [
            pytest.approx(1.0),
            0.0,
        ]


def test_nce_is_penalised_for_each_datum():
    """With much noise its loss is the likelihood's, less a constant."""
    model = cdrate.Model("spins", p=3)
    sample = model.sample([0.1, 0, 0, 0.5, 0, 0], 10**6, 0)
    nce, mle = (
        model.fit(sample, each | {"l1": 0.1})
        for each in ({"kind": "nce", "noise_ratio": 1000}, {"kind": "mle"})
    )
    np.testing.assert_allclose(nce, mle, atol=2e-3)
    assert nce[4] == nce[5] == 0


def test_the_lasso_copes_with_an_ill_conditioned_matrix():
    matrix = np.array([[1, 1 - 1e-9], [1 - 1e-9, 1]])
    assert lasso(matrix, np.array([2, 2.001]), np.ones(2), np.zeros(2)).tolist() == [
        0,
        pytest.approx(1.001),
    ]


def test_theory_covers_a_ridge_and_says_where_it_stops(tmp_path):
    pl = {"kind": "pseudo-likelihood"}
    estimators = {
        "plain": pl,
        "fading": pl | {"l1": {"n_power": -1}},
        "ridge": pl | {"l2": 0.5},
        "sparse": pl | {"l1": {"n_power": -0.5}},
    }
    given = cdrate.Study(
        experiment="estimators", model={"family": "spins", "p": 3, "theta": [0.1, 0, 0, 0.5, 0, 0]},
        grid={"n": 10**6, "seeds": 100}, estimators=estimators,
    )  # fmt: skip
    plain, fading, ridge, sparse = cdrate.theory(given)["groups"]
    assert fading["sandwich"] == plain["sandwich"] and "sandwich" not in sparse
    with warnings.catch_warnings(action="ignore"):
        ds = cdrate.run(given, tmp_path / "cells.zarr", workers=0, progress=False)
    errors = ds.theta_hat.sel(estimator="ridge").squeeze().values - ridge["target"]
    within_errors(1e6 * errors**2, ridge["sandwich"]["variances"])
    assert "outside the theory" in cdrate.fit_rate(ds.sel(estimator=["sparse"]))["note"][0]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"kind": "ratio-matching", "l1": 0.1}, "not convex"),
        ({"kind": "mle", "l2": -1}, "l2: "),
        ({"kind": "cd", "l1": 1}, "unknown key"),
    ],
)
def test_mistakes_are_named(entry, message):
    with pytest.raises(cdrate.InputError, match=message):
        cdrate.Model("spins", p=2).fit([[1, 1]], entry)
