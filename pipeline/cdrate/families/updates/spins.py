"""Single visits to Ising spins. A spin and its neighbours make one of a few cases, whose chances are tabled."""

import math

import numpy as np

from cdrate.families.abilities import STEP_NANOSECONDS, CompiledUpdates, Scan
from cdrate.families.graph import Graph
from cdrate.families.updates.visits import BLOCK, draw_below, draw_bits
from cdrate.foundation.arrays import Array, Floats, Ints, States, i64, u64
from cdrate.foundation.compiling import vectorised

SLOTS = 4  # neighbours of a site, at most. An empty slot points at the site itself
# A case is (empty slots, the sum of the slots' levels, the site's own level), in counting order.
CASES = (SLOTS, SLOTS + 1, 2)


def _flip_changes() -> Floats:
    """Return what flipping a spin adds to phi, as (case, param)."""
    empty, total, own = np.indices(CASES).reshape(3, -1)
    around = 2 * (total - empty * own) - (SLOTS - empty)
    towards = 2.0 - 4.0 * own
    return np.column_stack([towards, towards * around])


FLIP_CHANGES = _flip_changes()


class SpinUpdates(CompiledUpdates):
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        empty = (graph.edge_of == len(graph.edges)).sum(axis=1)
        first_cases = empty * CASES[1] * CASES[2]  # of each site
        self._lattice = (graph.neighbours.astype(np.uint16), first_cases.astype(np.uint8))

    def walk(self, theta: Floats, packed: Array, scan: Scan, m: int, words: Array) -> Floats:
        gains = FLIP_CHANGES @ theta
        return _count_flips(gains, packed, *self._lattice, scan.metropolis, m, words) @ FLIP_CHANGES

    def nanoseconds(self, scan: Scan, m: int, chains: int) -> float:
        return STEP_NANOSECONDS + chains * (2 + 2.5 * m + 0.05 * len(self.graph.neighbours))


@vectorised
def _count_flips(
    gains: Floats,
    states: States,
    neighbours: Ints,
    first_cases: Ints,
    metropolis: bool,
    m: int,
    words: Array,
) -> Ints:
    """Make m visits to each datum, and returns how many flips there were in each case."""
    limits = np.zeros(len(gains), dtype=np.int64)  # a flip's chance, in units of 2^-32
    for case in range(len(gains)):
        odds_against = math.exp(-gains[case])
        chance = 1 / max(odds_against, 1.0) if metropolis else 1 / (1 + odds_against)
        if chance > 0:
            limits[case] = int(chance * 2.0**32 + 0.5)
    counts = np.zeros(len(gains), dtype=np.int64)
    slots = neighbours.ravel()
    sites = np.empty(BLOCK, dtype=np.uint32)
    uniforms = np.empty(BLOCK, dtype=np.uint32)
    used = BLOCK
    for datum in range(len(states)):
        left = m
        while left:
            if used == BLOCK:
                draw_below(words, len(first_cases), sites)
                draw_bits(words, uniforms)
                used = 0
            taken = min(left, BLOCK - used)
            for turn in range(taken):
                at = u64(used + turn)
                site = sites[at]
                own = states[datum, site]
                total = 0
                for slot in range(SLOTS):
                    total += states[datum, slots[SLOTS * site + slot]]
                case = first_cases[site] + 2 * total + own
                flips = i64(uniforms[at] < limits[case])
                states[datum, site] = own ^ flips
                counts[case] += flips
            used += taken
            left -= taken
    return counts
