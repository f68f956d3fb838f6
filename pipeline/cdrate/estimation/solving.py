"""The estimates that need no simulation: CD's exact root, and the pseudo-likelihood's maximum."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from cdrate.estimation.moments import Scales
from cdrate.estimation.problem import Problem
from cdrate.families import Dataset, Estimate
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.progress import Reporter, tracked
from cdrate.inference.drift import TableDrift
from cdrate.inference.equation import Equation, drift_jacobian, scaled_inverse
from cdrate.inference.fvbm_curvature import Curvature
from cdrate.inference.gibbs_jacobian import gibbs_jacobian, has_gibbs_jacobian
from cdrate.inference.likelihood import maximum_pseudo_likelihood
from cdrate.inference.penalty import Penalty
from cdrate.inference.roots import find_root
from cdrate.inference.unit_regressions import UnitRegressions, needs_unit_regressions

MAX_NEWTON_STEPS = 100
FEWEST_SLOW_STATES = 2**12
DIFFERENCE_WIDTH = 1e-4  # in log-odds
NEWTON = "Newton's method on the exact drift"
NEWTON_TOLERANCE = 1e-2


class Solution(NamedTuple):
    theta: Floats
    steps: int
    schedule: str
    drift: Floats  # what is left of it, the penalty's pull included
    noise: Floats | None = None  # the simulation's standard error of each reported parameter
    jacobian: Floats | None = None  # the last one, which serves data like these again
    striding: bool = False  # cut short in full stride, so that there may be no root at all

    @classmethod
    def at_root(cls, theta: Floats, steps: int) -> "Solution":
        return cls(theta, steps, NEWTON, np.zeros(len(theta)))


def quick_moments(equation: Equation, theta: Floats) -> tuple[Floats, Floats] | None:
    """Return J and V, on a table that is large enough for differences to be slow."""
    if not isinstance(equation, TableDrift) or len(equation.table) < FEWEST_SLOW_STATES:
        return None
    if not has_gibbs_jacobian(equation):
        return None
    jacobian, psi = gibbs_jacobian(equation, theta)
    return jacobian, Dataset(psi, equation.weights[equation.weights != 0]).covariance(psi)


def statistic_units(problem: Problem, dataset: Dataset, theta: Floats, rng: Rng) -> Floats:
    model = problem.model
    if model.couplings is not None and 2**model.site_count >= FEWEST_SLOW_STATES:
        return np.ones(len(theta))  # products of bits
    return Scales.at(problem, dataset, theta, rng).units


def exact_jacobian(problem: Problem, equation: Equation, theta: Floats, units: Floats) -> Floats:
    """Return J, by central differences with a progress bar unless there is a quicker form."""
    if quick := quick_moments(equation, theta):
        return quick[0]

    def means(thetas: Floats) -> Floats:
        shown = tracked(thetas, "rates of the drift", problem.progress)
        return np.concatenate([equation.means(each[None]) for each in shown])

    return drift_jacobian(means, theta, DIFFERENCE_WIDTH / units)


def linear_root(problem: Problem, dataset: Dataset, mle: Floats) -> Floats:
    """Solve J (mle - theta) = pull theta, where `mle` is the estimate without a penalty."""
    jacobian = problem.equation(dataset).jacobian(mle)
    return mle - np.linalg.solve(jacobian + np.diag(problem.pull), problem.pull * mle)


def exact_root(
    problem: Problem,
    dataset: Dataset,
    start: Floats,
    steps: int | None,
    rng: Rng,
    jacobian: Floats | None = None,
) -> Solution | None:
    """Find the drift's stable root, or return None. With `steps`, the search may stop short of it."""
    equation = problem.equation(dataset)
    units = statistic_units(problem, dataset, start, rng)
    if jacobian is None:
        jacobian = exact_jacobian(problem, equation, start, units) + np.diag(problem.pull)
    most_steps = min(steps or MAX_NEWTON_STEPS, MAX_NEWTON_STEPS)
    search = find_root(
        equation.means, start, units, dataset.n,
        penalty=Penalty(problem.pull), jacobian=jacobian, most_steps=most_steps,
    )  # fmt: skip
    if search.estimate.theta is not None:
        return Solution.at_root(search.theta, steps or search.steps)._replace(
            jacobian=search.jacobian
        )
    if not search.is_cut_short or steps != most_steps:
        return None
    drift = equation.means(search.theta[None])[0] - problem.pull * search.theta
    return Solution(search.theta, most_steps, NEWTON, drift, striding=search.is_in_full_stride)


def pseudo_likelihood_estimate(problem: Problem, dataset: Dataset, start: Floats) -> Estimate:
    """Maximise the pseudo-likelihood, with a preconditioner for a wide machine."""
    model = problem.model
    penalty = Penalty(problem.penalty)
    if model.couplings is None or not needs_unit_regressions(model):
        return maximum_pseudo_likelihood(model, dataset, start, penalty)
    regressions = UnitRegressions.of(dataset)
    if not start.any():
        start = start.copy()
        start[~model.couplings.is_coupling] = logit(regressions.weights[:, 0] @ regressions.x)

    def newton_step(variances: Floats, gradient: Floats) -> Floats:
        curvature = Curvature(regressions, variances, problem.penalty.max())
        return curvature.solve(gradient, NEWTON_TOLERANCE)

    activity = Reporter(problem.progress).doing("maximising the pseudo-likelihood")
    with activity, np.errstate(all="ignore"):
        return regressions.fit(start, penalty, newton_step)


def likelihood_variances(problem: Problem, mle: Estimate, n: int) -> Floats:
    """Return the reported parameters' variances from the inverse of the information, the penalty's included."""
    fisher = None if mle.theta is None else problem.model.fisher(mle.theta)
    if fisher is None:
        return np.full(problem.model.dimension, np.nan)
    covariance = scaled_inverse(fisher + np.diag(problem.penalty)) / n
    return (problem.report @ (problem.report @ covariance).T).diagonal()
