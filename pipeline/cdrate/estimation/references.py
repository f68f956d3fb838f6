"""The pseudo-likelihood estimate and the likelihood's errors, which stand beside CD's."""

import itertools

import numpy as np
from scipy.special import logit

from cdrate.estimation.problem import Problem
from cdrate.estimation.progress import tracked
from cdrate.families.dataset import Dataset
from cdrate.families.estimates import Estimate
from cdrate.foundation.arrays import Floats
from cdrate.inference.fvbm_curvature import Curvature
from cdrate.inference.likelihood import maximum_pseudo_likelihood
from cdrate.inference.penalty import Penalty
from cdrate.inference.sandwich import scaled_inverse
from cdrate.inference.unit_regressions import (
    UnitRegressions,
    needs_unit_regressions,
)

NEWTON_TOLERANCE = 1e-2


def pseudo_likelihood_estimate(problem: Problem, dataset: Dataset, start: Floats) -> Estimate:
    """Maximise the pseudo-likelihood, with a preconditioner and a progress bar for a wide machine."""
    model = problem.model
    penalty = Penalty(problem.penalty)
    if model.couplings is None or not needs_unit_regressions(model):
        return maximum_pseudo_likelihood(model, dataset, start, penalty)
    regressions = UnitRegressions.of(dataset)
    if not start.any():
        start = start.copy()
        start[~model.couplings.is_coupling] = logit(regressions.weights[:, 0] @ regressions.x)
    newton_steps = iter(tracked(itertools.count(), "pseudo-likelihood", problem.progress))

    def newton_step(variances: Floats, gradient: Floats) -> Floats:
        next(newton_steps)
        curvature = Curvature(regressions, variances, problem.penalty.max())
        return curvature.solve(gradient, NEWTON_TOLERANCE)

    with np.errstate(all="ignore"):
        return regressions.fit(start, penalty, newton_step)


def likelihood_variances(problem: Problem, mle: Estimate, n: int) -> Floats:
    """Of the reported parameters: the inverse of the information, the penalty's included."""
    fisher = None if mle.theta is None else problem.model.exact.fisher(mle.theta)
    if fisher is None:
        return np.full(problem.model.dimension, np.nan)
    covariance = scaled_inverse(fisher + np.diag(problem.penalty)) / n
    return (problem.report @ (problem.report @ covariance).T).diagonal()
