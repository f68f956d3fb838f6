"""The limit law of a root: sqrt(n) times its error tends to N(0, J^-1 V J^-T) (Huber, 1967)."""

import contextlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cdrate.foundation.arrays import Floats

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
