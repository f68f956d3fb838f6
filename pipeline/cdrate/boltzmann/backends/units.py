"""The compiled step of block Gibbs sampling: from a layer's input to its probabilities and a draw."""

import itertools

import numpy as np

from cdrate.boltzmann.backends.contract import Coins
from cdrate.foundation.arrays import Array, Rng
from cdrate.foundation.compiling import vectorised
from cdrate.foundation.llvm.float32 import LANES, f32, fast_exp, lane_generators, next_uniform

TEAM = 16  # chains that share a set of generators
FEWEST_TEAMS = 2  # that are worth a thread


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


@vectorised
def _draw_in_teams(chances: Array, words: Array, drawn: Array, entries: int) -> None:
    for team in range(len(words)):
        first, last = team * entries, (team + 1) * entries
        _draw(chances[first:last], words[team], drawn[first:last])


def logistic(inputs: Array, bias: Array, scale: float = 1.0) -> Array:
    """Return 1 / (1 + exp(-(scale inputs + bias))), written over `inputs`. Double precision stays exact."""
    if inputs.dtype != f32:
        return 0.5 + 0.5 * np.tanh(0.5 * (scale * inputs + bias))
    _logistic(inputs, bias, f32(scale))
    return inputs


class _TeamCoins(Coins):
    """Bernoulli draws at vector speed. Each set of generators serves a team of rows; by default, all."""

    def __init__(self, words: Array, team: int | None = None) -> None:
        self.words = words
        self.team = team

    def toss(self, chances: Array) -> Array:
        drawn = np.empty(chances.shape, dtype=chances.dtype)
        entries = self.team * chances.shape[1] if self.team else chances.size
        _draw_in_teams(chances.ravel(), self.words, drawn.reshape(-1), entries)
        return drawn


class SharedCoins(_TeamCoins):
    """Each team of chains has its own generators, so threads change no draw."""

    def __init__(self, rng: Rng, threads: int) -> None:
        super().__init__(lane_generators(rng)[None])
        self.rng = rng
        self.threads = threads
        self.team_words = self.words[:0]

    def shared_out(self, rows: int) -> list[tuple[slice, Coins]]:
        teams = -(-rows // TEAM)
        if teams > len(self.team_words):
            self.team_words = np.array([lane_generators(self.rng) for _ in range(teams)])
        shares = max(1, min(self.threads, teams // FEWEST_TEAMS))
        ends = [teams * share // shares for share in range(shares + 1)]
        return [
            (slice(first * TEAM, last * TEAM), _TeamCoins(self.team_words[first:last], TEAM))
            for first, last in itertools.pairwise(ends)
        ]
