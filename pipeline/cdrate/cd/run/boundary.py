"""The parameter space Theta, and what an update does at its edge."""

import math
from typing import NamedTuple

import numpy as np

from cdrate.families import FamilyModel
from cdrate.foundation.arrays import Floats
from cdrate.foundation.compiling import compiled, helper

RULES = ("none", "freeze", "project")


class Boundary(NamedTuple):
    """Theta is the ball sum(weights * theta**2) <= radius**2."""

    weights: Floats
    radius: float
    # 2 sqrt(d) C, the longest possible gradient, where the rule is freeze; otherwise 0.
    reach: float
    projects: bool

    @classmethod
    def of(cls, model: FamilyModel, rule: str, radius: float | None) -> "Boundary":
        reach = 2 * math.sqrt(model.dimension) * model.statistic_bound if rule == "freeze" else 0.0
        if radius is None or rule == "none":
            radius = math.inf
        return cls(model.norm_weights, radius, reach, projects=rule == "project")

    def contains(self, theta: Floats) -> bool:
        if math.isinf(self.radius):
            return True
        return math.hypot(*(np.sqrt(self.weights) * theta)) <= self.radius


@helper
def _norm(weights: Floats, theta: Floats) -> float:
    total = 0.0
    for j in range(len(theta)):
        total += weights[j] * theta[j] * theta[j]
    return math.sqrt(total)


@compiled
def freezes(weights: Floats, radius: float, reach: float, theta: Floats, eta: float) -> bool:
    """Return whether rule (11) skips the step. As no weight exceeds 1, radius - norm is at most the distance."""
    return reach > 0 and radius - _norm(weights, theta) <= eta * reach


@compiled
def project(weights: Floats, radius: float, theta: Floats) -> None:
    """Move theta to the nearest point of Theta, theta / (1 + pull * weights), solving for the pull."""
    if not radius < _norm(weights, theta) < math.inf:
        return
    pull = 0.0
    for _ in range(100):
        square = 0.0
        slope = 0.0
        for j in range(len(theta)):
            part = weights[j] * (theta[j] / (1 + pull * weights[j])) ** 2
            square += part
            slope += part * weights[j] / (1 + pull * weights[j])
        excess = math.sqrt(square) / radius - 1
        if excess < 1e-15:
            break
        pull += excess * square / slope  # Newton on 1 / norm, which is nearly linear in the pull
    for j in range(len(theta)):
        theta[j] /= 1 + pull * weights[j]
