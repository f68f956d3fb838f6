"""What the families on real numbers share."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from cdrate.families.abilities import (
    ContinuousSites,
    ExactMeans,
    GradientInX,
    LinearLaw,
    Redraw,
    Updates,
)
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.densities import Density
from cdrate.families.divergences import Classes, Divergences, GaussianShift
from cdrate.families.estimates import Estimate
from cdrate.foundation.arrays import Floats, Mask, Rng, States

if TYPE_CHECKING:
    from cdrate.inputs.data.observations import Observations


class ContinuousModel(Model):
    """A family with the members of ContinuousSites and ExactMeans. All but `sample` are optional."""

    mple_is_mle: ClassVar[bool] = False

    @abstractmethod
    def sample(self, theta: Floats, n: int, rng: Rng) -> States: ...

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf, math.inf

    @property
    def density(self) -> Density | None:
        return None

    def affine_score(self, theta: Floats) -> tuple[Floats, Floats] | None:
        return None

    @property
    def gradient_in_x(self) -> GradientInX | None:
        return None

    @property
    def redraw(self) -> Redraw | None:
        return None

    @property
    def linear(self) -> LinearLaw | None:
        return None

    @property
    def known_mle(self) -> Callable[[Dataset], Estimate | None] | None:
        return None

    @property
    def nodes(self) -> Classes | None:
        return None

    def law(self, theta: Floats) -> Dataset | None:
        return None

    def fisher(self, theta: Floats) -> Floats | None:
        law = self.law(theta)
        return None if law is None else law.covariance(self.statistics(law.states))

    @property
    def divergences(self) -> Divergences | None:
        return self.nodes if self.linear is None else GaussianShift(self.linear.fisher)

    @property
    def continuous(self) -> ContinuousSites:
        return self

    @property
    def exact(self) -> ExactMeans:
        return self

    @property
    def updates(self) -> Updates:
        return Updates(self.redraw)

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
    law = model.exact.law(theta)
    return np.full(len(theta), np.nan) if law is None else law.mean(model.statistics(law.states))
