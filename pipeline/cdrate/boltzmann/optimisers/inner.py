"""Solvers for SPD's subproblem. Both handle the proximal term exactly, and average their later iterates."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from cdrate.boltzmann.optimisers.dc import Solver, Subproblem
from cdrate.foundation.arrays import Array
from cdrate.foundation.compiling import helper, vectorised
from cdrate.inputs.settings import Positive, Section, whole

DAMPING = 1e-4


class SolverArguments(Section):
    eta: Positive
    iterations: Annotated[int, whole(1, 10**12)]
    damping: Positive


def adagrad_solver(eta: float, iterations: int, damping: float = DAMPING) -> Solver:
    """Return AdaSPD's inner solver. With s = grad g(y) - v and D = sqrt(damping + sum of s^2), elementwise:

    y <- (eta H x_k + D y - eta s) / (eta H + D).

    Args:
        eta: The step.
        iterations: The number of iterates, the centre x_k being the first. The later half is averaged.
        damping: Keeps D away from zero.

    Returns:
        A solver for the argument `inner` of `spd`.
    """
    return _solver(eta, iterations, damping, adaptive=True)


def gradient_solver(eta: float, iterations: int) -> Solver:
    """Proximal stochastic gradient descent: the recurrence of `adagrad_solver` with D = 1.

    Args:
        eta: The step.
        iterations: The number of iterates, the centre being the first. The later half is averaged.

    Returns:
        A solver for the argument `inner` of `spd`.
    """
    return _solver(eta, iterations, 1.0, adaptive=False)


def _solver(eta: float, iterations: int, damping: float, adaptive: bool) -> Solver:
    given = SolverArguments.of_arguments(eta=eta, iterations=iterations, damping=damping)
    iterates = max(given.iterations, 2)  # a single iterate would be the centre, and never move
    return lambda problem: _solve(problem, given.eta, iterates, given.damping, adaptive)


def is_tensor(array: object) -> bool:
    """Return whether it is PyTorch's, without importing PyTorch."""
    return type(array).__module__ == "torch"


def _solve(
    problem: Subproblem, eta: float, iterations: int, damping: float, adaptive: bool
) -> Array:
    shape = problem.centre.shape
    centre = problem.centre.reshape(-1)
    on_tensors = is_tensor(centre)
    update = _update_tensors if on_tensors else _update_arrays
    number = float if on_tensors else centre.dtype.type
    # Each array is given the centre's size, as the compiled loop checks no bounds.
    zeros = 0 * problem.centre

    def flat(values: Any) -> Array:
        return (zeros + values).reshape(len(centre))

    y, squares, moved = flat(problem.centre), flat(damping), flat(0.0)
    constants = (flat(problem.v), centre, flat(eta * problem.metric), number(eta), number(adaptive))
    averaged = math.ceil(iterations / 2)
    for iterate in range(2, iterations + 1):
        gradient = problem.grad_g(y.reshape(shape)).reshape(len(centre))
        share = 1 / averaged if iterate > iterations - averaged else 0.0
        update(y, squares, moved, gradient, *constants, number(share))
    return (centre + moved).reshape(shape)


@helper
def _recurrence(
    y: Any, squares: Any, s: Any, centre: Any, pull: Any, eta: float, adaptive: float,
    sqrt: Callable[[Any], Any],
) -> tuple[Any, Any]:  # fmt: skip
    """Return the next y less the centre, and the next sum of squares, for numbers or tensors. `pull` is eta H."""
    squares = squares + adaptive * s * s
    scale = sqrt(squares)
    return (scale * (y - centre) - eta * s) / (pull + scale), squares


@vectorised
def _update_arrays(
    y: Array, squares: Array, moved: Array, gradient: Array, v: Array, centre: Array, pull: Array,
    eta: float, adaptive: float, share: float,
) -> None:  # fmt: skip
    """Take one step in place. `moved` gains this share of the new iterate's offset from the centre."""
    for j in range(len(y)):
        s = gradient[j] - v[j]
        offset, squares[j] = _recurrence(
            y[j], squares[j], s, centre[j], pull[j], eta, adaptive, np.sqrt
        )
        y[j] = centre[j] + offset
        moved[j] += share * offset


def _update_tensors(y: Any, squares: Any, moved: Any, gradient: Any, *constants: Any) -> None:
    """Take the same step on whole tensors."""
    v, centre, pull, eta, adaptive, share = constants
    s = gradient - v
    offset, squares[:] = _recurrence(y, squares, s, centre, pull, eta, adaptive, type(y).sqrt)
    y[:] = centre + offset
    moved += share * offset
