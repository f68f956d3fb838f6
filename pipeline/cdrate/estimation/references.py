"""The likelihood and pseudo-likelihood estimates, with the penalty. CD starts at them."""

import itertools
from typing import Any, cast

import numpy as np
from scipy.special import log_softmax, logit

from cdrate.estimation.problem import Problem, occupied
from cdrate.estimation.progress import tracked
from cdrate.estimation.scales import inverse
from cdrate.families.dataset import Dataset
from cdrate.families.estimates import NO_FORMULA, NONEXISTENT, TOO_LARGE, UNDETERMINED, Estimate
from cdrate.foundation.arrays import Floats
from cdrate.inference.choices import Choices
from cdrate.inference.fvbm_curvature import Curvature
from cdrate.inference.site_choices import site_choices
from cdrate.inference.unit_regressions import UnitRegressions, unseen_combination

MOST_UNITS_FOR_THE_PROGRAMME = 12  # the family's own solver then proves existence
MAX_NEWTON_STEPS = 200
LONGEST_STRIDE = 20  # in log-probability
SETTLED_STRIDE = 1e-7
NEWTON_TOLERANCE = 1e-2


def likelihood_estimate(problem: Problem, dataset: Dataset, start: Floats) -> Estimate:
    model = problem.model
    if not problem.penalised:
        return model.maximum_likelihood(dataset, start)
    if _has_constant_unit(problem, dataset):
        return NONEXISTENT
    if model.enumerable:
        choices = Choices.among_states(problem.table, dataset.counts)
        return _maximise(choices, problem.penalty, start)
    plain = model.maximum_likelihood(dataset, start)
    if plain.theta is None:
        return plain
    if model.linear is None:
        return NO_FORMULA
    fisher = model.linear.fisher
    return Estimate(np.linalg.solve(fisher + np.diag(problem.penalty), fisher @ plain.theta))


def pseudo_likelihood_estimate(problem: Problem, dataset: Dataset, start: Floats) -> Estimate:
    model = problem.model
    is_small = model.site_count <= MOST_UNITS_FOR_THE_PROGRAMME
    if model.couplings is not None and (problem.penalised or not is_small):
        return _of_machine(problem, occupied(dataset), start)
    if not problem.penalised:
        return model.maximum_pseudo_likelihood(dataset, start)
    if model.finite is None:
        return NO_FORMULA
    choices = site_choices(cast(Any, model), dataset)
    if choices is None:
        return TOO_LARGE
    # Its counts hold each datum once for each site.
    return _maximise(choices, problem.penalty / model.site_count, start)


def likelihood_variances(problem: Problem, mle: Estimate, n: int) -> Floats:
    """Of the reported parameters: the inverse of the information, the penalty's included."""
    fisher = None if mle.theta is None else problem.model.fisher(mle.theta)
    if fisher is None:
        return np.full(problem.model.dimension, np.nan)
    covariance = inverse(fisher + np.diag(problem.penalty)) / n
    return (problem.report @ (problem.report @ covariance).T).diagonal()


def _has_constant_unit(problem: Problem, dataset: Dataset) -> bool:
    """Biases are not penalised, so such a unit's is infinite."""
    if problem.model.couplings is None:
        return False
    return bool((np.ptp(occupied(dataset).states, axis=0) == 0).any())


def _of_machine(problem: Problem, dataset: Dataset, start: Floats) -> Estimate:
    couplings = problem.model.couplings
    assert couplings is not None
    if _has_constant_unit(problem, dataset):
        return NONEXISTENT
    if not problem.penalised and unseen_combination(dataset.states) is not None:
        return NONEXISTENT
    regressions = UnitRegressions(dataset.states, dataset.frequencies)
    if not start.any():
        start = start.copy()
        start[~couplings.is_coupling] = logit(dataset.frequencies @ regressions.x)
    newton_steps = iter(tracked(itertools.count(), "pseudo-likelihood", problem.progress))

    def newton_step(variances: Floats, gradient: Floats) -> Floats:
        next(newton_steps)
        curvature = Curvature(regressions, variances, problem.penalty.max())
        return curvature.solve(gradient, NEWTON_TOLERANCE)

    with np.errstate(all="ignore"):
        return regressions.maximise(start, problem.penalty, newton_step)


def _maximise(choices: Choices, penalty: Floats, start: Floats) -> Estimate:
    """Newton's method on the mean log-chance of the choices, less sum(penalty theta^2) / 2."""
    phi = choices.phi - choices.phi[:, :1]
    observed = choices.counts / choices.counts.sum()
    seen = observed > 0

    def evaluate(point: Floats) -> tuple[float, Floats]:
        log_law = log_softmax(phi @ point + choices.log_carrier, axis=1)
        return observed[seen] @ log_law[seen] - penalty @ point**2 / 2, np.exp(log_law)

    theta = np.array(start, dtype=float)
    value, law = evaluate(theta)
    for _ in range(MAX_NEWTON_STEPS):
        centred = (phi - law[:, None, :] @ phi).reshape(-1, len(theta))
        expected = (law * observed.sum(axis=1, keepdims=True)).ravel()
        gradient = (observed.ravel() - expected) @ centred - penalty * theta
        step = inverse(centred.T @ (centred * expected[:, None]) + np.diag(penalty)) @ gradient
        stride = np.abs(centred @ step).max()
        if stride < SETTLED_STRIDE:
            return Estimate(theta + step)
        if not np.isfinite(stride):
            break
        step *= min(1.0, LONGEST_STRIDE / stride)
        floor = value - 1e-13 * max(1.0, abs(value))
        value, law = evaluate(theta + step)
        while value < floor:
            step /= 2
            value, law = evaluate(theta + step)
        theta += step
    return UNDETERMINED
