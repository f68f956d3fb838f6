"""The maximum of a concave objective less a penalty, by Newton's method with a line search."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cdrate.families import NONEXISTENT, UNDETERMINED, Estimate
from cdrate.foundation.arrays import Floats, Mask
from cdrate.inference.lasso import lasso
from cdrate.inference.penalty import NO_PENALTY, Penalty

MOST_HALVINGS = 40
MOST_MOVING = 8192  # parameters in one step under an l1 penalty
VALUE_ROUNDING = 1e-13


class Expansion(ABC):
    """An objective near one theta. Only `value` is read of a point that the line search rejects."""

    value: float
    is_concave = True  # `solve` sets it to false where it had to replace the Hessian
    proves_no_maximum = False

    @abstractmethod
    def gradient(self) -> Floats: ...

    @abstractmethod
    def solve(self, gradient: Floats, ridge: Floats) -> Floats | None:
        """Return (diag(ridge) - Hessian)^-1 gradient, or None if that matrix is singular."""

    def information(self, chosen: Mask) -> Floats:
        """Return minus the Hessian among the chosen parameters. Only an l1 penalty needs it."""
        raise NotImplementedError

    @abstractmethod
    def reach(self, step: Floats) -> float:
        """Return a step's length in a measure free of theta's units, such as a change of log-odds."""


class StepLimits(NamedTuple):
    most_steps: int
    final_reach: float  # a shorter Newton step is the last
    longest_reach: float = math.inf  # a longer one is cut to this


def maximise(
    expand: Callable[[Floats], Expansion],
    start: Floats,
    limits: StepLimits,
    penalty: Penalty = NO_PENALTY,
) -> Estimate:
    """Climb from the start by Newton steps, halving each until it does not lower the objective.

    Where no maximum exists the steps never shrink, so the result is undetermined and never a far point.
    """
    theta = np.array(start, dtype=float)
    ridge = penalty.curvature(len(theta))
    here = expand(theta)
    for _ in range(limits.most_steps):
        if here.proves_no_maximum and not penalty:
            return NONEXISTENT
        gradient = here.gradient() - penalty.gradient(theta)
        if penalty.l1.any():
            step = _proximal_step(here, theta, gradient, ridge, penalty.l1 * np.ones(len(theta)))
        else:
            step = here.solve(gradient, ridge)
        if step is None or not math.isfinite(reach := here.reach(step)):
            break
        if reach < limits.final_reach:
            return Estimate(theta + step) if here.is_concave else UNDETERMINED
        step *= min(1.0, limits.longest_reach / reach)
        value = here.value - penalty.value(theta)
        floor = value - VALUE_ROUNDING * max(1.0, abs(value))
        for _ in range(MOST_HALVINGS):
            here = expand(theta + step)
            if here.value - penalty.value(theta + step) >= floor:
                break
            step /= 2
        theta = theta + step
    return UNDETERMINED


def _proximal_step(
    here: Expansion, theta: Floats, gradient: Floats, ridge: Floats, l1: Floats
) -> Floats | None:
    """Return the Newton step under an l1 penalty (Lee, Sun & Saunders, 2014).

    A zero that the penalty holds in place stays out of it, so a sparse theta needs a small Hessian.
    """
    moving = (theta != 0) | (np.abs(gradient) > l1) | (l1 == 0)
    step = np.zeros(len(theta))
    if moving.sum() > MOST_MOVING:
        return None
    if moving.any():
        matrix = here.information(moving) + np.diag(ridge[moving])
        held = theta[moving]
        reached = lasso(matrix, gradient[moving] + matrix @ held, l1[moving], held)
        if reached is None:
            return None
        step[moving] = reached - held
    return step
