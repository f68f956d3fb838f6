"""The baselines' updates, in place: on whole tensors, or by a compiled loop over NumPy's arrays."""

import numpy as np

from cdrate.boltzmann.optimisers.inner import DAMPING, is_tensor
from cdrate.foundation.arrays import Array
from cdrate.foundation.compiling import vectorised


def sgd_update(x: Array, gradient: Array, eta: float) -> None:
    """Update x <- x - eta s."""
    if is_tensor(x):
        x -= float(eta) * gradient
    else:
        _sgd_loop(x, gradient, eta)


@vectorised
def _sgd_loop(x: Array, gradient: Array, eta: float) -> None:
    for j in range(len(x)):
        x[j] -= eta * gradient[j]


def adagrad_update(x: Array, squares: Array, gradient: Array, eta: float) -> None:
    """Update x <- x - eta s / sqrt(damping + sum of s^2) (Duchi, Hazan & Singer, 2011)."""
    if is_tensor(x):
        squares += gradient * gradient
        x -= float(eta) * gradient / (DAMPING + squares) ** 0.5
    else:
        _adagrad_loop(x, squares, gradient, eta)


@vectorised
def _adagrad_loop(x: Array, squares: Array, gradient: Array, eta: float) -> None:
    for j in range(len(x)):
        squares[j] += gradient[j] * gradient[j]
        x[j] -= eta * gradient[j] / np.sqrt(np.float32(DAMPING) + squares[j])
