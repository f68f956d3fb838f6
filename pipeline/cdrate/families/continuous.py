"""What the families on real numbers share."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from cdrate.families.abilities import GradientInX, LinearLaw
from cdrate.families.contract import FamilyModel
from cdrate.families.dataset import Dataset
from cdrate.families.densities import Density
from cdrate.families.divergences import Classes, Divergences, GaussianShift
from cdrate.families.estimates import Estimate
from cdrate.foundation.arrays import Floats, Mask, Rng, States

if TYPE_CHECKING:
    from cdrate.inputs.data.observations import Observations


class ContinuousModel(FamilyModel):
    """Sites that each hold a real number. All but `sample` are optional, as are `law` and `redraw`."""

    # Whether the pseudo-likelihood has the likelihood's maximum.
    mple_is_mle: ClassVar[bool] = False

    @abstractmethod
    def sample(self, theta: Floats, n: int, rng: Rng) -> States:
        """Draw n exact, independent data."""

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def admits(self, states: States) -> Mask:
        low, high = self.bounds
        return np.logical_and.reduce((states >= low) & (states <= high), axis=1)

    @property
    def gradient_in_x(self) -> GradientInX | None:
        return None

    @property
    def density(self) -> Density | None:
        """The form of the law that compiled kernels read."""
        return None

    def affine_score(self, theta: Floats) -> tuple[Floats, Floats] | None:
        """Return (matrix, shift), where phi is quadratic and the gradient in x is shift - matrix x."""
        return None

    @property
    def linear(self) -> LinearLaw | None:
        return None

    @property
    def known_mle(self) -> Callable[[Dataset], Estimate | None] | None:
        """What a formula says of a dataset's MLE. Where it says None, the MLE is sought on `nodes`."""
        return None

    @property
    def nodes(self) -> Classes | None:
        """phi and the log weights of one quadrature that serves every theta."""
        return None

    @property
    def continuous(self) -> Self:
        return self

    @property
    def usual_kernel(self) -> str | dict[str, Any]:
        """Without conditionals it is a random walk, whose spread is a third of any interval, or else 1."""
        low, high = self.bounds
        spread = (high - low) / 3 if np.isfinite(high - low) else 1.0
        walk = {"kind": "random-walk", "step": float(f"{spread**2 / 2:.2g}")}
        return walk if self.redraw is None else super().usual_kernel

    @property
    def divergences(self) -> Divergences | None:
        return self.nodes if self.linear is None else GaussianShift(self.linear.fisher)

    def states_of(self, observations: "Observations") -> States:
        values = observations.values
        low, high = self.bounds
        observations.refuse(~np.isfinite(values), "is not a number")
        observations.refuse((values < low) | (values > high), f"is not from {low:g} to {high:g}")
        return values


def mean_statistics(model: FamilyModel, theta: Floats) -> Floats:
    """Return E_theta phi, or NaN where theta gives no proper law."""
    law = model.law(theta)
    return np.full(len(theta), np.nan) if law is None else law.mean(model.statistics(law.states))
