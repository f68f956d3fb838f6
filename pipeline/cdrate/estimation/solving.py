"""Where an exact drift vanishes."""

from typing import NamedTuple

import numpy as np

from cdrate.estimation.problem import Problem
from cdrate.estimation.progress import tracked
from cdrate.estimation.scales import Scales
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Rng
from cdrate.inference.equation import Equation, drift_jacobian
from cdrate.inference.penalty import Penalty
from cdrate.inference.roots import find_root

MAX_NEWTON_STEPS = 100
DIFFERENCE_WIDTH = 1e-4  # in log-odds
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


def exact_jacobian(problem: Problem, equation: Equation, theta: Floats, units: Floats) -> Floats:
    """Return J by central differences, with a progress bar."""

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
    units = Scales.at(problem, dataset, start, rng).units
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
