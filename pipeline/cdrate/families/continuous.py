"""What the families on real numbers share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cdrate.families.abilities import ContinuousSites
from cdrate.families.contract import FamilyModel
from cdrate.families.divergences import Divergences, GaussianShift
from cdrate.foundation.arrays import Floats, States

if TYPE_CHECKING:
    from cdrate.inputs.data.observations import Observations


class ContinuousModel(ContinuousSites, FamilyModel):
    """A family on real numbers. It may add the members of ContinuousSites, `law` and `redraw`."""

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
