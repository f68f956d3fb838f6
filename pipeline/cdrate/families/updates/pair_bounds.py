"""A compiled bounding chain for pairwise models. It meets the same noise as the plain one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cdrate.foundation.arrays import Array, Floats, Ints, Rng, States, row_blocks
from cdrate.foundation.compiling import vectorised


@dataclass(frozen=True, eq=False)
class PairBounds:
    neighbours: Ints
    fields: Callable[[Floats], tuple[Floats, Floats]]

    def pack(self, states: States) -> Array:
        return states

    def unpack(self, packed: Array) -> States:
        return packed

    def bounding_sweep(self, theta: Floats, low: Array, high: Array, rng: Rng) -> None:
        bias, weights = self.fields(theta)
        down = low.T.copy()
        up = high.T.copy()
        for block in row_blocks(len(bias), len(low)):
            sites = np.arange(len(bias))[block]
            thresholds = rng.logistic(size=(len(sites), len(low)))
            _visit(sites, thresholds, bias, weights, self.neighbours, down, up)
        low[:] = down.T
        high[:] = up.T


@vectorised
def _visit(
    sites: Ints,
    thresholds: Floats,
    bias: Floats,
    weights: Floats,
    neighbours: Ints,
    low: States,
    high: States,
) -> None:
    """`low` and `high` are (site, datum)."""
    data = low.shape[1]
    least = np.empty(data)
    greatest = np.empty(data)
    for turn, site in enumerate(sites):
        least[:] = bias[site]
        greatest[:] = bias[site]
        for slot in range(weights.shape[1]):
            weight = weights[site, slot]
            down = low[neighbours[site, slot]]
            up = high[neighbours[site, slot]]
            for datum in range(data):
                least[datum] += min(weight * down[datum], weight * up[datum])
                greatest[datum] += max(weight * down[datum], weight * up[datum])
        for datum in range(data):
            low[site, datum] = thresholds[turn, datum] < least[datum]
            high[site, datum] = thresholds[turn, datum] < greatest[datum]
