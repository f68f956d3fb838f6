"""The built-in optimizers' arithmetic. Every simulation path takes its steps here."""

import math
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.foundation.compiling import compiled

PLAIN, MOMENTUM, ADAGRAD, ADAM = range(4)


class StepRule(NamedTuple):
    kind: int
    decay: float = 0.0
    square_decay: float = 0.0
    epsilon: float = 0.0


class StepState(NamedTuple):
    """A rule and its memory. The last three have theta's shape, which may hold several runs."""

    kind: int
    decay: float
    square_decay: float
    epsilon: float
    taken: Floats  # the number of steps so far, in an array so that compiled code can raise it
    gradient: Floats  # g, which the caller fills in before each step
    first: Floats  # the running sum or mean of g
    second: Floats  # and of its square

    @classmethod
    def of(cls, rule: StepRule | None, gradient: Floats) -> "StepState":
        assert rule is not None
        return cls(*rule, np.zeros(1), gradient, np.zeros(gradient.shape), np.zeros(gradient.shape))


@compiled
def take_step(
    theta: Floats, eta: float, kind: int, decay: float, square_decay: float, epsilon: float,
    taken: Floats, gradient: Floats, first: Floats, second: Floats,
) -> None:  # fmt: skip
    """Move theta in place, by a StepState. The docstrings in cd/optimizers.py give each recurrence."""
    taken[0] += 1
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
        corrected_eta = eta / (1 - decay ** taken[0])
        correction = 1 / (1 - square_decay ** taken[0])
        for j in range(theta.size):
            g = gradient.flat[j]
            mean = first.flat[j] = decay * first.flat[j] + (1 - decay) * g
            square = second.flat[j] = square_decay * second.flat[j] + (1 - square_decay) * g * g
            theta.flat[j] += corrected_eta * mean / (math.sqrt(square * correction) + epsilon)
