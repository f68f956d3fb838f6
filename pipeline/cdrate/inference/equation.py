"""An estimating equation, in which the data's mean of psi(theta, x) is zero, and its root's limit law.

psi is any function of theta and a datum, so the features behind it may depend on theta too.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cdrate.families import Dataset, FamilyModel
from cdrate.foundation.arrays import Floats, States

DIFFERENCE_WIDTH = 1e-5
NAMED_WEIGHT = 0.1

# The mean of psi: from one theta a row to one mean a row.
Drift = Callable[[Floats], Floats]
FLAT = 1e-11  # a singular value of J in standard units


def scaled_inverse(matrix: Floats, spreads: Floats | None = None) -> Floats:
    """Invert a matrix in the units `spreads`, by default those that give it a unit diagonal.

    The result is all NaN where the matrix is singular.
    """
    spreads = np.sqrt(np.abs(matrix.diagonal())) if spreads is None else spreads
    units = np.outer(spreads, spreads)
    if (spreads > 0).all():
        with contextlib.suppress(np.linalg.LinAlgError):
            return np.linalg.inv(matrix / units) / units
    return np.full_like(matrix, np.nan)


@dataclass(frozen=True, eq=False)
class Sandwich:
    """sqrt(n) times the error of a root tends to N(0, J^-1 V J^-T) (Huber, 1967)."""

    jacobian: Floats  # J = -dh/dtheta, with any penalty's curvature
    variance: Floats  # V = Cov(psi)

    @cached_property
    def spreads(self) -> Floats:
        """The units in which J is inverted, so that no result depends on those of theta."""
        return np.sqrt(np.abs(self.jacobian.diagonal()))

    @cached_property
    def inverse_jacobian(self) -> Floats:
        return scaled_inverse(self.jacobian, self.spreads)

    def around(self, variance: Floats, report: Any = None) -> Floats:
        """Return J^-1 variance J^-T, or the same for the linear function `report @ theta`."""
        bread = self.inverse_jacobian if report is None else report @ self.inverse_jacobian
        return bread @ variance @ bread.T

    @cached_property
    def covariance(self) -> Floats:
        return self.around(self.variance)

    @cached_property
    def flat_direction(self) -> Floats | None:
        """The weights of a combination of theta along which the mean of psi does not change, if any."""
        spreads = np.maximum(self.spreads, 1e-150)
        _, singular, directions = np.linalg.svd(self.jacobian / np.outer(spreads, spreads))
        return directions[-1] if singular[-1] < FLAT else None


class Equation(ABC):
    """psi on one dataset, or on weighted states that stand for a law.

    Only `psi` is required. The other methods follow from it, and a subclass may give quicker forms.
    psi points uphill, as a log-likelihood's gradient does.
    """

    weights: Floats  # each row's share of the data

    @abstractmethod
    def psi(self, theta: Floats) -> Floats:
        """Return psi(theta, x) as (row, parameter)."""

    def means(self, thetas: Floats) -> Floats:
        """Return h(theta) = sum_x w(x) psi(theta, x) for each row of `thetas`."""
        return np.array([self.weights @ self.psi(theta) for theta in thetas])

    def jacobian(self, theta: Floats) -> Floats:
        """Return J = -dh/dtheta."""
        return drift_jacobian(self.means, theta, DIFFERENCE_WIDTH)

    def variance(self, theta: Floats) -> Floats:
        """Return V = Cov(psi)."""
        occurs = self.weights != 0
        psi = self.psi(theta)[occurs]
        return Dataset(psi, self.weights[occurs]).covariance(psi)

    def sandwich(self, theta: Floats) -> Sandwich:
        return Sandwich(self.jacobian(theta), self.variance(theta))


class PlainEquation(Equation):
    """The equation of a function psi(theta, states), which returns a row for each state."""

    def __init__(self, function: Callable[[Floats, States], Floats], points: Dataset) -> None:
        self.function = function
        self.points = points.occupied()
        self.weights = self.points.frequencies

    def psi(self, theta: Floats) -> Floats:
        return self.function(theta, self.points.states)


def drift_jacobian(drift: Drift, theta: Floats, width: float | Floats) -> Floats:
    """Return J = -dh/dtheta, by central differences of this width in each parameter."""
    shifts = width * np.eye(len(theta))
    forward, backward = np.split(drift(np.concatenate([theta + shifts, theta - shifts])), 2)
    return (backward - forward).T / (2 * width)


def flat_names(model: FamilyModel, sandwich: Sandwich) -> str:
    """Name the parameters along which the mean of psi does not change."""
    assert sandwich.flat_direction is not None
    weights = zip(model.param_names, sandwich.flat_direction, strict=True)
    names = [name for name, weight in weights if abs(weight) >= NAMED_WEIGHT]
    return names[0] if len(names) == 1 else f"a combination of {', '.join(names[:6]) or 'many'}"
