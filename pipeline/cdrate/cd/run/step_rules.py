"""The built-in optimizers' arithmetic. Every simulation path takes its steps here."""

import math
from typing import NamedTuple

from cdrate.foundation.arrays import Floats
from cdrate.foundation.compiling import compiled

KINDS = ("sgd", "momentum", "adagrad", "adam")
PLAIN, MOMENTUM, ADAGRAD, ADAM = range(len(KINDS))


class StepState(NamedTuple):
    """An optimizer's memory and parameters. The sums have g's shape, which may hold several runs."""

    kind: int
    taken: Floats  # the number of steps so far, in an array so that compiled code can raise it
    gradient: Floats  # g, which the caller fills in before each step
    first: Floats  # the running sum or mean of g
    second: Floats  # and of its square
    decay: float = 0.0
    square_decay: float = 0.0
    epsilon: float = 0.0


@compiled
def take_step(
    theta: Floats, eta: float, kind: int, taken: Floats, gradient: Floats, first: Floats,
    second: Floats, decay: float, square_decay: float, epsilon: float,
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
