"""A user's kernel as a function that moves states, and the test of its invariance."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import cdrate
from builders import study
from cdrate.families import Fvbm, GaussianMean, Ising, Sampler
from cdrate.kernels import invariance
from cdrate.kernels.reading import parse_kernel

RING = {"family": "ising", "rows": 1, "cols": 20, "periodic": True, "theta": [0.1, 0.4]}


def checkerboard(theta, states, rng, heat=1.0):
    """Gibbs sampling on a ring, the even sites and then the odd ones. It is not reversible."""
    for half in (slice(0, None, 2), slice(1, None, 2)):
        around = np.roll(states, 1, axis=1) + np.roll(states, -1, axis=1)
        up = rng.random(states.shape) < expit(2 * (theta[0] + theta[1] * around / heat))
        states[:, half] = np.where(up, 1, -1)[:, half]
    return states


def all_at_once(theta, states, rng):
    around = np.roll(states, 1, axis=1) + np.roll(states, -1, axis=1)
    return np.where(rng.random(states.shape) < expit(2 * (theta[0] + theta[1] * around)), 1, -1)


def autoregression(theta, states, rng, spread=0.8):
    noise = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], len(states))
    return theta + 0.6 * (states - theta) + spread * noise


def check(transition, model, theta, **options):
    kernel = parse_kernel(cdrate.Kernel(transition, **options), model, Path())
    invariance.check_invariance(kernel, Sampler.choose(model, np.array(theta)))


@pytest.fixture(autouse=True)
def _whatever_the_machines_speed(monkeypatch, tmp_path):
    monkeypatch.setattr(invariance, "PATIENCE_SECONDS", np.inf)
    monkeypatch.setattr(invariance, "MOST_BLOCKS", 8)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "transition",
    [
        partial(checkerboard, heat=1.15),
        all_at_once,
        lambda theta, states, rng: checkerboard([0.1, 0.4], states, rng),
    ],
)
def test_a_planted_bias_is_caught(transition):
    with pytest.raises(cdrate.InputError, match="does not leave the model's law invariant"):
        check(transition, Ising(rows=1, cols=20, periodic=True), [0.1, 0.4])


def test_a_continuous_kernel_is_checked_too():
    check(autoregression, GaussianMean(rho=0.5), [1.0, -1.0])
    with pytest.raises(cdrate.InputError, match="invariant=False"):
        check(partial(autoregression, spread=0.88), GaussianMean(rho=0.5), [1.0, -1.0])


@pytest.mark.parametrize(
    ("transition", "message"),
    [
        (lambda theta, states, rng: None, "None is not an array"),
        (lambda theta, states, rng: 2 * states - 1, "holds -1, which is not one of"),
        (lambda theta, states, rng: states[:, :1], "one row for each datum, of 2 site values"),
        (lambda theta, states, rng: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_mistakes_are_named(transition, message):
    with pytest.raises(cdrate.InputError, match=message):
        check(transition, Fvbm(p=2), [0.5, 1.0, 0.5], invariant=False)


def test_a_kernel_that_stands_still_or_is_not_wrapped_is_told_so():
    with pytest.warns(cdrate.CdrateWarning, match="moved none"):
        check(lambda theta, states, rng: states, Fvbm(p=2), [0.5, 1.0, 0.5])
    with pytest.raises(cdrate.InputError, match=r"pass it as cdrate.Kernel\(transition\)"):
        cdrate.theory(study(model=RING, cd__kernel=checkerboard))


def test_it_runs_beside_a_built_in_kernel_on_workers(client):
    kernels = {
        "sweep": "gibbs-sweep",
        "mine": cdrate.Kernel(checkerboard),
        "hot": cdrate.Kernel(partial(checkerboard, heat=1.5), invariant=False),
    }
    given = study(
        model=RING, kernels=kernels, grid={"n": [1000], "m": [1], "seeds": 3},
        schedules={"auto": {"auto": True}}, cd={"steps": 100, "burn_in": 50},
    )  # fmt: skip
    with warnings.catch_warnings(action="ignore"):
        ds = cdrate.run(given, "ring.zarr", client, progress=False)
    coupling = ds.theta_bar.sel(param="coupling")
    assert abs(coupling.sel(kernel="mine") - coupling.sel(kernel="sweep")).max() < 0.01
    assert abs(coupling.sel(kernel="hot") - 0.6).max() < 0.05
    audits = [
        {each["assumption"] for each in group["assumptions"]}
        for group in cdrate.theory(given)["groups"]
    ]
    assert ["invariance" in each for each in audits] == [False, False, True]
    assert "delta_target" in ds
