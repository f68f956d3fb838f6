"""An estimate, or the reason why there is none."""

import math
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Floats

OTHER_BASIN = "other_basin"


class Estimate(NamedTuple):
    theta: Floats | None
    reason: str = "found"

    def vector(self, dimension: int) -> Floats:
        return np.full(dimension, np.nan) if self.theta is None else self.theta

    def stored(self, dimension: int) -> Floats:
        """Return theta. It is +inf where none exists, so that no sum can skip the worst runs."""
        return np.full(dimension, self.error(np.zeros(0))) if self.theta is None else self.theta

    def error(self, truth: Floats) -> float:
        if self.theta is None:
            return (
                math.inf if self.reason in ("does_not_exist", "diverged", OTHER_BASIN) else math.nan
            )
        return float(np.linalg.norm(self.theta - truth))


NONEXISTENT = Estimate(None, "does_not_exist")
DIVERGED_RUN = Estimate(None, "diverged")
UNDETERMINED = Estimate(None, "undetermined")
TOO_LARGE = Estimate(None, "too_many_states")
NO_FORMULA = Estimate(None, "no_formula")
NOT_COMPUTED = Estimate(None, "not_computed")
