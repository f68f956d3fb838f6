"""Binary models whose statistics are linear in single sites and in pairs of sites."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from scipy import sparse

from cdrate.families.abilities import CompiledUpdates, PairEnergies
from cdrate.families.discrete import BinaryModel, Bounds
from cdrate.families.graph import Graph
from cdrate.families.updates.lanes import Lanes
from cdrate.families.updates.pair_bounds import PairBounds
from cdrate.families.updates.walkers import ByScan
from cdrate.foundation.arrays import Floats, Ints, States
from cdrate.foundation.compiling import vectorised


class PairwiseModel(BinaryModel):
    @property
    @abstractmethod
    def graph(self) -> Graph: ...

    @property
    @abstractmethod
    def moment_map(self) -> sparse.csr_array:
        """Takes the moments of the 0/1 levels (each site, then each edge's product) to phi, less a constant."""

    @property
    def compiled_visits(self) -> CompiledUpdates | None:
        """A faster random scan than that of the lanes, which serve any pairwise model."""
        return None

    @cached_property
    def lanes(self) -> Lanes:
        return Lanes(self.graph, self.fields, self.moment_map)

    @cached_property
    def compiled(self) -> CompiledUpdates:
        return ByScan(sweeps=self.lanes, visits=self.compiled_visits or self.lanes)

    @cached_property
    def _transposed_map(self) -> sparse.csr_array:
        return self.moment_map.T.tocsr()

    def fields(self, theta: Floats) -> tuple[Floats, Floats]:
        """Bias (site) and weights (site, slot): log-odds = bias + weights . the neighbours' levels."""
        natural = np.append(self._transposed_map @ theta, 0.0)
        return natural[: self.site_count], natural[self.site_count :][self.graph.edge_of]

    def pair_energies(self, theta: Floats) -> PairEnergies:
        natural = self._transposed_map @ theta
        singles = np.outer(natural[: self.site_count], [0, 1])
        pairs = np.multiply.outer(natural[self.site_count :], [[0, 0], [0, 1]])
        return PairEnergies(singles, self.graph.edges, pairs)

    def log_odds(self, theta: Floats, states: States, sites: Ints) -> Floats:
        bias, weights = self.fields(theta)
        if self.graph.complete:
            weights = weights[:, : self.site_count]
            around = states
        else:
            around = np.take_along_axis(states, self.graph.neighbours[sites], axis=1)
        return bias[sites] + np.einsum("ik,ik->i", weights[sites], around)

    @property
    def bounding_chains(self) -> PairBounds:
        return PairBounds(self.graph.neighbours, self.fields)

    def log_odds_bounds(self, theta: Floats) -> Bounds:
        bias, weights = self.fields(theta)

        def bounds(low: States, high: States, site: int) -> tuple[Floats, Floats]:
            return _bounds(low.T, high.T, bias[site], weights[site], self.graph.neighbours[site])

        return bounds


@vectorised
def _bounds(
    low: States, high: States, bias: float, weights: Floats, around: Ints
) -> tuple[Floats, Floats]:
    least = np.full(low.shape[1], bias)
    greatest = np.full(low.shape[1], bias)
    for slot in range(len(weights)):
        weight = weights[slot]
        down = low[around[slot]]
        up = high[around[slot]]
        for datum in range(len(least)):
            least[datum] += min(weight * down[datum], weight * up[datum])
            greatest[datum] += max(weight * down[datum], weight * up[datum])
    return least, greatest
