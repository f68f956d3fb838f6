"""A penalty on theta, for the maximiser and the root finder."""

from dataclasses import dataclass, field

import numpy as np

from cdrate.foundation.arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class Penalty:
    """An objective loses sum(l2 theta^2) / 2 + sum(l1 |theta|). Only the maximiser takes an l1."""

    l2: Floats  # one weight for each parameter, or one for all
    l1: Floats = field(default_factory=lambda: np.zeros(1))

    def __bool__(self) -> bool:
        return bool(self.l2.any() or self.l1.any())

    def value(self, theta: Floats) -> float:
        return float(np.sum(self.l2 * theta**2)) / 2 + float(np.sum(self.l1 * np.abs(theta)))

    def gradient(self, theta: Floats) -> Floats:
        """Return the gradient of the part that is smooth."""
        return self.l2 * theta

    def curvature(self, dimension: int) -> Floats:
        """Return the diagonal of that part's Hessian."""
        return self.l2 * np.ones(dimension)

    def spares(self, dimension: int) -> Mask:
        """Return which parameters are not penalised. Only they can have an infinite estimate."""
        return self.curvature(dimension) + self.l1 == 0

    def times(self, factor: float) -> "Penalty":
        return Penalty(self.l2 * factor, self.l1 * factor)

    def in_units(self, units: Floats) -> "Penalty":
        """Return the same penalty as a function of theta * units."""
        return Penalty(self.l2 / units**2, self.l1 / units)


NO_PENALTY = Penalty(np.zeros(1))
