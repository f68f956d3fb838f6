"""The built-in optimizers' arithmetic. Every simulation path takes its steps here."""

import math
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.foundation.compiling import compiled

PLAIN, MOMENTUM, ADAGRAD, ADAM = range(4)


class StepState(NamedTuple):
    """What lasts for one run. The last three have theta's shape, which may hold several runs."""

    rule: Floats  # its kind, decay, decay of the squares and epsilon; then the steps taken
    gradient: Floats  # room for g, on the paths that compute it in compiled code
    first: Floats  # the running sum or mean of g
    second: Floats  # and of its square

    @classmethod
    def of(cls, rule: tuple[float, ...], gradient: Floats) -> "StepState":
        return cls(np.array([*rule, 0.0]), gradient, *np.zeros((2, *gradient.shape)))


@compiled
def take_step(
    rule: Floats, gradient: Floats, first: Floats, second: Floats, theta: Floats, eta: float
) -> None:
    """Move theta in place. The docstrings in cd/optimizers.py give each recurrence."""
    rule[4] += 1
    kind, decay, square_decay, epsilon, t = rule[0], rule[1], rule[2], rule[3], rule[4]
    if kind == PLAIN:
        for j in range(theta.size):
            theta.flat[j] += eta * gradient.flat[j]
    elif kind == MOMENTUM:
        for j in range(theta.size):
            first.flat[j] = decay * first.flat[j] + gradient.flat[j]
            theta.flat[j] += eta * first.flat[j]
    elif kind == ADAGRAD:
        for j in range(theta.size):
            second.flat[j] += gradient.flat[j] ** 2
            theta.flat[j] += eta * gradient.flat[j] / math.sqrt(epsilon + second.flat[j])
    else:
        corrected_eta = eta / (1 - decay**t)
        correction = 1 / (1 - square_decay**t)
        for j in range(theta.size):
            g = gradient.flat[j]
            mean = first.flat[j] = decay * first.flat[j] + (1 - decay) * g
            square = second.flat[j] = square_decay * second.flat[j] + (1 - square_decay) * g * g
            theta.flat[j] += corrected_eta * mean / (math.sqrt(square * correction) + epsilon)
