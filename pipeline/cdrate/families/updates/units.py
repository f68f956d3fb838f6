"""Single visits to a fully visible Boltzmann machine. A state is a bit set, and a field a masked sum."""

import numpy as np

from cdrate.families.abilities import STEP_NANOSECONDS, CompiledUpdates, Scan
from cdrate.families.updates.visits import BLOCK, GROUP, draw_below, draw_thresholds
from cdrate.foundation.arrays import Array, Floats, Ints, States, i64, u64
from cdrate.foundation.compiling import helper, vectorised
from cdrate.foundation.llvm.bit_sets import WORD, count_where, lowest_bit, sum_where, words_for
from cdrate.foundation.llvm.float32 import f32

CACHE_LINE = 64  # bytes


class UnitUpdates(CompiledUpdates):
    def __init__(self, p: int) -> None:
        self.p = p
        # (unit, unit), flat, with rows of whole words. Padding points past the last parameter.
        first, second = np.triu_indices(p)
        table = np.full((p, WORD * words_for(p)), len(first))
        table[first, second] = table[second, first] = np.arange(len(first))
        self._parameter_of = table.ravel()

    def pack(self, states: States) -> Array:
        """Return the units as bits, in (datum, word)."""
        packed = np.zeros((len(states), words_for(self.p)), dtype="<u8")
        octets = np.packbits(states, axis=1, bitorder="little")
        packed.view(np.uint8)[:, : octets.shape[1]] = octets
        return packed

    def unpack(self, packed: Array) -> States:
        return np.unpackbits(packed.view(np.uint8), axis=1, count=self.p, bitorder="little")

    def walk(self, theta: Floats, packed: Array, scan: Scan, m: int, words: Array) -> Floats:
        span = tuple(range(packed.shape[1]))  # a tuple, whose length is compiled in
        padded = np.append(theta, 0.0)
        return _walk(padded, self._parameter_of, packed, span, scan.metropolis, m, words)[:-1]

    def nanoseconds(self, scan: Scan, m: int, chains: int) -> float:
        words = words_for(self.p)
        datum = 3 + m * (1 + 3 * words) + min(m, self.p) * 3 * words
        return STEP_NANOSECONDS + 200 * self.p * words + chains * datum


@helper
def _own_bit(unit: int, word: int, span: tuple[int, ...]) -> np.uint64:
    """Return the unit as a set, one word of it."""
    return u64(len(span) == 1 or unit // WORD == word) << u64(unit % WORD)


@vectorised
def _walk(
    theta: Floats,
    parameter_of: Ints,
    states: Array,
    span: tuple[int, ...],
    metropolis: bool,
    m: int,
    words: Array,
) -> Floats:
    """Make m visits to each datum. With its own bit set, a unit's row gives its bias and its own count too."""
    width = WORD * len(span)
    spare = np.empty(len(parameter_of) + CACHE_LINE // 4, dtype=f32)
    weights = spare[-spare.ctypes.data % CACHE_LINE // 4 :]
    for entry in range(len(parameter_of)):
        weights[entry] = theta[u64(parameter_of[entry])]
    counts = np.zeros(
        2 * len(parameter_of), dtype=np.int32
    )  # pairs that came on, then those that went off
    units = np.empty(BLOCK, dtype=np.uint32)
    thresholds = np.empty(BLOCK, dtype=f32)
    before = np.empty((GROUP, len(span)), dtype=u64)
    used = BLOCK
    for first in range(0, len(states), GROUP):
        group = min(GROUP, len(states) - first)
        for member in range(group):
            for word in range(len(span)):
                before[member, word] = states[u64(first + member), word]
        for _ in range(m):
            if used + group > BLOCK:
                draw_below(words, len(parameter_of) // width, units)
                draw_thresholds(words, metropolis, thresholds)
                used = 0
            for member in range(group):
                datum = u64(first + member)
                at = u64(used + member)
                unit = units[at]
                field = f32(-0.0)
                for word in range(len(span)):
                    on = states[datum, word] | _own_bit(unit, word, span)
                    field += sum_where(weights, unit * width + word * WORD, on)
                home = unit // WORD if len(span) > 1 else 0
                is_on = (states[datum, home] >> u64(unit % WORD)) & u64(1)
                gain = np.uint32(f32(field).view(np.uint32) ^ (is_on << u64(31))).view(f32)
                states[datum, home] ^= u64(thresholds[at] < gain) << u64(unit % WORD)
            used += group
        # Only the net flips are counted, in any order: phi depends on the state alone.
        for member in range(group):
            for home in range(len(span)):
                flipped = before[member, home] ^ states[u64(first + member), home]
                while flipped:
                    place = lowest_bit(flipped)
                    unit = home * WORD + i64(place)
                    was_on = i64(before[member, home] >> place) & 1
                    row = was_on * len(parameter_of) + unit * width
                    for word in range(len(span)):
                        on = before[member, word] | _own_bit(unit, word, span)
                        count_where(counts, row + word * WORD, on)
                    before[member, home] ^= u64(1) << place
                    flipped &= flipped - u64(1)
    change = np.zeros(len(theta))
    for entry in range(len(parameter_of)):
        change[u64(parameter_of[entry])] += counts[entry] - counts[len(parameter_of) + entry]
    return change
