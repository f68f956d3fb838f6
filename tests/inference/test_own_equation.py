"""A user's estimating equation, from psi alone."""

import warnings

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import cdrate

PAIR = {"family": "fvbm", "p": 2, "theta": [0.5, 1.0, 0.5]}
GAUSSIAN = {"family": "gaussian", "rho": 0.0, "theta": [1.0, -2.0]}


def pseudo_likelihood(theta, states):
    x, y = states.T
    first, second = x - expit(theta[0] + theta[1] * y), y - expit(theta[2] + theta[1] * x)
    return np.column_stack([first, first * y + second * x, second])


def scrambled(theta, states):
    return pseudo_likelihood(theta, states)[:, ::-1] * [-1e6, 1, 1e-5]


def study(model, tables=(), n=(10**4,), seeds=4, **psis):
    estimators = {
        name: each if isinstance(each, str) else {"kind": "equation", "psi": each}
        for name, each in psis.items()
    }
    grid = {"n": list(n), "seeds": seeds}
    return cdrate.Study(
        experiment="estimators", model=model, grid=grid, estimators=estimators, **dict(tables)
    )


@pytest.fixture
def run(tmp_path, client):
    def run(given):
        with warnings.catch_warnings(action="ignore"):
            return cdrate.run(given, tmp_path / "cells.zarr", client, progress=False)

    return run


def test_pseudo_likelihood_as_a_users_psi_has_the_built_in_roots_and_sandwich(run):
    given = study(
        PAIR,
        n=[12, 1000, 10**12],
        seeds=12,
        built_in="pseudo-likelihood",
        own=pseudo_likelihood,
        scrambled=scrambled,
    )
    ds = run(given)
    built_in, *groups = cdrate.theory(given)["groups"]
    assert np.isinf(ds.delta.sel(estimator="built_in")).any()
    for group in groups:
        own = ds.sel(estimator=group["key"]["estimator"])
        np.testing.assert_allclose(own.theta_hat, ds.theta_hat.sel(estimator="built_in"), atol=1e-9)
        np.testing.assert_allclose(
            group["sandwich"]["covariance"], built_in["sandwich"]["covariance"], rtol=1e-6
        )
        assert not group["warnings"]


def test_its_target_under_a_wrong_model():
    def chain(theta, states):
        around = np.pad(states, ((0, 0), (1, 1)))
        around = around[:, :-2] + around[:, 2:]
        residuals = states - np.tanh(theta[0] + theta[1] * around)
        return np.column_stack([residuals.sum(axis=1), (residuals * around).sum(axis=1)])

    data = {"data": {"probabilities": [9, 1, 2, 4, 1, 3, 5, 7]}}
    given = study(
        {"family": "ising", "rows": 1, "cols": 3}, data, built_in="pseudo-likelihood", own=chain
    )
    built_in, own = cdrate.theory(given)["groups"]
    assert own["target_error"] > 0.005
    np.testing.assert_allclose(own["target"], built_in["target"], rtol=1e-7)
    np.testing.assert_allclose(
        own["sandwich"]["covariance"], built_in["sandwich"]["covariance"], rtol=1e-6
    )


def test_hubers_estimator_has_its_known_efficiency(run):
    given = study(
        GAUSSIAN,
        n=[400],
        seeds=300,
        mle="mle",
        huber=lambda theta, states: np.clip(theta - states, -1, 1),
    )
    inside = 2 * stats.norm.cdf(1) - 1
    known = inside**2 / (1 - 2 * stats.norm.pdf(1))
    row = cdrate.table(run(given), "efficiency").set_index("estimator").loc["huber"]
    assert row["predicted"] == pytest.approx(known, rel=0.01)
    assert row["efficiency"] == pytest.approx(known, abs=0.07)


@pytest.mark.parametrize(
    ("model", "psi", "message"),
    [
        (PAIR, lambda theta, states: pseudo_likelihood(theta, states) + 0.01, "not centred"),
        (
            PAIR,
            lambda theta, states: pseudo_likelihood(theta, states)[:, [0, 0, 2]],
            "does not identify",
        ),
        (
            PAIR,
            lambda theta, states: pseudo_likelihood(theta * [1, 0, 1], states),
            "does not change with x1x2",
        ),
        (PAIR, lambda theta, states: pseudo_likelihood(theta, states) + 5, "has no root"),
        (GAUSSIAN, lambda theta, states: np.sign(states - theta), "not smooth"),
        (GAUSSIAN, lambda theta, states: np.clip(states - theta, -1, 2), "not centred"),
    ],
)
def test_a_faulty_psi_is_said_to_be_so_and_gets_no_false_root(run, model, psi, message):
    given = study(model, n=[1001], mine=psi)
    assert any(message in each for each in cdrate.theory(given)["warnings"])
    ds = run(given)
    assert (
        np.isfinite(ds.delta).all() if message == "not centred" else not np.isfinite(ds.delta).any()
    )
    assert message in cdrate.fit_rate(ds)["note"][0]


def test_the_wrong_number_of_equations_is_refused():
    with pytest.raises(cdrate.InputError, match=r"estimators.mine: .*a column for each parameter"):
        cdrate.theory(study(PAIR, mine=lambda theta, states: states))
