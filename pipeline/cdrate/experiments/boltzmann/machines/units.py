"""The compiled step of block Gibbs sampling: from a layer's input to its probabilities and a draw."""

import numpy as np

from cdrate.foundation.arrays import Array, Rng
from cdrate.foundation.compiling import vectorised
from cdrate.foundation.float32 import LANES, f32, fast_exp, lane_generators, next_uniform


@vectorised
def _logistic(values: Array, bias: Array, scale: np.float32) -> None:
    for row in range(values.shape[0]):
        for unit in range(values.shape[1]):
            values[row, unit] = f32(1) / (
                f32(1) + fast_exp(-(scale * values[row, unit] + bias[unit]))
            )


@vectorised
def _draw(chances: Array, words: Array, drawn: Array) -> None:
    for start in range(0, len(chances), LANES):
        for lane in range(min(LANES, len(chances) - start)):
            at = np.uint64(start + lane)
            drawn[at] = f32(1) if next_uniform(words, lane) < chances[at] else f32(0)


def logistic(inputs: Array, bias: Array, scale: float = 1.0) -> Array:
    """1 / (1 + exp(-(scale inputs + bias))), written over `inputs`. Double precision stays exact."""
    if inputs.dtype != f32:
        return 0.5 + 0.5 * np.tanh(0.5 * (scale * inputs + bias))
    _logistic(inputs, bias, f32(scale))
    return inputs


class Coins:
    """Bernoulli draws at vector speed."""

    def __init__(self, rng: Rng) -> None:
        self.words = lane_generators(rng)

    def toss(self, chances: Array) -> Array:
        drawn = np.empty(chances.shape, dtype=chances.dtype)
        _draw(np.ascontiguousarray(chances).reshape(-1), self.words, drawn.reshape(-1))
        return drawn
