"""The baselines' updates, in place.

Each recurrence is written once. A compiled loop applies it to NumPy arrays entry by entry, and plain
Python applies it to whole tensors.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cdrate.boltzmann.optimisers.inner import DAMPING, is_tensor
from cdrate.foundation.arrays import Array
from cdrate.foundation.compiling import helper, vectorised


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
        sqrt = type(x).sqrt  # type: ignore[attr-defined]
        x[:], squares[:] = _adagrad(x, squares, gradient, float(eta), DAMPING, sqrt)
    else:
        _adagrad_loop(x, squares, gradient, eta)


@helper
def _adagrad(
    x: Any, squares: Any, s: Any, eta: float, damping: Any, sqrt: Callable[[Any], Any]
) -> tuple[Any, Any]:
    squares = squares + s * s
    return x - eta * s / sqrt(damping + squares), squares


@vectorised
def _adagrad_loop(x: Array, squares: Array, gradient: Array, eta: float) -> None:
    damping = np.float32(DAMPING)
    for j in range(len(x)):
        x[j], squares[j] = _adagrad(x[j], squares[j], gradient[j], eta, damping, np.sqrt)
