"""Exact estimates and limits, and what happens where there are none."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from builders import EXACT, settings
from cdrate.cd.schedules import Power
from cdrate.cd.theory.limits import run_limit
from cdrate.families import Dataset, Fvbm, Ising, Sampler
from cdrate.families.sample import tallied
from cdrate.foundation.streams import stream
from cdrate.inference.drift import TableDrift
from cdrate.inference.likelihood import maximum_likelihood, maximum_pseudo_likelihood
from cdrate.inference.roots import follow_flow
from cdrate.kernels import KERNELS
from members import SITE_KERNELS

FOUR = EXACT["fvbm4_one_dataset"]


def estimates(model, dataset, **options):
    zeros = np.zeros(model.dimension)
    mle, mple = (
        maximum_likelihood(model, dataset, zeros),
        maximum_pseudo_likelihood(model, dataset, zeros),
    )
    return mle, mple, run_limit(settings(model, **options), dataset, zeros, mle, mple)


def counted(model, counts):
    return Dataset(model.tables.states.states, np.array(counts))


def logistic_regression(model, states):
    design, response = [], []
    for site in range(model.site_count):
        on, off = states.copy(), states.copy()
        on[:, site], off[:, site] = 1, 0
        design.append(model.statistics(on) - model.statistics(off))
        response.append(states[:, site])
    fitted = LogisticRegression(C=1e15, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    return fitted.fit(np.vstack(design), np.concatenate(response)).coef_[0]


@pytest.mark.parametrize("kernel", SITE_KERNELS)
@pytest.mark.parametrize("m", [1, 2, 4])
def test_reference_limits(kernel, m):
    model = Fvbm(p=4)
    mle, _, limit = estimates(model, counted(model, FOUR["counts"]), kernel=kernel, m=m)
    np.testing.assert_allclose(mle.theta, FOUR["mle"], atol=1e-7)
    np.testing.assert_allclose(
        limit.theta, FOUR["limit_by_kernel_and_m"][kernel][str(m)], atol=1e-7
    )


def test_the_root_of_cd1_is_scikit_learns_pseudo_likelihood_fit():
    model = Fvbm(p=4)
    dataset = counted(model, FOUR["counts"])
    root = follow_flow(
        TableDrift(model.tables.states, KERNELS["gibbs-random"](), 1, dataset.frequencies).means,
        np.zeros(10),
        1,
        350,
    )
    np.testing.assert_allclose(
        root.theta, logistic_regression(model, dataset.expanded()), atol=1e-7
    )


@pytest.mark.parametrize("model", [Fvbm(p=18), Ising(rows=5, cols=5)])
def test_past_enumeration_only_cd1_has_a_limit(model):
    dataset = Sampler.choose(model, stream().normal(0, 0.15, model.dimension)).draw(600, stream())
    mle, _, limit = estimates(model, dataset)
    np.testing.assert_allclose(limit.theta, logistic_regression(model, dataset.states), atol=1e-6)
    assert mle.reason == estimates(model, dataset, m=2)[2].reason == "too_many_states"
    assert np.isnan(mle.error(0))


def test_the_limit_on_65536_states_is_a_root_and_tends_to_the_mle():
    model = Ising(rows=4, cols=4)
    dataset = Sampler.choose(model, np.array([0.1, 0.25])).draw(300, stream())
    mle, _, near = estimates(model, dataset, kernel="gibbs-sweep", m=25)
    far = estimates(model, dataset, m=2)[2]
    mass = dataset.frequencies
    for factor in 2 * KERNELS["gibbs-random"]().factors(model.tables.states, far.theta):
        mass = mass @ factor
    np.testing.assert_allclose((dataset.frequencies - mass) @ model.tables.states.phi, 0, atol=1e-8)
    assert near.error(mle.theta) < 1e-4 < far.error(mle.theta)


@pytest.mark.parametrize("m", [1, 2])
def test_an_empty_state_of_a_saturated_model_sends_everything_to_infinity(m):
    model = Fvbm(p=2)
    assert [found.error(0) for found in estimates(model, counted(model, [0, 3, 2, 5]), m=m)] == [
        np.inf
    ] * 3


def test_empty_states_need_not_prevent_an_mle():
    model = Fvbm(p=3)
    mle, mple, _ = estimates(model, counted(model, [5, 0, 0, 5, 0, 5, 5, 0]))
    np.testing.assert_allclose([mle.theta, mple.theta], 0, atol=1e-9)


def test_the_mle_can_exist_where_cd1_has_no_root():
    model = Ising(rows=1, cols=4)
    dataset = tallied(model, np.array([[0, 0, 1, 1], [1, 1, 1, 1], [0, 0, 0, 0]], dtype=np.uint8))
    mle, mple, limit = estimates(model, dataset)
    assert (mle.reason, mple.reason, limit.reason) == ("found", "does_not_exist", "does_not_exist")
    assert estimates(model, dataset, m=30)[2].reason == "found"


def test_infinity_needs_evidence_of_escape():
    def reason(drift):
        return follow_flow(drift, np.array([0.1, 0.0]), 1.0, 100).estimate.reason

    assert (
        reason(lambda thetas: np.column_stack([np.exp(-thetas[:, 0]), -thetas[:, 1]]))
        == "does_not_exist"
    )
    assert reason(lambda thetas: 0 * thetas) == "undetermined"
    # The root at zero is unstable; the flow must pass it by for the one at 1.
    np.testing.assert_allclose(
        follow_flow(lambda x: x - x**3, np.array([1e-3]), 1.0, 100).estimate.theta, [1]
    )


def test_caveats():
    model = Fvbm(p=2)
    dataset = counted(model, [9, 14, 14, 63])
    assert estimates(model, dataset, rule="freeze", radius=0.2)[2].reason == "outside_boundary"
    assert (
        estimates(model, dataset, schedule=Power(eta0=0.1, power=0))[2].reason == "reference_only"
    )
    assert estimates(model, dataset, method="online")[2] == (None, "method_has_none")
