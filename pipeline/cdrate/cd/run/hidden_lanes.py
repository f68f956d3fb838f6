"""The gradient of an RBM from the counts of its visible states, with one seed in each vector lane.

A transition draws the counts of the hidden states from those of the visible ones, and then back.
It has the law of block Gibbs sampling, at a cost that does not grow with n. A state's number is
its units read as binary digits. `lane_steps` explains the lanes.
"""

from typing import NamedTuple

from cdrate.cd.run.lane_draws import binomials
from cdrate.cd.run.lane_plans import DRAW_NANOSECONDS
from cdrate.cd.run.settings import RunSettings
from cdrate.families.abilities import HiddenUnits
from cdrate.foundation.compiling import helper, subroutine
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


class LayerMoves(NamedTuple):
    """A machine's sizes, with scratch arrays, as compiled code allocates none."""

    visible: int
    hidden: int
    m: int
    hidden_counts: Rows
    split: Rows  # counts by the units that have been drawn so far
    upward: Rows  # P(h_j = 1 | v), as (v, j)
    downward: Rows  # P(v_i = 1 | h), as (h, i)

    @classmethod
    def of(cls, settings: RunSettings) -> "LayerMoves":
        assert settings.model.latent is not None
        visible, hidden = settings.model.latent.visible, settings.model.latent.hidden
        sizes = (2**hidden, 2 ** max(visible, hidden), 2**visible * hidden, 2**hidden * visible)
        return cls(visible, hidden, settings.m, *map(rows_of_lanes, sizes))


@helper
def hidden_gradient(
    moves: LayerMoves, theta: Rows, data: Rows, counts: Rows, size: float, words: Vector, g: Rows
) -> None:
    """Move the counts by m transitions, and fill in g of equation (5).

    That is the data's mean of (v, E[h | v], v E[h | v]), less the chains' mean.
    """
    visible, hidden, m, hidden_counts, split, upward, downward = moves
    visible_biases = theta[:visible]
    hidden_biases = theta[visible : visible + hidden]
    weights = theta[visible + hidden :]
    _fill_chances(hidden_biases, weights, visible, hidden, 1, upward)
    _fill_chances(visible_biases, weights, hidden, 1, hidden, downward)
    for turn in range(m):
        _draw_layer(counts, upward, random_words(words, 2 * turn), split, hidden_counts)
        _draw_layer(hidden_counts, downward, random_words(words, 2 * turn + 1), split, counts)

    for j in range(len(g)):
        store(g, j, 0.0)
    for state in range(len(data)):
        excess = (load(data, state) - load(counts, state)) / size
        for j in range(hidden):
            _add(g, visible + j, excess * load(upward, state * hidden + j))
        for i in range(visible):
            is_on = state >> (visible - 1 - i) & 1
            if is_on:
                _add(g, i, excess)
                first_weight = visible + hidden + i * hidden
                for j in range(hidden):
                    _add(g, first_weight + j, excess * load(upward, state * hidden + j))


@helper
def _add(rows: Rows, row: int, more: Vector) -> None:
    store(rows, row, load(rows, row) + more)


@subroutine
def _fill_chances(
    biases: Rows, weights: Rows, sources: int, source_stride: int, unit_stride: int, chances: Rows
) -> None:
    """Fill in the chance that each unit of a layer is on, given each state of the other layer.

    The other layer has `sources` units. The strides say where a source's weight for a unit stands.
    """
    units = len(biases)
    for unit in range(units):
        store(chances, unit, load(biases, unit))
    # A state with one more unit on has the log-odds of the state without it, plus that unit's weight.
    for bit in range(sources):
        for state in range(1 << bit):
            with_the_bit = state + (1 << bit)
            for unit in range(units):
                weight = load(weights, (sources - 1 - bit) * source_stride + unit * unit_stride)
                log_odds = load(chances, state * units + unit) + weight
                store(chances, with_the_bit * units + unit, log_odds)
    for row in range(len(chances)):
        log_odds = load(chances, row)
        small = exp_of_negative(where(log_odds > 0.0, 0.0 - log_odds, log_odds))
        store(chances, row, where(log_odds > 0.0, 1.0, small) / (1.0 + small))


@subroutine
def _draw_layer(counts: Rows, chances: Rows, words: Vector, split: Rows, arrived: Rows) -> None:
    """Draw the counts of the other layer's states.

    Its units are independent given this layer. So the data in each state are split by a binomial draw
    for the first unit, each part again for the second, and so on.
    """
    units = len(chances) // len(counts)
    for state in range(len(arrived)):
        store(arrived, state, 0.0)
    for source in range(len(counts)):
        if not any_of(load(counts, source) > 0.0):
            continue
        store(split, 0, load(counts, source))
        for unit in range(units):
            chance = load(chances, source * units + unit)
            for part in range((1 << unit) - 1, -1, -1):
                held = load(split, part)
                u = uniforms(random_words(words, source * len(arrived) + (1 << unit) + part))
                on = binomials(held, chance, u)
                store(split, 2 * part + 1, on)
                store(split, 2 * part, held - on)
        for state in range(len(arrived)):
            _add(arrived, state, load(split, state))
