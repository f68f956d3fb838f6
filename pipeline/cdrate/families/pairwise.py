"""Binary models whose statistics are linear in single sites and in pairs of sites."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from scipy import sparse

from cdrate.families.abilities import CompiledUpdates, PairEnergies, Updates
from cdrate.families.discrete import BinaryModel
from cdrate.families.graph import Graph
from cdrate.families.updates.lanes import Lanes
from cdrate.foundation.arrays import Array, Floats, Ints, Rng, States, row_blocks
from cdrate.foundation.compiling import vectorised


class PairwiseModel(BinaryModel):
    @property
    @abstractmethod
    def graph(self) -> Graph: ...

    @property
    @abstractmethod
    def moment_map(self) -> sparse.csr_array:
        """Takes the moments of the 0/1 levels (each site, then each edge's product) to phi, less a constant."""

    def faster_visits(self) -> CompiledUpdates | None:
        """The lanes serve any pairwise model. A family may have a faster random scan."""
        return None

    @cached_property
    def updates(self) -> Updates:
        lanes = Lanes(self.graph, self.fields, self.moment_map)
        return Updates(lanes, self.faster_visits() or lanes, bounding_sweep=self.bounding_sweep)

    @cached_property
    def _transposed_map(self) -> sparse.csr_array:
        return self.moment_map.T.tocsr()

    def fields(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return biases (site) and weights (site, slot), with log-odds = bias + weights . neighbours."""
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

    def bounding_sweep(self, theta: Floats, low: Array, high: Array, rng: Rng) -> None:
        bias, weights = self.fields(theta)
        down = low.T.copy()
        up = high.T.copy()
        for block in row_blocks(len(bias), len(low)):
            sites = np.arange(len(bias))[block]
            thresholds = rng.logistic(size=(len(sites), len(low)))
            _visit(sites, thresholds, bias, weights, self.graph.neighbours, down, up)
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
    """Update the bounds `low` and `high`, each (site, datum), at these sites in turn."""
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
