"""Several seeds' data in vector lanes.

A lane is one position of the processor's vectors. `Rows` is an array with one column for each of
the WIDTH lanes, so that `load(counts, c)` gives the count of class c in WIDTH runs at once.

A draw's random number follows from the seed's key, the step and the draw's place in it. So runs
cannot disturb one another, and work that no run needs can be skipped.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Floats, Ints, Rng
from cdrate.foundation.compiling import helper
from cdrate.foundation.llvm.vector_math import random_words
from cdrate.foundation.llvm.vectors import WIDTH, Rows, Vector, in_lanes, load, store


class LaneSeeds(NamedTuple):
    """What differs between runs. The rows of one group of WIDTH seeds follow those of another."""

    keys: Rows  # two words for each seed
    data: Rows  # counts by class
    chains: Rows

    @classmethod
    def of(cls, counts: Ints, rngs: Sequence[Rng]) -> "LaneSeeds":
        keys = np.array([rng.bit_generator.random_raw(2) for rng in rngs])
        return cls(*map(in_lanes, (keys, counts.astype(float), counts.astype(float))))


@helper
def group_at(
    seeds: LaneSeeds, first: int, classes: int, thetas: Floats, theta: Rows
) -> tuple[Rows, Rows, Rows]:
    """Put the thetas of WIDTH runs into the lanes, and return those runs' keys, data and chains."""
    for lane in range(WIDTH):
        for j in range(len(theta)):
            theta[j, lane] = thetas[first + lane if first + lane < len(thetas) else first, j]
    group = first // WIDTH
    rows = slice(group * classes, (group + 1) * classes)
    return seeds.keys[2 * group : 2 * group + 2], seeds.data[rows], seeds.chains[rows]


@helper
def hand_over(first: int, gradient: Rows, counts: Rows, chains: Rows, gradients: Floats) -> None:
    """Copy out the gradients of WIDTH runs, and keep their chains for the next step."""
    for lane in range(min(WIDTH, len(gradients) - first)):
        for j in range(len(gradient)):
            gradients[first + lane, j] = gradient[j, lane]
    for row in range(len(chains)):
        store(chains, row, load(counts, row))


@helper
def moving_data(data: Rows, picks: Ints) -> float:
    """Return how many data move in a step: a batch, or all."""
    size = 0.0
    for row in range(len(data)):
        size += data[row, 0]
    return float(picks.shape[2]) if picks.shape[2] else size


@helper
def step_words(keys: Rows, step: int) -> Vector:
    return random_words(random_words(load(keys, 0), step) ^ load(keys, 1), 0)


@helper
def start_chains(
    picks: Ints, step: int, persistent: bool, data: Rows, chains: Rows, counts: Rows
) -> None:
    """Count the step's batch into `data`, if it has one, and fill in where its chains start."""
    if picks.shape[2]:
        for row in range(len(data)):
            store(data, row, 0.0)
        for lane in range(len(picks)):
            for pick in range(picks.shape[2]):
                data[picks[lane, step, pick], lane] += 1.0
    for row in range(len(data)):
        store(counts, row, load(chains, row) if persistent else load(data, row))
