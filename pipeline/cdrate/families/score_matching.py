"""The terms of score matching (Hyvarinen, 2005), which in an exponential family is linear in theta.

On a bounded site the squared score is weighted by a function that vanishes at the bounds, as
Hyvarinen (2007) does for data that are positive.
"""

from typing import NamedTuple

import numpy as np

from cdrate.families.contract import FamilyModel
from cdrate.foundation.arrays import Floats, States

DIFFERENCE_WIDTH = 1e-4  # of a site's spread


class ScoreTerms(NamedTuple):
    """Datum i's estimating function is slopes[i] @ theta + shifts[i]."""

    slopes: Floats  # (datum, param, param)
    shifts: Floats

    @classmethod
    def of(cls, model: FamilyModel, states: States, spreads: Floats) -> "ScoreTerms":
        """Compute each datum's terms. The divergence of the weighted score is taken by central differences."""
        assert model.continuous is not None
        low, high = model.continuous.bounds
        base, directions = _scores(model, states)
        weighted = directions * _weights(states, low, high)[:, None, :]
        shifts = np.einsum("ijk,ik->ij", weighted, base)
        widths = np.minimum(DIFFERENCE_WIDTH * spreads, np.minimum(states - low, high - states) / 2)
        widths = np.maximum(widths, 1e-9 * spreads)
        for site in range(model.site_count):
            for sign in (1, -1):
                moved = states.copy()
                moved[:, site] += sign * widths[:, site]
                flux = _scores(model, moved)[1][:, :, site] * _weights(moved, low, high)[:, [site]]
                shifts += sign * flux / (2 * widths[:, [site]])
        return cls(weighted @ directions.transpose(0, 2, 1), shifts)


def _scores(model: FamilyModel, states: States) -> tuple[Floats, Floats]:
    """Return the gradient in x at theta = 0, and its change with each parameter (datum, param, site)."""
    assert model.continuous is not None and model.continuous.gradient_in_x is not None
    gradient_in_x = model.continuous.gradient_in_x
    base = gradient_in_x(np.zeros(model.dimension), states)
    changes = [gradient_in_x(unit, states) - base for unit in np.eye(model.dimension)]
    return base, np.stack(changes, axis=1)


def _weights(states: States, low: float, high: float) -> Floats:
    weights = np.ones(states.shape)
    for distance in (states - low, high - states):
        if np.isfinite(distance).all():
            weights *= distance
    return weights
