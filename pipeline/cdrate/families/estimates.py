"""An estimate, or the reason why there is none."""

import math
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Floats

# The position of a reason is its flag value in a store: add new ones at the end.
REASONS = {
    "not_computed": "not computed",
    "found": "found",
    "does_not_exist": "no finite value exists for the dataset",
    "undetermined": "the solver gave up without evidence either way",
    "too_many_states": "the model has too many states to enumerate",
    "method_has_none": "one-pass online CD has no t -> infinity limit",
    "outside_boundary": "the root lies outside Theta, where the run cannot follow it",
    "reference_only": "the schedule's steps need not converge, so the root is only a reference",
}


class Estimate(NamedTuple):
    theta: Floats | None
    reason: str = "found"

    def vector(self, dimension: int) -> Floats:
        return np.full(dimension, np.nan) if self.theta is None else self.theta

    def error(self, truth: Floats) -> float:
        if self.theta is None:
            return math.inf if self.reason == "does_not_exist" else math.nan
        return float(np.linalg.norm(self.theta - truth))


NONEXISTENT, UNDETERMINED = Estimate(None, "does_not_exist"), Estimate(None, "undetermined")
TOO_LARGE, NOT_COMPUTED = Estimate(None, "too_many_states"), Estimate(None, "not_computed")
