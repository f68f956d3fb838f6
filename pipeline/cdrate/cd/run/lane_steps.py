"""Steps on counts, with one seed in each vector lane, at a cost that does not grow with n.

A lane is one position of the processor's vectors. `Rows` is an array with one column for each of
the WIDTH lanes, so that `load(counts, c)` gives the count of class c in WIDTH runs at once.

A draw's random number follows from the seed's key, the step and the draw's place in it. So runs
cannot disturb one another, and work that no run needs can be skipped.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cdrate.cd.run.boundary import Boundary, project
from cdrate.cd.run.hidden_lanes import LayerMoves, hidden_gradient
from cdrate.cd.run.lane_transitions import ClassMoves, class_gradient
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.step_rules import StepState, take_step
from cdrate.families import Dataset
from cdrate.foundation.arrays import Floats, Ints, Mask, Rng
from cdrate.foundation.compiling import compiled, helper
from cdrate.foundation.llvm.vector_math import random_words
from cdrate.foundation.llvm.vectors import (
    WIDTH,
    Rows,
    Vector,
    any_of,
    everywhere,
    in_lanes,
    lane_of,
    load,
    rows_of_lanes,
    store,
    where,
)


class LaneSeeds(NamedTuple):
    """What differs between runs. The rows of one group of WIDTH seeds follow those of another."""

    keys: Rows  # two words for each seed
    data: Rows  # counts by class
    chains: Rows
    counts: Rows  # of one group's chains, on their way
    persistent: bool


class LaneSteps:
    """Runs that differ only in their data, their start and their random numbers."""

    def __init__(
        self,
        moves: ClassMoves | LayerMoves,
        settings: RunSettings,
        datasets: Sequence[Dataset],
        rngs: Sequence[Rng],
    ) -> None:
        # Numba compiles only the gradient of those moves that are not None.
        self.by_class = moves if isinstance(moves, ClassMoves) else None
        self.by_layer = moves if isinstance(moves, LayerMoves) else None
        self.boundary = settings.boundary
        self.taken = 0
        keys = np.array([rng.bit_generator.random_raw(2) for rng in rngs])
        data = np.array([each.counts for each in datasets], dtype=float)
        counts, persistent = rows_of_lanes(data.shape[1]), settings.method.keeps_chains
        self.seeds = LaneSeeds(in_lanes(keys), in_lanes(data), in_lanes(data), counts, persistent)
        self.scratch = rows_of_lanes(settings.model.dimension)
        optimizer = settings.optimizer
        self.step_state = optimizer.step_state(self.scratch) if optimizer.is_compiled else None

    def advance(self, thetas: Floats, etas: Floats, picks: Ints) -> tuple[Floats, Mask]:
        """Take a block of steps in up to WIDTH runs, with a built-in optimizer."""
        assert self.by_class is not None and self.step_state is not None
        runs, dimension = thetas.shape
        one_theta = np.empty(dimension) if self.boundary.projects else None
        iterates = rows_of_lanes(len(etas) * dimension)
        frozen = np.zeros((len(etas), WIDTH), dtype=bool)
        _advance(
            self.by_class, self.seeds, self.boundary, one_theta, self.step_state, self.taken,
            in_lanes(thetas), etas, picks, iterates, frozen,
        )  # fmt: skip
        self.taken += len(etas)
        by_run = iterates.reshape(len(etas), dimension, WIDTH).transpose(2, 0, 1)
        return by_run[:runs], frozen.T[:runs]

    def gradients(self, thetas: Floats, picks: Ints, step: int) -> Floats:
        """Return one step's gradients in any number of runs, for an optimizer in Python."""
        gradients = np.empty(thetas.shape)
        fixed = (self.by_class, self.by_layer, self.seeds, self.scratch)
        _gradients(*fixed, self.taken, thetas, picks, step, gradients)
        self.taken += 1
        return gradients


@compiled
def _advance(
    moves: ClassMoves,
    seeds: LaneSeeds,
    boundary: Boundary,
    one_theta: Floats | None,  # room for projecting, which is compiled only where it is given
    step_state: StepState,
    taken: int,
    theta: Rows,
    etas: Floats,
    picks: Ints,
    iterates: Rows,
    frozen: Mask,
) -> None:
    """Take the steps of the optimizer. A run's iterates are NaN after the first that is not finite."""
    _, data, chains, counts, persistent = seeds
    gradient = step_state.gradient
    dimension = len(theta)
    for step in range(len(etas)):
        # Find the runs that take this step.
        squared_norm = everywhere(0.0)
        nan_if_diverged = everywhere(0.0)
        for j in range(dimension):
            squared_norm += boundary.weights[j] * load(theta, j) * load(theta, j)
            nan_if_diverged += 0.0 * load(theta, j)
        free = nan_if_diverged == 0.0
        if boundary.reach > 0:  # rule (11)
            room = boundary.radius - math.sqrt(squared_norm)
            freezes = free & (room <= etas[step] * boundary.reach)
            free &= ~freezes
            for lane in range(WIDTH):
                frozen[step, lane] = lane_of(freezes, lane)

        if any_of(free):
            size, words = _start_step(seeds, picks, step, taken + step)
            class_gradient(moves, theta, data, counts, size, words, gradient)
            if persistent:
                for row in range(len(data)):
                    store(chains, row, where(free, load(counts, row), load(chains, row)))
            for j in range(dimension):
                store(gradient, j, where(free, load(gradient, j), 0.0))
            take_step(theta, etas[step], *step_state[:])
            if one_theta is not None:
                _project(boundary, theta, one_theta)

        for j in range(dimension):
            store(iterates, step * dimension + j, load(theta, j) + nan_if_diverged)


@helper
def _project(boundary: Boundary, theta: Rows, one_theta: Floats) -> None:
    for lane in range(WIDTH):
        for j in range(len(theta)):
            one_theta[j] = theta[j, lane]
        project(boundary.weights, boundary.radius, one_theta)
        for j in range(len(theta)):
            theta[j, lane] = one_theta[j]


@compiled
def _gradients(
    by_class: ClassMoves | None,
    by_layer: LayerMoves | None,
    seeds: LaneSeeds,
    scratch: Rows,  # for a group's thetas, and then its gradients
    taken: int,
    thetas: Floats,
    picks: Ints,
    step: int,
    gradients: Floats,
) -> None:
    """Fill in g of equation (5) at each run's theta, for WIDTH runs at a time."""
    runs, dimension = thetas.shape
    counts = seeds.counts
    for first in range(0, runs, WIDTH):
        for lane in range(WIDTH):
            for j in range(dimension):
                scratch[j, lane] = thetas[first + lane if first + lane < runs else first, j]
        at = first // WIDTH
        rows = slice(at * len(counts), (at + 1) * len(counts))
        keys, data, chains = seeds.keys[2 * at : 2 * at + 2], seeds.data[rows], seeds.chains[rows]
        group = LaneSeeds(keys, data, chains, counts, seeds.persistent)

        size, words = _start_step(group, picks[first : first + WIDTH], step, taken)
        if by_class is not None:
            class_gradient(by_class, scratch, data, counts, size, words, scratch)
        if by_layer is not None:
            hidden_gradient(by_layer, scratch, data, counts, size, words, scratch)

        for lane in range(min(WIDTH, runs - first)):
            for j in range(dimension):
                gradients[first + lane, j] = scratch[j, lane]
        for row in range(len(counts)):
            store(chains, row, load(counts, row))


@helper
def _start_step(group: LaneSeeds, picks: Ints, step: int, taken: int) -> tuple[float, Vector]:
    """Count the step's batch into the data, if it has one, and fill in where its chains start.

    Return how many data move, and the words from which the step's random numbers follow.
    """
    keys, data, chains, counts, persistent = group
    if picks.shape[2]:
        for row in range(len(data)):
            store(data, row, 0.0)
        for lane in range(len(picks)):
            for pick in range(picks.shape[2]):
                data[picks[lane, step, pick], lane] += 1.0
    size = 0.0
    for row in range(len(data)):
        size += data[row, 0]
        store(counts, row, load(chains, row) if persistent else load(data, row))
    return size, random_words(random_words(load(keys, 0), taken) ^ load(keys, 1), 0)
