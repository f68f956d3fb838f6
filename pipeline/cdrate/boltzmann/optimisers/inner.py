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
    walk = _TensorWalk if is_tensor(problem.centre) else _ArrayWalk
    state = walk(problem, eta, damping, adaptive)
    averaged = math.ceil(iterations / 2)
    for iterate in range(2, iterations + 1):
        state.step(share=1 / averaged if iterate > iterations - averaged else 0.0)
    return state.average()


@helper
def _recurrence(
    y: Any, squares: Any, s: Any, centre: Any, pull: Any, eta: float, adaptive: float,
    sqrt: Callable[[Any], Any],
) -> tuple[Any, Any]:  # fmt: skip
    """Return the next y less the centre, and the next sum of squares, for numbers or tensors. `pull` is eta H."""
    squares = squares + adaptive * s * s
    scale = sqrt(squares)
    return (scale * (y - centre) - eta * s) / (pull + scale), squares


class _ArrayWalk:
    """The iterates as flat NumPy arrays, which one compiled loop updates in place."""

    def __init__(self, problem: Subproblem, eta: float, damping: float, adaptive: bool) -> None:
        self.grad_g = problem.grad_g
        self.shape = np.shape(problem.centre)
        self.centre = np.ravel(problem.centre)
        self.number = self.centre.dtype.type
        pull = self._flat(eta * problem.metric)
        v = self._flat(problem.v)
        self.constants = (v, self.centre, pull, self.number(eta), self.number(adaptive))
        self.y = self.centre.copy()
        self.squares = np.full_like(self.centre, damping)
        self.moved = np.zeros_like(self.centre)

    def _flat(self, array: Array) -> Array:
        """Return a flat array of the centre's size, as the compiled loop checks no bounds."""
        if np.shape(array) != self.shape:
            array = np.broadcast_to(array, self.shape)
        return np.asarray(array, dtype=self.number).ravel()

    def step(self, share: float) -> None:
        gradient = self._flat(self.grad_g(self.y.reshape(self.shape)))
        _update(self.y, self.squares, self.moved, gradient, *self.constants, self.number(share))

    def average(self) -> Array:
        return (self.centre + self.moved).reshape(self.shape)


@vectorised
def _update(
    y: Array, squares: Array, moved: Array, gradient: Array, v: Array, centre: Array, pull: Array,
    eta: float, adaptive: float, share: float,
) -> None:  # fmt: skip
    for j in range(len(y)):
        s = gradient[j] - v[j]
        offset, squares[j] = _recurrence(
            y[j], squares[j], s, centre[j], pull[j], eta, adaptive, np.sqrt
        )
        y[j] = centre[j] + offset
        moved[j] += share * offset


class _TensorWalk:
    def __init__(self, problem: Subproblem, eta: float, damping: float, adaptive: bool) -> None:
        self.problem = problem
        sqrt = type(problem.centre).sqrt  # type: ignore[attr-defined]
        self.constants = (problem.centre, eta * problem.metric, eta, float(adaptive), sqrt)
        self.y = problem.centre
        self.squares: Any = damping
        self.moved: Any = 0.0

    def step(self, share: float) -> None:
        s = self.problem.grad_g(self.y) - self.problem.v
        offset, self.squares = _recurrence(self.y, self.squares, s, *self.constants)
        self.y = self.problem.centre + offset
        self.moved = self.moved + share * offset

    def average(self) -> Array:
        return self.problem.centre + self.moved
