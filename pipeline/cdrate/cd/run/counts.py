"""The fast path: a whole block of steps on state counts, exact in distribution, at a cost free of n."""

from typing import NamedTuple

import numpy as np

from cdrate.cd.run.boundary import Boundary, freezes
from cdrate.cd.run.draws import binomial
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.step_rules import StepState, record, step_within
from cdrate.cd.run.stepping import empty_block
from cdrate.families import Dataset, Scan, StateTable
from cdrate.foundation.arrays import Floats, Ints, Mask, Rng
from cdrate.foundation.compiling import compiled, helper
from cdrate.kernels import RANDOM_SCAN
from cdrate.kernels.moves import MoveTable, fill_moves, fill_weights, move_table, push

# How a step finds the counts after m transitions.
JUMP, STEPWISE, EXPECTATION = range(3)
FEW = 6  # up to this many data, one uniform each beats a binomial for each target


class Workspace(NamedTuple):
    """Scratch arrays, as compiled code allocates none."""

    energy: Floats  # (state,)
    weight: Floats
    scratch: Floats
    moves: Floats  # the chance of each of the table's moves
    single: Floats  # K, K^m and a product on the way there; empty unless the mode is JUMP
    power: Floats
    product: Floats

    @classmethod
    def of(cls, table: MoveTable, mode: int) -> "Workspace":
        states = len(table.log_carrier)
        side = states if mode == JUMP else 0
        energy, weight, scratch = np.empty((3, states))
        single, power, product = np.empty((3, side, side))
        return cls(energy, weight, scratch, np.empty(table.targets.shape), single, power, product)


class CountSteps:
    def __init__(self, settings: RunSettings, dataset: Dataset, rng: Rng, mode: int) -> None:
        # Exact gradients read only the table's phi and carrier, so they serve every kernel.
        scan = RANDOM_SCAN if mode == EXPECTATION else settings.kernel.scan
        assert scan is not None
        self.settings = settings
        self.rng = rng
        self.mode = mode
        self.table = move_table(scan, settings.model.tables.states)
        self.data = dataset.counts.astype(float)
        self.chains = self.data.copy()
        self.workspace = Workspace.of(self.table, mode)
        self.step_state = StepState.of(settings.optimizer.rule, np.empty(settings.model.dimension))

    def advance(self, thetas: Floats, etas: Floats, picks: Ints) -> tuple[Floats, Mask]:
        settings = self.settings
        iterates, frozen = empty_block(thetas, etas)
        _advance(
            self.rng, self.table, settings.boundary, self.mode, settings.m,
            settings.method.keeps_chains, self.data, self.chains, self.workspace, self.step_state,
            thetas[0].copy(), etas, picks[0], iterates[0], frozen[0],
        )  # fmt: skip
        return iterates, frozen


@compiled
def _advance(
    rng: Rng,
    table: MoveTable,
    boundary: Boundary,
    mode: int,
    m: int,
    persistent: bool,
    data: Floats,
    chains: Floats,
    workspace: Workspace,
    step_state: StepState,
    theta: Floats,
    etas: Floats,
    picks: Ints,
    iterates: Floats,
    frozen: Mask,
) -> None:
    """Take the steps of the optimizer, with g of equation (5)."""
    phi, log_carrier, targets, width, metropolis = table
    weights, radius, reach, _ = boundary
    states = len(data)
    batch = picks.shape[1]
    energy, weight, scratch, moves, single, power, product = workspace
    size = 0.0
    for state in range(states):
        size += data[state]
    size = batch if batch else size
    for step in range(len(etas)):
        frozen[step] = reach > 0 and freezes(weights, radius, reach, theta, etas[step])
        if not frozen[step]:
            if batch:
                for state in range(states):
                    data[state] = 0.0
                for pick in range(batch):
                    data[picks[step, pick]] += 1.0
            if not persistent:
                for state in range(states):
                    chains[state] = data[state]
            fill_weights(phi, log_carrier, theta, energy, weight)
            if mode == EXPECTATION:
                _expect(weight, size, chains)
            else:
                fill_moves(targets, width, metropolis, energy, weight, moves)
                if mode == JUMP:
                    _fill_power(targets, moves, m, single, power, product, weight, scratch)
                    _jump(rng, power, chains, scratch, weight)
                else:
                    _move_stepwise(rng, targets, moves, m, chains, scratch)
            for j in range(len(theta)):
                total = 0.0
                for state in range(states):
                    total += (data[state] - chains[state]) * phi[j, state]
                step_state.gradient[j] = total / size
            step_within(boundary, step_state, theta, etas[step])
        if not record(theta, iterates[step]):
            return


def moved_counts(
    table: StateTable, scan: Scan, theta: Floats, counts: Ints, m: int, rng: Rng
) -> Ints:
    """Return the counts of the states after m transitions of each datum."""
    moves = move_table(scan, table)
    chains = counts.astype(float)
    _move(rng, *moves, theta, m, chains, *Workspace.of(moves, STEPWISE)[:4])
    return chains.astype(np.int64)


@compiled
def _move(
    rng: Rng, phi: Floats, log_carrier: Floats, targets: Ints, width: int, metropolis: bool,
    theta: Floats, m: int, chains: Floats, energy: Floats, weight: Floats, scratch: Floats, moves: Floats,
) -> None:  # fmt: skip
    fill_weights(phi, log_carrier, theta, energy, weight)
    fill_moves(targets, width, metropolis, energy, weight, moves)
    _move_stepwise(rng, targets, moves, m, chains, scratch)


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
    targets: Ints,
    moves: Floats,
    m: int,
    single: Floats,
    power: Floats,
    product: Floats,
    row: Floats,
    scratch: Floats,
) -> None:
    """Fill in K^m, by squaring."""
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
