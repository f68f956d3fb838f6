"""The Potts model on a square lattice."""

from functools import cached_property
from typing import Annotated

import numpy as np

from cdrate.families.abilities import PairEnergies, Updates
from cdrate.families.lattice import Lattice
from cdrate.families.updates.colours import ColourUpdates
from cdrate.foundation.arrays import Floats, Ints, States
from cdrate.inputs.settings import whole


class Potts(Lattice):
    """phi = (sites of colour 0, edges whose ends agree), with colours 0..q-1."""

    family = "potts"
    always_stated = (*Lattice.always_stated, "q")
    q: Annotated[int, whole(2, 64)] = 3

    @property
    def site_values(self) -> list[tuple[float, ...]]:
        return [tuple(range(self.q))] * (self.rows * self.cols)

    @cached_property
    def updates(self) -> Updates:
        colours = ColourUpdates(self.graph, self.q)
        return Updates(colours, colours, colours.tilted_sweep)

    def statistics(self, states: States) -> Floats:
        return np.column_stack([(states == 0).sum(axis=1), self.agreements(states)]).astype(float)

    def alternatives(self, states: States, sites: Ints) -> tuple[Floats, Floats]:
        around = np.take_along_axis(states, self.graph.neighbours[sites], axis=1)
        is_edge = self.graph.edge_of[sites] < len(self.graph.edges)
        phi = np.zeros((len(states), self.q, 2))
        phi[:, 0, 0] = 1
        rows = np.arange(len(states))
        for slot in range(around.shape[1]):
            phi[rows, around[:, slot], 1] += is_edge[:, slot]
        return phi, np.zeros((len(states), self.q))

    def pair_energies(self, theta: Floats) -> PairEnergies:
        field, coupling = theta
        singles = np.zeros((self.site_count, self.q))
        singles[:, 0] = field
        edges = self.graph.edges
        pairs = np.broadcast_to(coupling * np.eye(self.q), (len(edges), self.q, self.q))
        return PairEnergies(singles, edges, pairs)
