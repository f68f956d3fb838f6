"""Where an exact drift vanishes, by Newton's method with steps that are free of the statistics' units."""

from typing import NamedTuple

import numpy as np

from cdrate.estimation import moments
from cdrate.estimation.problem import Problem
from cdrate.estimation.scales import Scales
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Rng
from cdrate.inference.drift import linear_jacobian, table_drift

# Strides are changes in a site's log-odds. Rates are J's, as shares of the information.
LONGEST_STRIDE = 2.0
SETTLED_STRIDE = 1e-8
MAX_NEWTON_STEPS = 100
GOOD_PROGRESS = 0.6  # a Newton step longer than this share of the last calls for a new Jacobian
FLAT_RATE = 1e-8
LONG_STRIDE = 0.5  # a flow that escapes keeps taking strides of about 1
NEWTON = "Newton's method on the exact drift"


class Solution(NamedTuple):
    theta: Floats
    steps: int
    schedule: str
    drift: Floats  # what is left of it, the penalty's pull included
    noise: Floats | None = None  # the simulation's standard error of each reported parameter
    preconditioner: Floats | None = None  # Newton's last, which serves data like these again
    striding: bool = False  # cut short in full stride, so that there may be no root at all

    @classmethod
    def at_root(cls, theta: Floats, steps: int) -> "Solution":
        return cls(theta, steps, NEWTON, np.zeros(len(theta)))


def linear_root(problem: Problem, dataset: Dataset) -> Floats:
    model = problem.model
    assert model.linear is not None
    jacobian = linear_jacobian(model.linear, problem.kernel, problem.m, "cd")
    mle = model.maximum_likelihood(dataset, np.zeros(model.dimension)).vector(model.dimension)
    return mle - np.linalg.solve(jacobian + np.diag(problem.pull), problem.pull * mle)


def exact_root(
    problem: Problem,
    dataset: Dataset,
    start: Floats,
    steps: int | None,
    rng: Rng,
    preconditioner: Floats | None = None,
) -> Solution | None:
    """None where the drift leads to no stable root. With `steps`, the run may stop short of one."""
    mean_psi = table_drift(problem.table, problem.kernel, problem.m, dataset.frequencies)
    scales = Scales.at(problem, dataset, start, rng)
    flat = FLAT_RATE * problem.reached()
    theta = np.array(start, dtype=float)
    last_step = np.zeros(len(theta))
    last_stride = LONGEST_STRIDE
    longest = LONGEST_STRIDE
    stable = preconditioner is not None
    for taken in range(1, min(steps or MAX_NEWTON_STEPS, MAX_NEWTON_STEPS) + 1):
        drift = mean_psi(theta[None])[0] - problem.pull * theta
        step = last_step if preconditioner is None else preconditioner @ drift
        if not stable or scales.stride(step) > GOOD_PROGRESS * last_stride:
            jacobian = moments.exact_jacobian(problem, dataset.frequencies, theta, scales)
            jacobian += np.diag(problem.pull)
            if not np.isfinite(jacobian).all():
                return None
            rates = scales.rates(jacobian)
            if np.abs(rates).min() < flat:  # far out, where rounding could pass for a root
                return None
            stable = rates.min() > 0
            preconditioner = scales.preconditioner(jacobian, flat)
            step = preconditioner @ drift
            turns_back = (step * scales.units) @ (last_step * scales.units) < 0
            if turns_back and scales.stride(step) > longest:
                longest /= 2
        last_stride = scales.stride(step)
        if last_stride < SETTLED_STRIDE:
            root = Solution.at_root(theta + step, steps or taken)
            return root._replace(preconditioner=preconditioner) if stable else None
        last_step = step * min(1.0, longest / last_stride)
        theta += last_step
    if steps is None or steps > MAX_NEWTON_STEPS:
        return None
    drift = mean_psi(theta[None])[0] - problem.pull * theta
    return Solution(theta, steps, NEWTON, drift, striding=last_stride > LONG_STRIDE)
