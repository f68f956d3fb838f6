"""Site updates of the Potts model. A site's four neighbours are compared with a colour all at once."""

import math

import numpy as np

from cdrate.families.abilities import STEP_NANOSECONDS, CompiledUpdates, Scan, Tilts
from cdrate.families.graph import Graph
from cdrate.families.updates.visits import BLOCK, draw_below, draw_bits
from cdrate.foundation.arrays import Array, Floats, Ints, Rng, States, i64, u64
from cdrate.foundation.compiling import helper, vectorised
from cdrate.foundation.llvm.bit_sets import count_bits
from cdrate.foundation.llvm.float32 import lane_generators

SLOTS = 4  # neighbours of a site, at most
EACH_BYTE = 0x01010101
NO_COLOUR = 64  # marks the slots that hold no neighbour
LARGEST_ENERGY = 600  # past this, weights need scaling site by site to stay in range


class ColourUpdates(CompiledUpdates):
    def __init__(self, graph: Graph, q: int) -> None:
        self.graph = graph
        self.q = q
        absent = graph.edge_of == len(graph.edges)
        marks = ((NO_COLOUR * absent) @ (256 ** np.arange(SLOTS))).astype(np.uint32)
        # The neighbours, the marks of absent ones, and the colours: a tuple, whose length is compiled in.
        self._lattice = (graph.neighbours.astype(np.uint16), marks, tuple(range(q)))

    def walk(self, theta: Floats, packed: Array, scan: Scan, m: int, words: Array) -> Floats:
        field, coupling = map(float, theta)
        visits = m * packed.shape[1] if scan.sweep else m
        return _walk(field, coupling, packed, *self._lattice, *scan, visits, words, None)

    def nanoseconds(self, scan: Scan, m: int, chains: int) -> float:
        sites = len(self.graph.neighbours)
        visits = m * sites if scan.sweep else m
        visit = 6 if scan.metropolis else 4 + self.q
        return STEP_NANOSECONDS + chains * (visits * visit + 0.05 * sites)

    def tilted_sweep(self, theta: Floats, tilts: Tilts, states: States, rng: Rng) -> None:
        field, coupling = map(float, theta)
        words = lane_generators(rng)
        factors = Tilts(np.exp(tilts.energies), tilts.origins)
        _walk(field, coupling, states, *self._lattice, True, False, states.shape[1], words, factors)


@helper
def _agreeing(around: int, colour: int) -> int:
    """Return how many of four bytes, each below 128, equal the colour."""
    differences = around ^ (colour * EACH_BYTE)
    return count_bits((0x80 * EACH_BYTE - differences) & (0x80 * EACH_BYTE))


@helper
def _energy(field: float, coupling: float, around: int, colour: int) -> float:
    return coupling * _agreeing(around, colour) + (field if colour == 0 else 0.0)


@vectorised
def _walk(
    field: float,
    coupling: float,
    states: States,
    neighbours: Ints,
    marks: Ints,
    colours: tuple[int, ...],
    sweep: bool,
    metropolis: bool,
    visits: int,
    words: Array,
    factors: Tilts | None,
) -> Floats:
    """Return the changes in the counts of colour 0 and of agreeing edges. `factors` are exp(tilts)."""
    q = len(colours)
    weight_of = np.empty((2, SLOTS + 1))  # by whether the colour is 0, and its agreeing neighbours
    for agreeing in range(SLOTS + 1):
        weight_of[0, agreeing] = math.exp(coupling * agreeing)
        weight_of[1, agreeing] = math.exp(coupling * agreeing + field)
    in_range = abs(field) + SLOTS * abs(coupling) < LARGEST_ENERGY
    running = np.empty(q)
    sites = np.empty(BLOCK, dtype=np.uint32)
    shifts = np.empty(BLOCK, dtype=np.uint32)
    uniforms = np.empty(BLOCK, dtype=np.uint32)
    used = BLOCK
    in_order = 0
    more_zeros = more_agreeing = 0
    for datum in range(len(states)):
        left = visits
        while left:
            if used == BLOCK:
                if sweep:
                    for at in range(BLOCK):
                        sites[at] = in_order
                        in_order = 0 if in_order + 1 == len(marks) else in_order + 1
                else:
                    draw_below(words, len(marks), sites)
                if metropolis:
                    draw_below(words, q - 1, shifts)
                draw_bits(words, uniforms)
                used = 0
            taken = min(left, BLOCK - used)
            for turn in range(taken):
                at = u64(used + turn)
                site = sites[at]
                around = i64(marks[site])
                for slot in range(SLOTS):
                    around |= i64(states[datum, neighbours[site, slot]]) << (8 * slot)
                old = i64(states[datum, site])
                uniform = (uniforms[at] + 0.5) * 2.0**-32
                if metropolis:
                    proposed = old + 1 + shifts[at]
                    proposed -= q * (proposed >= q)
                    if in_range:
                        before = weight_of[u64(old == 0), _agreeing(around, old)]
                        after = weight_of[u64(proposed == 0), _agreeing(around, proposed)]
                    else:
                        gain = _energy(field, coupling, around, proposed)
                        before = 1.0
                        after = math.exp(gain - _energy(field, coupling, around, old))
                    new = old + (proposed - old) * (uniform * before < after)
                else:
                    highest = -math.inf
                    if not in_range:
                        for colour in range(q):
                            highest = max(highest, _energy(field, coupling, around, colour))
                    total = 0.0
                    for colour in range(q):
                        if in_range:
                            weight = weight_of[u64(colour == 0), _agreeing(around, colour)]
                        else:
                            weight = math.exp(_energy(field, coupling, around, colour) - highest)
                        if factors is not None:
                            weight *= factors.energies[factors.origins[datum], site, colour]
                        total += weight
                        running[colour] = total
                    new = 0
                    for colour in range(q - 1):
                        new += running[colour] <= uniform * total
                states[datum, site] = new
                more_zeros += i64(new == 0) - i64(old == 0)
                more_agreeing += _agreeing(around, new) - _agreeing(around, old)
            used += taken
            left -= taken
    return np.array([float(more_zeros), float(more_agreeing)])
