"""Every family under every kernel: stationarity, and each simulation path against the exact law."""

import functools

import numpy as np
import pytest

from builders import gradients_of, settings, within_errors
from cdrate.cd.run.paths import step_costs
from cdrate.families import GaussianMean, Sampler
from cdrate.families.sample import tallied
from cdrate.foundation.streams import stream
from cdrate.inference.drift import TableDrift
from cdrate.kernels import KERNELS
from cdrate.kernels.matrix import MatrixKernel
from members import DISCRETE, MEMBERS, OUTSIDE_KERNELS, kernels_for

WITH_MATRICES = [
    pytest.param(family, kernel, id=f"{family}-{name}")
    for family, (model, _) in DISCRETE.items()
    for name, kernel in kernels_for(model).items()
    if kernel.factors is not None
]


def matrix(model, kernel, theta):
    factors = kernel.factors(model.tables.states, theta)
    return functools.reduce(
        np.matmul, [f if isinstance(f, np.ndarray) else f.toarray() for f in factors]
    )


def assert_exact_step_law(model, kernel, theta, n, paths=None):
    dataset = Sampler.choose(model, -theta).draw(n, stream("data"))
    run, phi, weights = settings(model, kernel, m=3), model.tables.states.phi, dataset.frequencies
    power = np.linalg.matrix_power(matrix(model, kernel, theta), 3)
    ends = power @ phi
    mean = weights @ (phi - ends)
    covariance = ((phi.T * (weights @ power)) @ phi - (ends.T * weights) @ ends) / n
    for path in paths or {*step_costs(run, n), "numpy"}:
        noise = gradients_of(run, dataset, theta, path, 150 if path == "numpy" else 3000) - mean
        within_errors(noise, 0)
        within_errors(noise[:, :, None] * noise[:, None, :] * n, covariance * n)


@pytest.mark.parametrize(("family", "kernel"), WITH_MATRICES)
def test_the_kernel_leaves_the_law_invariant(family, kernel):
    model, theta = DISCRETE[family]
    transition, law = (
        matrix(model, kernel, theta),
        model.tables.states.probabilities(theta),
    )
    assert transition.min() >= 0
    np.testing.assert_allclose(transition.sum(axis=1), 1)
    np.testing.assert_allclose(law @ transition, law, atol=1e-14)
    flows = law[:, None] * transition
    if kernel.scan is not None:
        assert np.allclose(flows, flows.T) != kernel.scan.sweep


@pytest.mark.parametrize(("family", "kernel"), WITH_MATRICES)
@pytest.mark.parametrize("scale", [1, 900])
def test_the_compiled_drift_matches_the_matrix(family, kernel, scale):
    model, theta = DISCRETE[family]
    weights = model.tables.states.probabilities(-theta)
    moved = weights @ np.linalg.matrix_power(matrix(model, kernel, scale * theta), 2)
    drift = TableDrift(model.tables.states, kernel, 2, weights).means(scale * theta[None])[0]
    np.testing.assert_allclose(drift, (weights - moved) @ model.tables.states.phi, atol=1e-11)


@pytest.mark.parametrize(("family", "kernel"), WITH_MATRICES)
def test_every_path_has_the_exact_mean_and_covariance(family, kernel):
    model, theta = DISCRETE[family]
    assert_exact_step_law(model, kernel, theta, n=300)


def test_a_users_kernel_has_the_exact_law():
    model, theta = DISCRETE["custom"]
    kernel = MatrixKernel.checked(
        "lazy", lambda theta, states, law: (np.eye(len(law)) + law) / 2, model
    )
    assert_exact_step_law(model, kernel, theta, n=300, paths=["counts_matrix"])


@pytest.mark.parametrize("name", ["gibbs-random", "gibbs-sweep"])
def test_the_gaussian_is_stationary_and_has_its_closed_form_drift(name):
    model, theta, rng = GaussianMean(rho=0.7), np.array([1.0, -2.0]), stream(name)
    states = model.sample(theta, 50_000, rng)
    KERNELS[name]().transition(model, theta, states, rng)
    within_errors(states, theta)
    within_errors((states - theta)[:, :, None] * (states - theta)[:, None, :], model.covariance)
    dataset = tallied(model, model.sample(-theta, 100, rng))
    shrink = np.eye(2) - np.linalg.matrix_power(KERNELS[name]().contraction(model.linear), 2)
    expected = model.precision @ shrink @ (dataset.states.mean(axis=0) - theta)
    within_errors(gradients_of(settings(model, name, m=2), dataset, theta, "numpy", 500), expected)


@pytest.mark.parametrize(
    ("family", "name"),
    [(family, name) for family, (model, _) in MEMBERS.items() for name in kernels_for(model)],
)
def test_the_plain_transition_moves_data_and_keeps_their_law(family, name):
    model, theta = MEMBERS[family]
    kernel, rng = kernels_for(model)[name], stream(family, name)
    states = Sampler.choose(model, theta).draw(20_000, rng).expanded()
    moved = states.copy()
    for _ in range(3):
        kernel.transition(model, theta, moved, rng)
    assert (moved != states).any()
    change = model.statistics(moved) - model.statistics(states)
    if kernel.keeps_the_law:
        within_errors(change, 0)
    else:  # a normal law keeps its mean, and gains in variance
        with pytest.raises(AssertionError):
            within_errors(np.column_stack([change, moved**2 - states**2]), 0)


@pytest.mark.parametrize("name", [kernel.kind for kernel in OUTSIDE_KERNELS])
def test_a_kernel_with_only_a_transition_runs_and_has_no_mean_step_at_the_truth(name):
    model, theta = DISCRETE["ising"]
    run = settings(model, kernels_for(model)[name], m=2)
    assert list(step_costs(run, 50)) == ["numpy"]
    sampler, rng = Sampler.choose(model, theta), stream(name)
    within_errors(
        [gradients_of(run, sampler.draw(50, rng), theta, "numpy", 1, rng)[0] for _ in range(100)], 0
    )
