"""Graphs as one bit set of neighbours for each node: a toggle's statistics are population counts."""

import math

import numpy as np

from cdrate.families.abilities import STEP_NANOSECONDS, CompiledUpdates, Scan, Tilts
from cdrate.families.updates.visits import BLOCK, GROUP, draw_below, draw_thresholds
from cdrate.foundation.arrays import Array, Floats, Ints, Rng, States, i64, u64
from cdrate.foundation.compiling import compiled, helper, vectorised
from cdrate.foundation.llvm.bit_sets import WORD, count_bits, words_for
from cdrate.foundation.llvm.float32 import lane_generators

# The length of a tuple is known to the compiler, which then unrolls the loops over a node's words.
Span = tuple[int, ...]


class GraphUpdates(CompiledUpdates):
    def __init__(self, nodes: int, terms: list[int]) -> None:
        self.nodes = nodes
        self.terms = terms  # the model's, as positions among edges, two-stars and triangles
        self._ends = np.column_stack(np.triu_indices(nodes, 1)).astype(np.uint8)  # (site, end)
        self._span: Span = tuple(range(words_for(nodes)))

    def _of_all_terms(self, theta: Floats) -> Floats:
        full = np.zeros(3)
        full[self.terms] = theta
        return full

    def pack(self, states: States) -> Array:
        """Return the graphs as (datum, word), with each node's set of neighbours in turn."""
        if len(states) > 1 and not states.strides[0]:  # views of one graph
            return np.repeat(self.pack(states[:1]), len(states), axis=0)
        graphs = np.zeros((len(states), self.nodes * len(self._span)), dtype=u64)
        _pack(super().pack(states), self._ends, self._span, graphs)
        return graphs

    def unpack(self, packed: Array) -> States:
        states = np.empty((len(packed), len(self._ends)), dtype=np.uint8)
        _unpack(packed, self._ends, self._span, states)
        return states

    def statistics(self, states: States) -> Floats:
        counts = np.zeros((len(states), 3))
        _count(self.pack(states), self._ends, self._span, counts)
        return np.ascontiguousarray(counts[:, self.terms])

    def change(self, states: States, sites: Ints) -> Floats:
        """Return what each datum's chosen edge adds to phi. The rows may be views of one graph."""
        graphs = self.pack(states if states.strides[0] else states[:1])
        counts = np.ones((len(states), 3))
        _changes(graphs, self._ends[sites], self._span, counts)
        return np.ascontiguousarray(counts[:, self.terms])

    def walk(self, theta: Floats, packed: Array, scan: Scan, m: int, words: Array) -> Floats:
        full = self._of_all_terms(theta)
        return _walk(full, packed, self._ends, self._span, *scan, m, words, None)[self.terms]

    def nanoseconds(self, scan: Scan, m: int, chains: int) -> float:
        visits = m * math.comb(self.nodes, 2) if scan.sweep else m
        words = len(self._span)
        return STEP_NANOSECONDS + chains * (visits * (3 + words) + 0.4 * self.nodes * words)

    def tilted_sweep(self, theta: Floats, tilts: Tilts, states: States, rng: Rng) -> None:
        packed = self.pack(states)
        full = self._of_all_terms(theta)
        _walk(full, packed, self._ends, self._span, True, False, 1, lane_generators(rng), tilts)
        states[...] = self.unpack(packed)

    def bounding_sweep(self, theta: Floats, low: Array, high: Array, rng: Rng) -> None:
        full = self._of_all_terms(theta)
        _bounding_sweep(full, low, high, self._ends, self._span, lane_generators(rng))


@helper
def _place(node: int, member: int, span: Span) -> int:
    """Return the place of the word that says whether `member` is a neighbour of the node."""
    return node * len(span) + (member // WORD if len(span) > 1 else 0)


@helper
def _joined(graphs: Array, datum: int, one: int, other: int, span: Span) -> int:
    return i64(graphs[datum, _place(one, other, span)] >> u64(other % WORD)) & 1


@helper
def _toggle(graphs: Array, datum: int, one: int, other: int, span: Span, flips: int) -> None:
    """Flip an edge if `flips` is 1, with no branch, which would be mispredicted."""
    graphs[datum, _place(one, other, span)] ^= u64(flips) << u64(other % WORD)
    graphs[datum, _place(other, one, span)] ^= u64(flips) << u64(one % WORD)


@helper
def _around(graphs: Array, datum: int, one: int, other: int, span: Span) -> tuple[int, int, int]:
    """Return whether the pair is joined, and the two-stars and triangles that its edge is or would be in."""
    joined = _joined(graphs, datum, one, other, span)
    two_stars = -2 * joined
    triangles = 0
    for word in range(len(span)):
        left = graphs[datum, one * len(span) + word]
        right = graphs[datum, other * len(span) + word]
        two_stars += count_bits(left) + count_bits(right)
        triangles += count_bits(left & right)
    return joined, two_stars, triangles


@compiled
def _pack(states: States, ends: Ints, span: Span, graphs: Array) -> None:
    for first in range(0, len(states), GROUP):
        for site in range(len(ends)):
            for datum in range(first, min(first + GROUP, len(states))):
                _toggle(graphs, u64(datum), ends[site, 0], ends[site, 1], span, states[datum, site])


@compiled
def _unpack(graphs: Array, ends: Ints, span: Span, states: States) -> None:
    for datum in range(len(states)):
        for site in range(len(ends)):
            states[datum, site] = _joined(graphs, datum, ends[site, 0], ends[site, 1], span)


@compiled
def _count(graphs: Array, ends: Ints, span: Span, counts: Floats) -> None:
    """Count edges, two-stars and triangles. Each is met once for every edge that it has."""
    for datum in range(len(graphs)):
        edges = all_two_stars = all_triangles = 0
        for site in range(len(ends)):
            joined, two_stars, triangles = _around(
                graphs, datum, ends[site, 0], ends[site, 1], span
            )
            edges += joined
            all_two_stars += joined * two_stars
            all_triangles += joined * triangles
        counts[datum, 0] = edges
        counts[datum, 1] = all_two_stars // 2
        counts[datum, 2] = all_triangles // 3


@compiled
def _changes(graphs: Array, ends: Ints, span: Span, counts: Floats) -> None:
    for at in range(len(ends)):
        _, counts[at, 1], counts[at, 2] = _around(
            graphs, at % len(graphs), ends[at, 0], ends[at, 1], span
        )


@vectorised
def _walk(
    theta: Floats,
    graphs: Array,
    ends: Ints,
    span: Span,
    sweep: bool,
    metropolis: bool,
    m: int,
    words: Array,
    tilts: Tilts | None,
) -> Floats:
    """Return the changes in the counts of edges, two-stars and triangles."""
    for_edge, for_two_star, for_triangle = theta
    sites = np.zeros(BLOCK, dtype=np.uint32)
    thresholds = np.empty(BLOCK, dtype=np.float32)
    used = BLOCK
    more_edges = more_two_stars = more_triangles = 0
    for first in range(0, len(graphs), GROUP):
        group = min(GROUP, len(graphs) - first)
        for _ in range(m):
            for in_order in range(len(ends) if sweep else 1):
                if used + group > BLOCK:
                    if not sweep:
                        draw_below(words, len(ends), sites)
                    draw_thresholds(words, metropolis, thresholds)
                    used = 0
                for member in range(group):
                    datum = u64(first + member)
                    at = u64(used + member)
                    site = u64(in_order + sites[at])  # one of the two is always zero
                    one = ends[site, 0]
                    other = ends[site, 1]
                    joined, two_stars, triangles = _around(graphs, datum, one, other, span)
                    odds = for_edge + for_two_star * two_stars + for_triangle * triangles
                    if tilts is not None:
                        tilt = tilts.energies[tilts.origins[datum], site]
                        odds += tilt[1] - tilt[0]
                    towards = 1 - 2 * joined
                    flips = i64(thresholds[at] < towards * odds)
                    _toggle(graphs, datum, one, other, span, flips)
                    change = towards & -flips
                    more_edges += change
                    more_two_stars += change * two_stars
                    more_triangles += change * triangles
                used += group
    return np.array([float(more_edges), float(more_two_stars), float(more_triangles)])


@vectorised
def _bounding_sweep(
    theta: Floats, low: Array, high: Array, ends: Ints, span: Span, words: Array
) -> None:
    """Sweep the least and the greatest graph that a Gibbs chain can be in.

    Both statistics of an edge grow with the graph, so each term's extremes are at those two.
    """
    for_edge, for_two_star, for_triangle = theta
    thresholds = np.empty(BLOCK, dtype=np.float32)
    used = BLOCK
    for first in range(0, len(low), GROUP):
        group = min(GROUP, len(low) - first)
        for site in range(len(ends)):
            one = ends[site, 0]
            other = ends[site, 1]
            if used + group > BLOCK:
                draw_thresholds(words, False, thresholds)
                used = 0
            for member in range(group):
                datum = u64(first + member)
                in_low, few_stars, few_triangles = _around(low, datum, one, other, span)
                in_high, most_stars, most_triangles = _around(high, datum, one, other, span)
                stars = (for_two_star * few_stars, for_two_star * most_stars)
                triangles = (for_triangle * few_triangles, for_triangle * most_triangles)
                threshold = thresholds[u64(used + member)] - for_edge
                surely = threshold < min(stars) + min(triangles)
                possibly = threshold < max(stars) + max(triangles)
                _toggle(low, datum, one, other, span, in_low ^ i64(surely))
                _toggle(high, datum, one, other, span, in_high ^ i64(possibly))
            used += group
