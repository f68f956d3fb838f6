"""The gradient of one run from the counts of its states, exact in distribution, at a cost free of n."""

from typing import NamedTuple

import numpy as np

from cdrate.cd.run.draws import binomial
from cdrate.families import Scan, StateTable
from cdrate.foundation.arrays import Floats, Ints, Rng
from cdrate.foundation.compiling import compiled, helper
from cdrate.kernels.moves import MoveTable, fill_moves, fill_weights, move_table, push

# How a step finds the counts after m transitions.
JUMP, STEPWISE, EXPECTATION = range(3)
FEW = 6  # up to this many data, one uniform each beats a binomial for each target


class CountedChains(NamedTuple):
    """A run's data and chains, with scratch arrays, as compiled code allocates none."""

    table: MoveTable
    mode: int
    m: int
    data: Floats  # counts by state
    counts: Floats  # of the chains
    by_state: Floats  # three rows
    moves: Floats  # the chance of each of the table's moves
    matrices: Floats  # K, K^m and a product on the way there; empty unless the mode is JUMP

    @classmethod
    def of(cls, table: StateTable, scan: Scan, mode: int, m: int, counts: Ints) -> "CountedChains":
        moves = move_table(scan, table)
        side = len(table) if mode == JUMP else 0
        scratch = map(np.empty, [(3, len(table)), moves.targets.shape, (3, side, side)])
        return cls(moves, mode, m, counts.astype(float), counts.astype(float), *scratch)


@helper
def counted_gradient(
    rng: Rng, chains: CountedChains, persistent: bool, theta: Floats, rows: Ints, gradient: Floats
) -> None:
    """Fill in g of equation (5), on a batch if there are row numbers."""
    data, counts = chains.data, chains.counts
    if len(rows):
        for state in range(len(data)):
            data[state] = 0.0
        for row in rows:
            data[row] += 1.0
    size = 0.0
    for state in range(len(data)):
        size += data[state]
        if not persistent:
            counts[state] = data[state]
    _move(rng, chains, theta, size)
    for j in range(len(theta)):
        total = 0.0
        for state in range(len(data)):
            total += (data[state] - counts[state]) * chains.table.phi[j, state]
        gradient[j] = total / size


def moved_counts(
    table: StateTable, scan: Scan, theta: Floats, counts: Ints, m: int, rng: Rng
) -> Ints:
    """Return the counts of the states after m transitions of each datum."""
    chains = CountedChains.of(table, scan, STEPWISE, m, counts)
    _move(rng, chains, theta, float(counts.sum()))
    return chains.counts.astype(np.int64)


@compiled
def _move(rng: Rng, chains: CountedChains, theta: Floats, size: float) -> None:
    """Move the chains, of which there are `size`, by m transitions."""
    table, mode, m, _, counts, by_state, moves, matrices = chains
    phi, log_carrier, targets, width, metropolis = table
    energy, weight, scratch = by_state[0], by_state[1], by_state[2]
    fill_weights(phi, log_carrier, theta, energy, weight)
    if mode == EXPECTATION:
        _expect(weight, size, counts)
        return
    fill_moves(targets, width, metropolis, energy, weight, moves)
    if mode == JUMP:
        _fill_power(targets, moves, m, matrices, weight, scratch)
        _jump(rng, matrices[1], counts, scratch, weight)
    else:
        _move_stepwise(rng, targets, moves, m, counts, scratch)


@helper
def _expect(weight: Floats, size: float, chains: Floats) -> None:
    """Fill in the model's own law in place of the chains, as in equation (1)."""
    total = 0.0
    for state in range(len(weight)):
        total += weight[state]
    for state in range(len(weight)):
        chains[state] = size * weight[state] / total


@helper
def _multiply(result: Floats, factor: Floats, product: Floats) -> None:
    side = len(result)
    for i in range(side):
        for j in range(side):
            product[i, j] = 0.0
        for k in range(side):
            entry = result[i, k]
            for j in range(side):
                product[i, j] += entry * factor[k, j]
    for i in range(side):
        for j in range(side):
            result[i, j] = product[i, j]


@helper
def _fill_power(
    targets: Ints, moves: Floats, m: int, matrices: Floats, row: Floats, scratch: Floats
) -> None:
    """Fill in K^m, by squaring, as the second of the matrices."""
    single, power, product = matrices[0], matrices[1], matrices[2]
    side = len(single)
    for i in range(side):
        for j in range(side):
            row[j] = i == j
        push(targets, moves, row, scratch)
        for j in range(side):
            single[i, j] = power[i, j] = max(row[j], 0.0)
    bit = 1
    while 2 * bit <= m:
        bit *= 2
    while bit > 1:
        bit //= 2
        _multiply(power, power, product)
        if m & bit:
            _multiply(power, single, product)


@helper
def _jump(rng: Rng, power: Floats, counts: Floats, left: Floats, tail: Floats) -> None:
    """Draw one multinomial for each starting state, as conditional binomials.

    The starting states take turns, so that the processor can overlap their independent draws.
    """
    side = len(counts)
    for start in range(side):
        left[start] = counts[start]
        tail[start] = 0.0
        for end in range(side):
            tail[start] += power[start, end]
            power[start, end] = power[start, end] / tail[start] if tail[start] > 0 else 0.0
    for end in range(side - 1, 0, -1):
        counts[end] = 0.0
        for start in range(side):
            arrived = binomial(rng, left[start], power[start, end])
            left[start] -= arrived
            counts[end] += arrived
    counts[0] = 0.0
    for start in range(side):
        counts[0] += left[start]


@helper
def _move_stepwise(
    rng: Rng, targets: Ints, moves: Floats, m: int, counts: Floats, before: Floats
) -> None:
    """Move the counts of the occupied states by m transitions, one stage at a time."""
    stages, states, slots = targets.shape
    for turn in range(m * stages):
        stage = turn % stages
        for state in range(states):
            before[state] = counts[state]
        for state in range(states):
            staying = before[state]
            if staying > FEW:
                unspent = 1.0
                for slot in range(slots):
                    chance = moves[stage, state, slot]
                    given_the_rest = 0.0
                    if chance > 0:
                        given_the_rest = chance / unspent if chance < unspent else 1.0
                    leaving = binomial(rng, staying, given_the_rest)
                    counts[targets[stage, state, slot]] += leaving
                    staying -= leaving
                    unspent -= chance
            elif staying > 0:
                for _ in range(int(staying)):
                    draw = rng.random()
                    for slot in range(slots):
                        draw -= moves[stage, state, slot]
                        if draw < 0:
                            counts[targets[stage, state, slot]] += 1
                            staying -= 1
                            break
            counts[state] -= before[state] - staying
