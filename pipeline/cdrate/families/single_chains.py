"""Compiled transitions of graphs and Potts lattices, one chain at a time.

A fit to one network has a few long chains, on which NumPy's cost for each site is all overhead.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cdrate.families.abilities import Scan
from cdrate.families.graph import Graph
from cdrate.foundation.arrays import Floats, Ints, Rng, States
from cdrate.foundation.compiling import helper, vectorised

VISIT_NANOSECONDS = 40
WORD = 64  # bits
# Moves the states in place, and returns the change in the sum of phi: (theta, states, scan, m, rng).
Walk = Callable[[Floats, States, Scan, int, Rng], Floats]


@dataclass(frozen=True, eq=False)
class SingleChains:
    site_count: int
    walk: Walk

    @classmethod
    def of_graphs(cls, nodes: int, terms: list[int]) -> "SingleChains":
        """`terms` are the model's positions among edges, two-stars and triangles."""
        first, second = np.triu_indices(nodes, 1)

        def walk(theta: Floats, states: States, scan: Scan, m: int, rng: Rng) -> Floats:
            full = np.zeros(3)
            full[terms] = theta
            return _walk_graphs(full, states, nodes, first, second, *scan, m, rng)[terms]

        return cls(len(first), walk)

    @classmethod
    def of_colours(cls, graph: Graph, q: int) -> "SingleChains":
        def walk(theta: Floats, states: States, scan: Scan, m: int, rng: Rng) -> Floats:
            return _walk_colours(
                np.array(theta), states, graph.neighbours, graph.edge_of < len(graph.edges),
                q, *scan, m, rng,
            )  # fmt: skip

        return cls(len(graph.neighbours), walk)

    def walker(self, scan: Scan, rng: Rng) -> "SingleWalker":
        return SingleWalker(self, scan, rng)

    def nanoseconds(self, scan: Scan, m: int, chains: int) -> float:
        visits = m * self.site_count if scan.sweep else m
        return 30_000 + chains * (VISIT_NANOSECONDS * visits + 2 * self.site_count)


@dataclass(frozen=True, eq=False)
class SingleWalker:
    chains: SingleChains
    scan: Scan
    rng: Rng

    def arrange(self, states: States) -> States:
        return np.array(states, dtype=np.uint8, order="C")

    def walk(self, theta: Floats, states: States, m: int) -> Floats:
        return self.chains.walk(theta, states, self.scan, m, self.rng)


@helper
def _pick(count: int, rng: Rng) -> int:
    return min(int(rng.random() * count), count - 1)


@helper
def _toggle(joined: Ints, degrees: Ints, one: int, other: int, change: int) -> None:
    joined[one, other // WORD] ^= np.uint64(1) << np.uint64(other % WORD)
    joined[other, one // WORD] ^= np.uint64(1) << np.uint64(one % WORD)
    degrees[one] += change
    degrees[other] += change


@vectorised
def _walk_graphs(
    theta: Floats,
    states: States,
    nodes: int,
    first: Ints,
    second: Ints,
    sweep: bool,
    metropolis: bool,
    m: int,
    rng: Rng,
) -> Floats:
    sites = len(first)
    change = np.zeros(3)
    joined = np.empty((nodes, -(-nodes // WORD)), dtype=np.uint64)  # a bit for each pair
    degrees = np.empty(nodes, dtype=np.int64)
    for state in states:
        joined[:] = 0
        degrees[:] = 0
        for site in range(sites):
            if state[site]:
                _toggle(joined, degrees, first[site], second[site], 1)
        for turn in range(m * sites if sweep else m):
            site = turn % sites if sweep else _pick(sites, rng)
            one, other = first[site], second[site]
            triangles = 0
            for word in range(joined.shape[1]):
                shared = joined[one, word] & joined[other, word]
                while shared:
                    shared &= shared - np.uint64(1)
                    triangles += 1
            two_stars = degrees[one] + degrees[other] - 2.0 * state[site]
            towards = 1.0 - 2.0 * state[site]
            odds = theta[0] + theta[1] * two_stars + theta[2] * triangles
            if metropolis:
                flips = rng.random() < math.exp(min(towards * odds, 0.0))
            else:
                flips = (rng.random() * (1 + math.exp(-odds)) < 1) != (state[site] == 1)
            if flips:
                state[site] ^= 1
                _toggle(joined, degrees, one, other, int(towards))
                change[0] += towards
                change[1] += towards * two_stars
                change[2] += towards * triangles
    return change


@vectorised
def _walk_colours(
    theta: Floats,
    states: States,
    neighbours: Ints,
    is_edge: Ints,
    q: int,
    sweep: bool,
    metropolis: bool,
    m: int,
    rng: Rng,
) -> Floats:
    sites, width = neighbours.shape
    change = np.zeros(2)
    agreeing = np.zeros(q, dtype=np.int64)
    weight = np.empty(q)
    for_first_colour = math.exp(theta[0])
    for_agreeing = np.exp(theta[1] * np.arange(width + 1))
    for state in states:
        for turn in range(m * sites if sweep else m):
            site = turn % sites if sweep else _pick(sites, rng)
            agreeing[:] = 0
            for slot in range(width):
                agreeing[state[neighbours[site, slot]]] += is_edge[site, slot]
            for colour in range(q):
                weight[colour] = for_agreeing[agreeing[colour]]
            weight[0] *= for_first_colour
            old = int(np.int64(state[site]))
            if metropolis:
                new = (old + 1 + _pick(q - 1, rng)) % q
                if rng.random() * weight[old] >= weight[new]:
                    new = old
            else:
                new = 0
                left = rng.random() * weight.sum() - weight[0]
                while left >= 0 and new < q - 1:
                    new += 1
                    left -= weight[new]
            state[site] = new
            change[0] += int(new == 0) - int(old == 0)
            change[1] += agreeing[new] - agreeing[old]
    return change
