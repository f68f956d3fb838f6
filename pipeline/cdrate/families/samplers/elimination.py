"""Exact draws from a pairwise model, by summing its sites out one at a time.

The cost is exponential in the model's width, not its size: on a lattice this is the transfer matrix.
"""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from cdrate.families.abilities import PairEnergies
from cdrate.families.dataset import Dataset, SamplingMethod
from cdrate.foundation.arrays import Floats, Ints, Rng
from cdrate.foundation.streams import draw_rows

MOST_ENTRIES = 2**24


@dataclass(frozen=True, eq=False)
class Elimination(SamplingMethod):
    energies: PairEnergies  # with the sites numbered in the order of drawing
    order: Ints  # the model's site at each place in that order
    parents: list[list[int]]  # the earlier sites on which each one's conditional depends

    @classmethod
    def prepare(cls, energies: PairEnergies) -> Self | None:
        """Choose an order of elimination, or return None if the model is too wide."""
        coupled = energies.pairs.any(axis=(1, 2))
        edges = energies.edges[coupled].astype(np.int32)
        sites, levels = energies.singles.shape
        adjacency = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(sites, sites))
        for order in (np.arange(sites), reverse_cuthill_mckee(adjacency)):
            renumbered = np.argsort(order)[edges]
            parents = _parents(renumbered, sites, levels)
            if parents is not None:
                ordered = PairEnergies(energies.singles[order], renumbered, energies.pairs[coupled])
                return cls(ordered, order, parents)
        return None

    def draw(self, n: int, rng: Rng) -> Dataset:
        states = np.empty((len(self.order), n), dtype=np.uint8)
        for site, conditional in enumerate(_conditionals(self)):
            chances = conditional[tuple(states[self.parents[site]])]
            states[site] = draw_rows(np.broadcast_to(chances, (n, chances.shape[-1])), rng)
        return Dataset.of_rows(np.ascontiguousarray(states[np.argsort(self.order)].T))


def _parents(edges: Ints, sites: int, levels: int) -> list[list[int]] | None:
    earlier_neighbours: list[set[int]] = [set() for _ in range(sites)]
    for first, second in np.sort(edges, axis=1).tolist():
        earlier_neighbours[second].add(first)
    parents = []
    frontier: set[int] = set()
    entries = 0
    for site in reversed(range(sites)):
        frontier = (frontier | earlier_neighbours[site]) - {site}
        entries += levels ** (len(frontier) + 1)
        if entries > MOST_ENTRIES:
            return None
        parents.append(sorted(frontier))
    return parents[::-1]


@functools.lru_cache(maxsize=2)
def _conditionals(method: Elimination) -> list[Floats]:
    """Return each site's probabilities (parent, ..., parent, level). Too large to send, so rebuilt."""
    singles, edges, pairs = method.energies
    levels = singles.shape[1]
    last_end = edges.max(axis=1)
    conditionals = []
    summed_out = np.zeros(())  # the log of the sum over all later sites
    summed_scope: list[int] = []
    for site in reversed(range(len(singles))):
        scope = [*method.parents[site], site]
        energy = np.zeros((levels,) * len(scope))
        energy += _spread(summed_out, summed_scope, scope) + singles[site]
        for edge in np.flatnonzero(last_end == site):
            table = pairs[edge] if edges[edge, 1] == site else pairs[edge].T
            energy += _spread(table, edges[edge].tolist(), scope)
        top = energy.max(axis=-1, keepdims=True)
        weights = np.exp(energy - top)
        total = weights.sum(axis=-1, keepdims=True)
        conditionals.append(weights / total)
        summed_out = (top + np.log(total))[..., 0]
        summed_scope = method.parents[site]
    return conditionals[::-1]


def _spread(table: Floats, sites: list[int], scope: list[int]) -> Floats:
    """Return a table over some sites, in ascending order, shaped to broadcast over all of the scope."""
    return np.expand_dims(table, tuple(at for at, site in enumerate(scope) if site not in sites))
