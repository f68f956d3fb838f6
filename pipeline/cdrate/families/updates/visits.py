"""The random part of site visits, drawn in the lanes of the vector unit, a block ahead of the chains.

Gibbs sampling flips a site when a logistic draw lies below the gain in log-probability, and Metropolis
when the log of a uniform draw does. Neither draw depends on the state, so a chain needs no exponential.
"""

import numpy as np

from cdrate.foundation.arrays import Array
from cdrate.foundation.compiling import compiled, inlined
from cdrate.foundation.llvm.float32 import LANES, f32, next_bits, u32

BLOCK = 4 * LANES  # visits
GROUP = 16  # chains that take turns, so that the processor need not wait for one visit's outcome
ROOT_OF_A_HALF = 0x3F3504F3  # the bits of that float32
LOG_2 = 0.6931471805599453


@inlined
def fast_log(x: np.float32) -> np.float32:
    """Approximate log x for positive normal x, within 2e-7, or a relative 2e-7 if that is more."""
    bits = f32(x).view(np.int32)
    power = np.int32(np.int32(bits - np.int32(ROOT_OF_A_HALF)) >> np.int32(23))
    near_one = np.int32(bits - np.int32(power << np.int32(23))).view(np.float32)
    ratio = (near_one - f32(1)) / (near_one + f32(1))
    square = ratio * ratio
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return ratio * series + f32(power) * f32(LOG_2)


@compiled
def draw_bits(words: Array, bits: Array) -> None:
    """Draw uniform 32-bit numbers."""
    for first in range(0, BLOCK, LANES):
        for lane in range(LANES):
            bits[np.uint64(first + lane)] = next_bits(words, lane)


@compiled
def draw_below(words: Array, count: int, picks: Array) -> None:
    """Draw uniform picks among `count` things."""
    draw_bits(words, picks)
    for at in range(BLOCK):
        picks[at] = (np.uint64(picks[at]) * np.uint64(u32(count))) >> np.uint64(32)


@compiled
def draw_thresholds(words: Array, metropolis: bool, thresholds: Array) -> None:
    """Draw the thresholds that the gain of each visit's flip must exceed."""
    for first in range(0, BLOCK, LANES):
        for lane in range(LANES):
            bits = next_bits(words, lane)
            below = f32(bits) + f32(0.5)
            above = f32(2.0**32) if metropolis else f32(u32(~bits)) + f32(0.5)
            thresholds[np.uint64(first + lane)] = fast_log(below / above)
