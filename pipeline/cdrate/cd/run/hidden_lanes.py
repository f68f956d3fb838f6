"""The gradient of an RBM from the counts of its visible states, with one seed in each vector lane.

A transition draws the hidden states' counts from the visible ones, and back. It is exact in
distribution, at a cost free of n.
"""

from typing import Any

import numpy as np

from cdrate.cd.run.lane_draws import binomials
from cdrate.cd.run.lane_plans import DRAW_NANOSECONDS
from cdrate.cd.run.lane_steps import (
    LaneSeeds,
    group_at,
    hand_over,
    moving_data,
    start_chains,
    step_words,
)
from cdrate.cd.run.settings import RunSettings
from cdrate.families.abilities import HiddenUnits
from cdrate.foundation.arrays import Floats, Ints
from cdrate.foundation.compiling import compiled, helper, subroutine
from cdrate.foundation.llvm.vector_math import exp_of_negative, random_words, uniforms
from cdrate.foundation.llvm.vectors import (
    WIDTH,
    Rows,
    Vector,
    any_of,
    load,
    rows_of_lanes,
    store,
    where,
)

CALL_NANOSECONDS = 10_000  # of Python, around one step


def hidden_nanoseconds(machine: HiddenUnits, m: int, chains: int) -> float:
    """Return the rough cost of a step, for all lanes together."""
    draws = 2 ** (machine.visible + machine.hidden + 1)
    busy = min(draws, WIDTH * chains * (machine.visible + machine.hidden))
    features = 2**machine.visible * machine.hidden * (10 + machine.visible)
    return CALL_NANOSECONDS + features + m * (2 * draws + DRAW_NANOSECONDS * busy)


class HiddenGradients:
    """The gradients of any number of runs, one step at a time."""

    def __init__(self, settings: RunSettings, seeds: LaneSeeds) -> None:
        machine = settings.model.latent
        assert machine is not None
        visible, hidden = machine.visible, machine.hidden
        sizes = (
            settings.model.dimension, 2**visible, 2**hidden, 2 ** max(visible, hidden),
            2**visible * hidden, 2**hidden * visible,
        )  # fmt: skip
        self.fixed: Any = (
            visible,
            hidden,
            settings.m,
            settings.method.keeps_chains,
            *seeds,
            *map(rows_of_lanes, sizes),
        )
        self.taken = 0

    def __call__(self, thetas: Floats, picks: Ints, step: int) -> Floats:
        gradients = np.empty(thetas.shape)
        arguments: Any = (*self.fixed, self.taken, thetas, picks, step, gradients)
        _gradients(*arguments)
        self.taken += 1
        return gradients


@compiled
def _gradients(
    visible: int,
    hidden: int,
    m: int,
    persistent: bool,
    all_keys: Rows,
    all_data: Rows,
    all_chains: Rows,
    theta: Rows,
    counts: Rows,  # of the visible states
    hidden_counts: Rows,
    tree: Rows,
    upward: Rows,  # P(h_j | v), as (v, j)
    downward: Rows,  # P(v_i | h), as (h, i)
    taken: int,
    thetas: Floats,
    picks: Ints,
    step: int,
    gradients: Floats,
) -> None:
    """Fill in the data's mean of the features, less their mean after m transitions, at each run's theta."""
    seeds = LaneSeeds(all_keys, all_data, all_chains)
    weights = visible + hidden  # where they start in theta
    for first in range(0, len(thetas), WIDTH):
        keys, data, chains = group_at(seeds, first, len(counts), thetas, theta)
        size = moving_data(data, picks)
        start_chains(picks[first : first + WIDTH], step, persistent, data, chains, counts)
        _fill_chances(theta[visible:weights], theta[weights:], visible, hidden, 1, upward)
        _fill_chances(theta[:visible], theta[weights:], hidden, 1, hidden, downward)
        words = step_words(keys, taken)
        for turn in range(m):
            _spread(counts, upward, random_words(words, 2 * turn), tree, hidden_counts)
            _spread(hidden_counts, downward, random_words(words, 2 * turn + 1), tree, counts)
        for j in range(len(theta)):
            store(theta, j, 0.0)
        for state in range(len(counts)):
            lost = (load(data, state) - load(counts, state)) / size
            for j in range(hidden):
                _add(theta, visible + j, lost * load(upward, state * hidden + j))
            for i in range(visible):
                if state >> (visible - 1 - i) & 1:
                    _add(theta, i, lost)
                    for j in range(hidden):
                        _add(
                            theta, weights + i * hidden + j, lost * load(upward, state * hidden + j)
                        )
        hand_over(first, theta, counts, chains, gradients)


@helper
def _add(rows: Rows, row: int, more: Vector) -> None:
    store(rows, row, load(rows, row) + more)


@subroutine
def _fill_chances(
    biases: Rows, weights: Rows, sources: int, source_stride: int, unit_stride: int, chances: Rows
) -> None:
    """Fill in the chance that each unit of a layer is on, given each state of the other layer's units."""
    units = len(biases)
    for unit in range(units):
        store(chances, unit, load(biases, unit))
    for bit in range(sources):
        for state in range(1 << bit):
            for unit in range(units):
                weight = load(weights, (sources - 1 - bit) * source_stride + unit * unit_stride)
                store(
                    chances,
                    (state + (1 << bit)) * units + unit,
                    load(chances, state * units + unit) + weight,
                )
    for row in range(len(chances)):
        odds = load(chances, row)
        small = exp_of_negative(where(odds > 0.0, 0.0 - odds, odds))
        store(chances, row, where(odds > 0.0, 1.0, small) / (1.0 + small))


@subroutine
def _spread(counts: Rows, chances: Rows, words: Vector, tree: Rows, arrived: Rows) -> None:
    """Draw the other layer's counts. Each state's data are split by one unit after another."""
    units = len(chances) // len(counts)
    for state in range(len(arrived)):
        store(arrived, state, 0.0)
    for source in range(len(counts)):
        if not any_of(load(counts, source) > 0.0):
            continue
        store(tree, 0, load(counts, source))
        for unit in range(units):
            chance = load(chances, source * units + unit)
            for node in range((1 << unit) - 1, -1, -1):
                held = load(tree, node)
                u = uniforms(random_words(words, source * len(arrived) + (1 << unit) + node))
                on = binomials(held, chance, u)
                store(tree, 2 * node + 1, on)
                store(tree, 2 * node, held - on)
        for state in range(len(arrived)):
            _add(arrived, state, load(tree, state))
