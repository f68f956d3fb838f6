"""What a kind of experiment knows of a curve beside its values: its convergence, prediction and losses."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Floats, Mask
from cdrate.foundation.normal import CONVERGED_WITHIN
from cdrate.rates.groups import Group

# From estimates (one a row) and the truth to one loss each.
Measure = Callable[[Floats, Floats], Floats]


class Convergence(NamedTuple):
    check: str  # how it was judged; "none" if it was not
    ratios: Floats  # at each point: what is left to do, over the sampling error
    endless: Mask  # points at which too many runs have nothing to converge to
    cause: str = ""  # a word or two, where they had not converged
    remedy: str = ""  # that cause in full, and what to change

    @classmethod
    def unchecked(cls, group: Group, check: str = "none") -> "Convergence":
        return cls(check, np.full(len(group.x), np.nan), np.zeros(len(group.x), dtype=bool))

    @property
    def has_a_remainder(self) -> bool:
        """Whether the values are of runs that only approach the limits which theory predicts."""
        return self.check in ("limit", "movement")

    @property
    def unconverged(self) -> Mask:
        return self.ratios > CONVERGED_WITHIN


class Prediction(NamedTuple):
    """The line constant x^slope; or a curve through points, and that line at its far end."""

    constant: float
    slope: float
    points: tuple[tuple[float, float], ...] = ()
    # It draws from the law that the fitted variable tends to, once its rate is divided out.
    limit_draws: Callable[[], Floats] | None = None

    @classmethod
    def through(cls, points: list[tuple[float, float]]) -> "Prediction | None":
        if not points:
            return None
        log_x, log_y = np.log(np.array(points, dtype=float)).T
        slope = (log_y[-1] - log_y[-2]) / (log_x[-1] - log_x[-2]) if points[1:] else math.nan
        return cls(float(np.exp(log_y[-1] - slope * log_x[-1])), float(slope), tuple(points))

    def at(self, x: Floats) -> Floats:
        if not self.points:
            return self.constant * x**self.slope
        log_x, log_y = np.log(np.array(self.points, dtype=float)).T
        return np.exp(np.interp(np.log(x), log_x, log_y, left=np.nan, right=np.nan))


@dataclass(frozen=True)
class Loss:
    """Another measure of the estimate behind an error."""

    name: str
    measure: Measure
    order: float  # near the truth it grows like this power of the error; NaN if like none
