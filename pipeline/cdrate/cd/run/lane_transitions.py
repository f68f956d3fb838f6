"""m transitions of all the data at once, as multinomial draws on the counts of classes of states."""

from typing import NamedTuple

from cdrate.cd.run.lane_draws import binomials
from cdrate.cd.run.lane_plans import COLUMN_BLOCK, SQUARE, LanePlan
from cdrate.foundation.arrays import i64
from cdrate.foundation.compiling import helper, subroutine
from cdrate.foundation.llvm.vector_math import random_words, uniforms
from cdrate.foundation.llvm.vectors import (
    Rows,
    Vector,
    any_of,
    load,
    rows_of_lanes,
    store,
    times_plus,
)
from cdrate.kernels.chain import Chain, Moves
from cdrate.kernels.lane_moves import MIXED, Chances, fill_chances, fill_law, lost_statistic


class ClassMoves(NamedTuple):
    """A chain and its plan, with scratch arrays, as compiled code allocates none."""

    chain: Chain
    plan: LanePlan
    chances: Chances
    arrived: Rows
    given: Rows  # each move's chance, given that none of its class's earlier moves was taken
    power: Rows  # K^m and a product on the way there; empty where the plan is stepwise
    product: Rows
    none_staying: Rows  # zeros: no datum is left out of the moves by K^m

    @classmethod
    def of(cls, chain: Chain, plan: LanePlan) -> "ClassMoves":
        classes, moves = len(chain.phi), len(plan.moves.targets)
        entries = moves if len(plan.recipe) else 0
        scratch = map(rows_of_lanes, (classes, moves, entries, entries, classes))
        return cls(chain, plan, Chances.room_for(chain), *scratch)


@helper
def class_gradient(
    moves: ClassMoves, theta: Rows, data: Rows, counts: Rows, size: float, words: Vector, g: Rows
) -> None:
    """Move the counts by m transitions, one at a time or by one draw from K^m, and fill in g of (5).

    For exact gradients, the counts become the model's own law.
    """
    chain, plan, chances = moves.chain, moves.plan, moves.chances
    fill_chances(chain, theta, chances)
    if plan.repeats == MIXED:
        fill_law(chain, chances.energy, size, counts)
    else:
        if len(plan.recipe):
            _fill_jumps(moves)
        else:
            _condition(plan.moves, chances.moving, chances.staying, moves.given)
        _draw(plan.moves, plan.repeats, moves.given, words, counts, moves.arrived)
    for j in range(len(g)):
        store(g, j, lost_statistic(chain, data, counts, j) / size)


@helper
def _fill_jumps(moves: ClassMoves) -> None:
    """Fill in K^m, with the columns of the plan, as conditional probabilities."""
    chain, plan, chances, _, given, power, product, none_staying = moves
    classes = len(plan.columns)
    width = len(power) // classes
    for entry in range(len(power)):
        store(power, entry, 0.0)
    for row in range(classes):
        store(power, row * width + plan.columns[row], 1.0)
    for operation in plan.recipe:
        if operation == SQUARE:
            _multiply(plan.moves, power, none_staying, i64(0), width, power, product)
            power, product = product, power
        else:
            for stage in range(len(chances.staying) - classes, -1, -classes):
                _multiply(
                    chain.moves, chances.moving, chances.staying, stage, width, power, product
                )
                power, product = product, power
    _condition(plan.moves, power, none_staying, given)


@subroutine
def _multiply(
    moves: Moves, moving: Rows, staying: Rows, stage: int, width: int, right: Rows, product: Rows
) -> None:
    """Multiply from the left by the matrix of one stage of moves."""
    for row in range(len(right) // width):
        kept = load(staying, stage + row)
        for column in range(0, width, COLUMN_BLOCK):
            own = row * width + column
            first = kept * load(right, own)
            second = kept * load(right, own + 1)
            third = kept * load(right, own + 2)
            fourth = kept * load(right, own + 3)
            for move in range(moves.starts[stage + row], moves.starts[stage + row + 1]):
                chance = load(moving, move)
                other = i64(moves.targets[move]) * width + column
                first = times_plus(chance, load(right, other), first)
                second = times_plus(chance, load(right, other + 1), second)
                third = times_plus(chance, load(right, other + 2), third)
                fourth = times_plus(chance, load(right, other + 3), fourth)
            store(product, own, first)
            store(product, own + 1, second)
            store(product, own + 2, third)
            store(product, own + 3, fourth)


@helper
def _condition(moves: Moves, moving: Rows, staying: Rows, given: Rows) -> None:
    """Write a multinomial as conditional binomials. Summing from the end loses no digits of a rare move."""
    for row in range(len(staying)):
        rest = load(staying, row)
        for move in range(i64(moves.starts[row + 1]) - 1, i64(moves.starts[row]) - 1, -1):
            rest += load(moving, move)
            store(given, move, load(moving, move) / rest)


@subroutine
def _draw(
    moves: Moves, repeats: int, given: Rows, seeds: Vector, counts: Rows, arrived: Rows
) -> None:
    """Move the counts through every stage, that many times. `arrived` starts and ends at zero."""
    starts, sources, targets, turns = moves
    for repeat in range(repeats):
        for stage in range(0, len(starts) - 1, len(counts)):
            for turn in range(starts[stage], min(starts[stage + len(counts)], len(turns))):
                move = turns[turn]
                held = load(counts, sources[move])
                if any_of(held > 0.0):
                    u = uniforms(random_words(seeds, repeat * len(turns) + turn))
                    leaving = binomials(held, load(given, move), u)
                    store(counts, sources[move], held - leaving)
                    store(arrived, targets[move], load(arrived, targets[move]) + leaving)
            for row in range(len(counts)):
                store(counts, row, load(counts, row) + load(arrived, row))
                store(arrived, row, 0.0)
