"""How a step in vector lanes finds the counts after m transitions, and what that costs.

Costs are nanoseconds for all lanes together. They are part of the numerics.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from cdrate.families import ClassTable, Scan
from cdrate.families.lumping import numbered, row_marks
from cdrate.foundation.arrays import Ints
from cdrate.foundation.llvm.vectors import WIDTH
from cdrate.kernels.chain import Chain, Moves, chain_of

MOST_JUMPING_CLASSES = 256
MOST_PRODUCTS = 1024  # by K in a row; past it squaring is always cheaper
COLUMN_BLOCK = 4  # columns of K^m that are computed together
TIMES_K, SQUARE = range(2)

STEP_NANOSECONDS = 100
TERM_NANOSECONDS = 0.5  # one product in a sum
OPTION_NANOSECONDS = 10
MOVE_NANOSECONDS = 4  # for its chance; and as much again for a draw that finds nothing to move
DRAW_NANOSECONDS = 32


class LanePlan(NamedTuple):
    """Either the chain's own moves, drawn m times, or moves by K^m, drawn once."""

    moves: Moves
    repeats: int
    # For K^m, the operations that build it; and the column that each class counts toward.
    recipe: Ints = np.empty(0, dtype=np.int64)
    columns: Ints = np.empty(0, dtype=np.int64)


@functools.lru_cache(maxsize=256)
def jump_plan(scan: Scan, table: ClassTable, m: int, keeps_chains: bool) -> LanePlan:
    """Choose the cheapest way to build K^m. Chains that are not kept need only a column for each phi."""
    chain = chain_of(scan, table)
    classes = np.arange(len(table))
    columns, ends = (classes, classes) if keeps_chains else numbered(row_marks(table.phi))
    to_all = _to_each(classes, len(table))
    plans = [
        LanePlan(to_all, 1, _recipe(m, squarings), classes)
        for squarings in range(1, m.bit_length())
        if m >> squarings <= MOST_PRODUCTS
    ]
    if m <= MOST_PRODUCTS:
        plans.append(LanePlan(_to_each(ends, len(table)), 1, _recipe(m, 0), columns))
    return min(plans, key=lambda plan: step_nanoseconds(chain, plan, math.inf))


def _to_each(ends: Ints, classes: int) -> Moves:
    """Return moves from every class to every end, with each row padded to whole blocks."""
    padded = np.zeros(COLUMN_BLOCK * math.ceil(len(ends) / COLUMN_BLOCK), dtype=np.int64)
    padded[: len(ends)] = ends
    sources = np.repeat(np.arange(classes), len(padded))
    moves = Moves.of(sources, np.tile(padded, classes), 1, classes)
    return moves._replace(turns=moves.turns[: classes * len(ends)])


def _recipe(m: int, squarings: int) -> Ints:
    """Return K^m from the identity: the leading bits of m by counting, and the rest by squaring."""
    operations = [TIMES_K] * (m >> squarings)
    for bit in reversed(range(squarings)):
        operations += [SQUARE, TIMES_K] if m >> bit & 1 else [SQUARE]
    return np.array(operations, dtype=np.int64)


def step_nanoseconds(chain: Chain, plan: LanePlan, chains: float) -> float:
    options = OPTION_NANOSECONDS * chain.choices.size
    sums = 2 * TERM_NANOSECONDS * chain.phi.size
    chances = STEP_NANOSECONDS + sums + options + MOVE_NANOSECONDS * len(chain.shares)

    classes = len(chain.phi)
    draws = len(plan.moves.turns)
    stages = (len(plan.moves.starts) - 1) // classes
    # A draw is nearly free unless some lane has a datum to move.
    busy = min(draws, WIDTH * chains * stages)
    drawing = plan.repeats * (2 * MOVE_NANOSECONDS * draws + DRAW_NANOSECONDS * busy)
    squarings = np.count_nonzero(plan.recipe == SQUARE)
    entries = len(chain.shares) + 2 * len(chain.moves.starts)
    terms = (len(plan.recipe) - squarings) * entries + squarings * classes**2
    columns = len(plan.moves.targets) / classes
    return float(chances + drawing + TERM_NANOSECONDS * terms * columns)
