"""The Ising model on a square lattice."""

from functools import cached_property

import numpy as np
from scipy import sparse

from cdrate.families.lattice import Lattice
from cdrate.families.pairwise import PairwiseModel
from cdrate.families.updates.spins import SpinUpdates
from cdrate.foundation.arrays import Floats, Ints, States


class Ising(Lattice, PairwiseModel):
    """phi = (sum of s_i, sum of s_i s_j over edges), s = +-1."""

    family = "ising"

    @property
    def site_values(self) -> list[tuple[float, ...]]:
        return [(-1, 1)] * (self.rows * self.cols)

    def faster_visits(self) -> SpinUpdates:
        return SpinUpdates(self.graph)

    def statistics(self, states: States) -> Floats:
        counts = np.column_stack([states.sum(axis=1), self.agreements(states)])
        return 2.0 * counts - [self.site_count, len(self.graph.edges)]

    def alternatives(self, states: States, sites: Ints) -> tuple[Floats, Floats]:
        spins = 2.0 * np.take_along_axis(states, self.graph.neighbours[sites], axis=1) - 1
        around = (spins * (self.graph.edge_of[sites] < len(self.graph.edges))).sum(axis=1)
        up = np.column_stack([np.ones(len(states)), around])
        return np.stack([-up, up], axis=1), np.zeros((len(states), 2))

    @cached_property
    def moment_map(self) -> sparse.csr_array:
        """From s = 2x - 1, so s_i s_j = 4 x_i x_j - 2 x_i - 2 x_j + 1."""
        edges = self.graph.edges
        field = np.r_[np.full(self.site_count, 2.0), np.zeros(len(edges))]
        coupling = np.r_[-2.0 * np.bincount(edges.ravel()), np.full(len(edges), 4.0)]
        return sparse.csr_array(np.stack([field, coupling]))
