"""Continuous families, their kernels, and settings that follow n or the model's size."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

import cdrate
from builders import run, study, within_errors
from cdrate.families import Polynomial
from cdrate.families.sample import tallied
from cdrate.foundation.streams import stream
from cdrate.inference.likelihood import maximum_likelihood
from members import GAMMA

AUTO = {"auto": {"auto": True}}


def test_a_polynomials_quadrature_sampler_and_mle():
    model, theta = Polynomial(degree=4, low=-3, high=3), np.array([0.5, 3.0, 0.0, -1.0])
    moments = [
        integrate.quad(lambda x, k=k: x**k * np.exp(theta @ x ** np.arange(1, 5)), -3, 3)[0]
        for k in range(5)
    ]
    law = model.law(theta)
    np.testing.assert_allclose(
        law.mean(model.statistics(law.states)), np.divide(moments[1:], moments[0])
    )
    within_errors(
        model.statistics(model.sample(theta, 200_000, stream())), np.divide(moments[1:], moments[0])
    )
    np.testing.assert_allclose(maximum_likelihood(model, law, 0 * theta).theta, theta, atol=1e-8)
    assert (
        maximum_likelihood(model, tallied(model, np.array([[0.0], [1.0], [1.0]])), theta).reason
        == "does_not_exist"
    )


def test_a_users_continuous_family_runs_and_is_checked(store, client):
    cd = {"steps": 500, "burn_in": 200, "kernel": {"kind": "mala", "step": 0.5}}
    changes = {
        "model": {"family": GAMMA, "theta": [3.0, 1.5]},
        "grid": {"n": [1500], "m": 2, "seeds": 1},
    }
    ds = run(store, client, **changes, schedules=AUTO, cd=cd)
    shape, _, scale = stats.gamma.fit(
        cdrate.dataset(study(**changes, cd=cd), n=1500, seed=0).states, floc=0
    )
    np.testing.assert_allclose(ds.theta_bar.squeeze(), [shape - 1, 1 / scale], rtol=0.05)
    for mistake, message in (
        (
            {"gradient": lambda x: np.stack([1 / x, np.ones(x.shape)], axis=1)},
            "not the derivative of phi2",
        ),
        ({"sample": lambda theta, n, rng: rng.gamma(theta[0] + 1, theta[1], n)}, "do not follow"),
        (
            {"sample": lambda theta, n, rng: np.random.default_rng().gamma(4, 1 / 1.5, n)},
            "only from its rng",
        ),
        ({"bounds": (-np.inf, np.inf)}, "check the bounds"),
    ):
        with pytest.raises(cdrate.InputError, match=message):
            study(model={"family": replace(GAMMA, **mistake), "theta": [3.0, 1.5]}, cd=cd)
