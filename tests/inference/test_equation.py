"""From psi alone: a root and a sandwich. And one penalty in the maximiser and the root finder."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from cdrate.families import Dataset, Fvbm, Sampler
from cdrate.families.state_tables import all_states
from cdrate.foundation.streams import stream
from cdrate.inference.drift import drift_on, units_of
from cdrate.inference.equation import PlainEquation
from cdrate.inference.estimators.contract import Estimator
from cdrate.inference.estimators.site_losses import PseudoLikelihood
from cdrate.inference.likelihood import maximum_likelihood, maximum_pseudo_likelihood
from cdrate.inference.penalty import Penalty
from cdrate.inference.roots import find_root
from members import DISCRETE


class ScoresOfSites(Estimator):
    """The pseudo-likelihood, written as its psi."""

    kind = "scores"

    def psi(self, model, theta, states):
        total = 0
        for site in range(model.site_count):
            phi, log_carrier = model.finite.alternatives(states, np.full(len(states), site))
            mean = np.einsum("sl,slp->sp", softmax(phi @ theta + log_carrier, axis=1), phi)
            total += phi[np.arange(len(states)), states[:, site]] - mean
        return total


@pytest.mark.parametrize("family", DISCRETE)
def test_psi_alone_gives_the_built_in_estimators_root_and_limit_law(family):
    model, theta = DISCRETE[family]
    sampler = Sampler.choose(model, theta)
    dataset = sampler.draw(5000, stream(family))
    both = ScoresOfSites(), PseudoLikelihood()
    np.testing.assert_allclose(*(each.fit(model, dataset).theta for each in both), atol=1e-8)
    own, built_in = (each.asymptotics(sampler, sampler.law, 5000) for each in both)
    np.testing.assert_allclose(own.target, theta, atol=1e-8)
    np.testing.assert_allclose(own.covariance, built_in.covariance, rtol=1e-6, atol=1e-7)
    rows = (each.equation(model, dataset).psi(theta) for each in both)
    np.testing.assert_allclose(*rows, atol=1e-12)


def test_features_may_depend_on_theta():
    """Two units joined by a hidden one: -F(v) = log(1 + exp(theta (v1 + v2 - 1)))."""
    excess = np.array([-1.0, 0, 0, 1])

    def law(theta):
        return softmax(np.logaddexp(0, theta * excess))

    def psi(theta, states):
        features = excess * expit(theta * excess)
        return (features - law(theta) @ features)[states @ [2, 1], None]

    truth = np.array([1.5])
    equation = PlainEquation(psi, Dataset(all_states(np.array([2, 2])), law(truth)))
    root = find_root(equation.means, np.array([0.5]), np.ones(1), 10**6).estimate
    assert root.theta == pytest.approx(truth)
    score = (np.log(law(truth + 1e-6)) - np.log(law(truth - 1e-6))) / 2e-6
    assert equation.sandwich(truth).covariance.item() == pytest.approx(1 / (law(truth) @ score**2))


@pytest.mark.parametrize("family", DISCRETE)
def test_the_penalised_maximum_is_the_penalised_root(family):
    model, theta = DISCRETE[family]
    dataset = Sampler.choose(model, theta).draw(2, stream(family))
    table, penalty = model.tables.states, Penalty(np.linspace(0.1, 0.5, len(theta)))

    def loss(at):
        mean = dataset.frequencies @ table.phi
        return logsumexp(table.energy(at)) - mean @ at + penalty.l2 @ at**2 / 2

    found = maximum_likelihood(model, dataset, 0 * theta, penalty).theta
    np.testing.assert_allclose(found, minimize(loss, 0 * theta, tol=1e-10).x, atol=1e-5)
    drift = drift_on(model, None, 0, dataset).means
    root = find_root(drift, 0 * theta, units_of(model), 2, penalty=penalty).estimate
    np.testing.assert_allclose(root.theta, found, atol=1e-8)


def test_a_parameter_that_the_penalty_spares_can_still_be_infinite():
    model = Fvbm(p=2)
    penalty = Penalty(0.5 * model.couplings.is_coupling)
    never_on = Dataset(model.tables.states.states, np.array([3, 4, 0, 0]))
    never_together = Dataset(model.tables.states.states, np.array([3, 4, 2, 0]))
    for fit in (maximum_likelihood, maximum_pseudo_likelihood):
        assert fit(model, never_on, np.zeros(3), penalty).reason == "does_not_exist"
        assert fit(model, never_together, np.zeros(3)).reason == "does_not_exist"
        assert fit(model, never_together, np.zeros(3), penalty).reason == "found"
