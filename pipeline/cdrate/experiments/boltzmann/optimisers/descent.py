"""The baselines' updates, in place."""

import numpy as np

from cdrate.experiments.boltzmann.optimisers.inner import DAMPING
from cdrate.foundation.arrays import Array
from cdrate.foundation.compiling import vectorised


@vectorised
def sgd_update(x: Array, gradient: Array, eta: float) -> None:
    """x <- x - eta s."""
    for j in range(len(x)):
        x[j] -= eta * gradient[j]


@vectorised
def adagrad_update(x: Array, squares: Array, gradient: Array, eta: float) -> None:
    """x <- x - eta s / sqrt(damping + sum of s^2) (Duchi, Hazan & Singer, 2011)."""
    for j in range(len(x)):
        squares[j] += gradient[j] * gradient[j]
        x[j] -= eta * gradient[j] / np.sqrt(np.float32(DAMPING) + squares[j])
