"""What the families on real numbers share."""

import math
from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from cdrate.families.contract import Model
from cdrate.families.densities import Density
from cdrate.foundation.arrays import Floats, Mask, Rng, States

if TYPE_CHECKING:
    from cdrate.inputs.data.observations import Observations


class ContinuousModel(Model):
    """Sites hold real numbers, each within `bounds`."""

    @abstractmethod
    def sample(self, theta: Floats, n: int, rng: Rng) -> States:
        """n exact, independent draws."""

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf, math.inf

    @property
    def density(self) -> Density | None:
        """The form that compiled kernels read."""
        return None

    def affine_score(self, theta: Floats) -> tuple[Floats, Floats] | None:
        """(matrix, shift), where phi is quadratic and the gradient in x is shift - matrix x."""
        return None

    @property
    def continuous(self) -> "ContinuousModel":
        return self

    def admits(self, states: States) -> Mask:
        low, high = self.bounds
        return np.logical_and.reduce((states >= low) & (states <= high), axis=1)

    def states_of(self, observations: "Observations") -> States:
        values = observations.values
        low, high = self.bounds
        observations.refuse(~np.isfinite(values), "is not a number")
        observations.refuse((values < low) | (values > high), f"is not from {low:g} to {high:g}")
        return values


def mean_statistics(model: Model, theta: Floats) -> Floats:
    """NaN where theta gives no proper law."""
    law = model.law(theta)
    return np.full(len(theta), np.nan) if law is None else law.mean(model.statistics(law.states))
