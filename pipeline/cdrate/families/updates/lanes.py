"""Per-datum transitions of pairwise binary models, with a block of data in the lanes of the vector unit.

Its random scan serves any pairwise model; the other files here have faster ones for particular families.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cdrate.families.abilities import CompiledUpdates, Scan
from cdrate.families.graph import Graph
from cdrate.foundation.arrays import Array, Floats, Ints, States
from cdrate.foundation.compiling import inlined, vectorised
from cdrate.foundation.llvm.bit_sets import WORD, count_bits, positives
from cdrate.foundation.llvm.float32 import LANES, f32, fast_exp, next_bits, next_uniform


@dataclass(frozen=True, eq=False)
class Lanes(CompiledUpdates):
    """A pairwise model's compiled site updates."""

    sweep_order = "F"

    graph: Graph
    fields: Callable[[Floats], tuple[Floats, Floats]]
    moment_map: sparse.csr_array

    def pack(self, states: States) -> Array:
        return np.asarray(states, np.uint8)

    def nanoseconds(self, scan: Scan, m: int, chains: int) -> float:
        sites, width = self.graph.neighbours.shape
        if scan.sweep:
            datum = m * sites * (0.7 + 0.04 * width) + sites * (0.5 + 0.05 * width)
        else:
            datum = m * (7 + 0.1 * width) + 0.05 * sites
        return 25_000 + 8 * sites * width + max(chains, LANES) * datum

    def walk(self, theta: Floats, packed: Array, scan: Scan, m: int, words: Array) -> Floats:
        graph = self.graph
        bias, weights = (part.astype(f32) for part in self.fields(theta))
        if scan.sweep:
            moments = _sweep(packed.T, bias, weights, graph.neighbours, graph.edges, m, words)
        else:
            singles, slots = _scan(
                packed, bias, weights, graph.neighbours, graph.complete, scan.metropolis, m, words
            )
            pairs = np.bincount(
                graph.edge_of.ravel(), slots.ravel(), minlength=len(graph.edges) + 1
            )
            moments = np.concatenate([singles, pairs[:-1]])
        return self.moment_map @ moments


@inlined
def _add_moments(block: Array, used: int, edges: Ints, sign: int, bits: Array, sums: Ints) -> None:
    """Add the sums over sites and edges by counting bits, as products would cost more than the sweep."""
    sites = len(block)
    for first in range(0, used, WORD):
        in_use = ~np.uint64(0) >> np.uint64(max(first + WORD - used, 0))
        for site in range(sites):
            bits[site] = positives(block, site * LANES + first) & in_use
            sums[site] += sign * count_bits(bits[site])
        for edge in range(len(edges)):
            sums[sites + edge] += sign * count_bits(bits[edges[edge, 0]] & bits[edges[edge, 1]])


@vectorised
def _sweep(
    levels: States, bias: Array, weights: Array, neighbours: Ints, edges: Ints, m: int, words: Array
) -> Ints:
    """Make m Gibbs sweeps of `levels` (site, datum), and return the change in the sums over sites and edges."""
    sites, count = levels.shape
    block = np.zeros((sites, LANES), dtype=f32)
    field = np.empty(LANES, dtype=f32)
    bits = np.empty(sites, dtype=np.uint64)
    moments = np.zeros(sites + len(edges), dtype=np.int64)
    for start in range(0, count, LANES):
        used = min(LANES, count - start)
        for site in range(sites):
            for lane in range(used):
                block[site, lane] = levels[site, np.uint64(start + lane)]
        _add_moments(block, used, edges, -1, bits, moments)
        for _ in range(m):
            for site in range(sites):
                base = bias[site]
                for lane in range(LANES):
                    field[lane] = base
                for k in range(0, weights.shape[1], 4):
                    a, b = neighbours[site, k], neighbours[site, k + 1]
                    c, d = neighbours[site, k + 2], neighbours[site, k + 3]
                    wa, wb = weights[site, k], weights[site, k + 1]
                    wc, wd = weights[site, k + 2], weights[site, k + 3]
                    for lane in range(LANES):
                        field[lane] += (
                            wa * block[a, lane]
                            + wb * block[b, lane]
                            + wc * block[c, lane]
                            + wd * block[d, lane]
                        )
                for lane in range(LANES):
                    on = next_uniform(words, lane) * (f32(1) + fast_exp(-field[lane])) < f32(1)
                    block[site, lane] = f32(1) if on else f32(0)
        _add_moments(block, used, edges, 1, bits, moments)
        for site in range(sites):
            for lane in range(used):
                levels[site, np.uint64(start + lane)] = block[site, lane] > 0
    return moments


@vectorised
def _scan(
    levels: States,
    bias: Array,
    weights: Array,
    neighbours: Ints,
    complete: bool,
    metropolis: bool,
    m: int,
    words: Array,
) -> tuple[Floats, Floats]:
    """Make m random visits to `levels` (datum, site), and return the changes in the sums over sites and slots."""
    count, sites = levels.shape
    singles = np.zeros(sites)
    slots = np.zeros(weights.shape)
    chosen = np.empty(LANES, dtype=np.uint32)
    flipping = np.empty(LANES, dtype=np.uint32)
    gain = np.zeros(LANES, dtype=f32)  # the change in log-probability if the chosen site flips
    floor = f32(0) if metropolis else f32(1)
    for start in range(0, count, LANES):
        used = min(LANES, count - start)
        for _ in range(m):
            for lane in range(LANES):
                chosen[lane] = (
                    np.uint64(next_bits(words, lane)) * np.uint64(np.uint32(sites))
                ) >> np.uint64(32)
            for lane in range(used):
                row, site = np.uint64(start + lane), chosen[lane]
                field = bias[site]
                if complete:
                    for k in range(sites):
                        field += weights[site, k] * f32(levels[row, k])
                else:
                    for k in range(4):
                        field += weights[site, k] * f32(levels[row, neighbours[site, k]])
                    for k in range(4, weights.shape[1]):
                        field += weights[site, k] * f32(levels[row, neighbours[site, k]])
                gain[lane] = field * (f32(1) - f32(2) * f32(levels[row, site]))
            for lane in range(LANES):
                odds_against = floor + fast_exp(-gain[lane])
                flipping[lane] = next_uniform(words, lane) * odds_against < f32(1)
            flips = 0
            # Gather the flips first: a branch on each would be mispredicted.
            for lane in range(used):
                flipped = flipping[lane]
                flipping[np.uint64(flips)] = lane
                flips += int(np.int64(flipped))
            for flip in range(flips):
                row, site = np.uint64(start + flipping[flip]), chosen[flipping[flip]]
                change = 1.0 - 2.0 * levels[row, site]
                singles[site] += change
                if complete:
                    for k in range(sites):
                        slots[site, k] += change * levels[row, k]
                else:
                    for k in range(weights.shape[1]):
                        slots[site, k] += change * levels[row, neighbours[site, k]]
                levels[row, site] ^= 1
    return singles, slots
