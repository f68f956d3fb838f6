"""A loss of the estimate behind an error, and its size under a normal limit law."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.foundation.normal import normal_draws, normal_points

# From estimates (one a row) and the truth to one loss each.
Measure = Callable[[Floats, Floats], Floats]
NEAR = 1e-4  # as a share of the limit law's spread
ORDER_SCALES = (1e-2, 1e-3, 1e-4)
ORDER_DRAWS = 16
ORDER_TOLERANCE = 0.03


@dataclass(frozen=True)
class Loss:
    name: str
    measure: Measure
    order: float  # near the truth it grows like this power of the error; NaN if like none

    def of_runs(self, estimates: Floats, errors: Floats, truths: Floats) -> Floats:
        """A run without an estimate keeps its error, which is infinite or unknown, and never zero.

        `estimates` and `truths` are (point, seed, parameter).
        """
        losses = np.where(np.isinf(errors), np.inf, np.nan)
        found = np.isfinite(errors) & np.isfinite(estimates + truths).all(axis=2)
        for point in np.flatnonzero(found.any(axis=1)):
            seeds = found[point]
            truth = truths[point, seeds.argmax()]
            losses[point, seeds] = self.measure(estimates[point, seeds], truth)
        return losses

    def under_normal(self, covariance: Floats, truth: Floats) -> Floats:
        """Draw from the limit law of loss / scale^order, for errors that are scale times this normal."""
        return self.measure(truth + NEAR * normal_draws(covariance), truth) / NEAR**self.order


def measured_order(measure: Measure, truth: Floats, spreads: Floats) -> float:
    """How a loss grows near the truth, to two decimals. NaN unless it vanishes there like a power."""
    errors = normal_points(len(truth))[:ORDER_DRAWS] * spreads
    with np.errstate(all="ignore"):
        sizes = [np.median(measure(truth + scale * errors, truth)) for scale in ORDER_SCALES]
        outer, inner = np.diff(np.log(sizes)) / np.diff(np.log(ORDER_SCALES))
    is_a_power = abs(outer - inner) < ORDER_TOLERANCE and inner > ORDER_TOLERANCE
    if not is_a_power:
        return math.nan
    return float(round(inner) if abs(inner - round(inner)) < ORDER_TOLERANCE else round(inner, 2))
