"""An estimating equation: the data's mean of psi(theta, x) is zero.

psi is any function of theta and a datum, so the features behind it may depend on theta too.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, States
from cdrate.inference.sandwich import Sandwich

DIFFERENCE_WIDTH = 1e-5

# The mean of psi: from one theta a row to one mean a row.
Drift = Callable[[Floats], Floats]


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
    """J = -dh/dtheta, by central differences of this width in each parameter."""
    shifts = width * np.eye(len(theta))
    forward, backward = np.split(drift(np.concatenate([theta + shifts, theta - shifts])), 2)
    return (backward - forward).T / (2 * width)
