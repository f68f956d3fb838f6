"""A penalty on theta, which the maximiser and the root finder both take."""

from dataclasses import dataclass

import numpy as np

from cdrate.foundation.arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class Penalty:
    """An objective loses sum(l2 theta^2) / 2, and its estimating equation loses l2 theta."""

    l2: Floats  # one weight for each parameter, or one for all

    def __bool__(self) -> bool:
        return bool(self.l2.any())

    def value(self, theta: Floats) -> float:
        return float(np.sum(self.l2 * theta**2)) / 2

    def gradient(self, theta: Floats) -> Floats:
        return self.l2 * theta

    def curvature(self, dimension: int) -> Floats:
        """Return the diagonal of the penalty's Hessian."""
        return self.l2 * np.ones(dimension)

    def spares(self, dimension: int) -> Mask:
        """Return which parameters are not penalised. Only they can have an infinite estimate."""
        return self.curvature(dimension) == 0

    def times(self, factor: float) -> "Penalty":
        return Penalty(self.l2 * factor)

    def in_units(self, units: Floats) -> "Penalty":
        """Return the same penalty as a function of theta * units."""
        return Penalty(self.l2 / units**2)


NO_PENALTY = Penalty(np.zeros(1))
