"""What needs no simulation: CD's root and its moments, where the drift is exact."""

from typing import NamedTuple

import numpy as np

from cdrate.estimation.problem import Problem
from cdrate.families import Dataset, Estimate
from cdrate.foundation.arrays import Floats
from cdrate.foundation.progress import tracked
from cdrate.inference.drift import TableDrift, units_of
from cdrate.inference.equation import Equation, drift_jacobian, scaled_inverse
from cdrate.inference.gibbs_jacobian import gibbs_jacobian, has_gibbs_jacobian
from cdrate.inference.penalty import Penalty
from cdrate.inference.roots import find_root

MAX_NEWTON_STEPS = 100
DIFFERENCE_WIDTH = 1e-4  # over a statistic's range
NEWTON = "Newton's method on the exact drift"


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


def exact_moments(problem: Problem, equation: Equation, theta: Floats) -> tuple[Floats, Floats]:
    """Return J and V. J takes central differences, with a progress bar, unless one pass gives it."""
    assert isinstance(equation, TableDrift)
    if has_gibbs_jacobian(equation):
        jacobian, psi = gibbs_jacobian(equation, theta)
        return jacobian, Dataset(psi, equation.weights[equation.weights != 0]).covariance(psi)

    def means(thetas: Floats) -> Floats:
        shown = tracked(thetas, "rates of the drift", problem.progress)
        return np.concatenate([equation.means(each[None]) for each in shown])

    ranges = np.ptp(equation.table.possible_phi, axis=0)
    widths = DIFFERENCE_WIDTH / np.where(ranges > 0, ranges, 1.0)
    return drift_jacobian(means, theta, widths), equation.variance(theta)


def linear_root(problem: Problem, dataset: Dataset, mle: Floats) -> Floats:
    """Solve J (mle - theta) = pull theta, where `mle` is the estimate without a penalty."""
    jacobian = problem.equation(dataset).jacobian(mle)
    return mle - np.linalg.solve(jacobian + np.diag(problem.pull), problem.pull * mle)


def exact_root(
    problem: Problem,
    dataset: Dataset,
    start: Floats,
    steps: int | None,
    jacobian: Floats | None = None,
) -> Solution | None:
    """Find the drift's stable root, or return None. With `steps`, the search may stop short of it."""
    equation = problem.equation(dataset)
    if jacobian is None:
        jacobian = exact_moments(problem, equation, start)[0] + np.diag(problem.pull)
    most_steps = min(steps or MAX_NEWTON_STEPS, MAX_NEWTON_STEPS)
    search = find_root(
        equation.means, start, units_of(problem.model), dataset.n,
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


def likelihood_variances(problem: Problem, mle: Estimate, n: int) -> Floats:
    """Return the reported parameters' variances from the inverse of the information, the penalty's included."""
    fisher = None if mle.theta is None else problem.model.exact.fisher(mle.theta)
    if fisher is None:
        return np.full(problem.model.dimension, np.nan)
    covariance = scaled_inverse(fisher + np.diag(problem.penalty)) / n
    return (problem.report @ (problem.report @ covariance).T).diagonal()
