"""The maximum of a concave objective less a penalty, by Newton's method with a line search."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cdrate.families import NONEXISTENT, UNDETERMINED, Estimate
from cdrate.foundation.arrays import Floats
from cdrate.inference.penalty import NO_PENALTY, Penalty

MOST_HALVINGS = 40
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
        step = here.solve(here.gradient() - penalty.gradient(theta), ridge)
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
