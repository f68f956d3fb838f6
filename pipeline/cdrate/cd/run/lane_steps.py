"""A block of steps on class counts, with one seed in each vector lane. Exact in distribution.

A draw's random number follows from the seed's key, the step and the draw's place in it. So lanes
cannot disturb one another, and work that no lane needs can be skipped.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cdrate.cd.run.boundary import Boundary, project
from cdrate.cd.run.lane_draws import binomials
from cdrate.cd.run.lane_plans import COLUMN_BLOCK, SQUARE, LanePlan
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.step_rules import StepState, take_step
from cdrate.foundation.arrays import Floats, Ints, Mask, Rng, i64
from cdrate.foundation.compiling import compiled, helper, subroutine
from cdrate.foundation.llvm.vector_math import random_words, uniforms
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
    times_plus,
    where,
)
from cdrate.kernels.chain import Chain, Moves
from cdrate.kernels.lane_moves import MIXED, Chances, fill_chances, fill_law, lost_statistic


class LaneWorkspace(NamedTuple):
    counts: Rows  # of the chains on their way, by class
    arrived: Rows
    given: Rows  # each move's chance, given that none of its class's earlier moves was taken
    power: Rows  # K^m and a product on the way there; empty where the plan is stepwise
    product: Rows
    none_staying: Rows  # zeros: no datum is left out of the moves by K^m

    @classmethod
    def room_for(cls, chain: Chain, plan: LanePlan) -> "LaneWorkspace":
        classes, moves = len(chain.phi), len(plan.moves.targets)
        entries = moves if len(plan.recipe) else 0
        return cls(*map(rows_of_lanes, (classes, classes, moves, entries, entries, classes)))


class LaneSeeds(NamedTuple):
    """What differs between runs. The rows of one group of WIDTH seeds follow those of another."""

    keys: Rows  # two words for each seed
    data: Rows  # counts by class
    chains: Rows

    @classmethod
    def of(cls, counts: Ints, rngs: Sequence[Rng]) -> "LaneSeeds":
        keys = np.array([rng.bit_generator.random_raw(2) for rng in rngs])
        return cls(*map(in_lanes, (keys, counts.astype(float), counts.astype(float))))


class LaneSteps:
    """Up to WIDTH runs that differ only in their data, their start and their random numbers."""

    def __init__(
        self, chain: Chain, plan: LanePlan, settings: RunSettings, seeds: LaneSeeds
    ) -> None:
        dimension = settings.model.dimension
        one_theta = np.empty(dimension) if settings.boundary.projects else None
        self.fixed = (
            chain, plan, settings.boundary, one_theta, settings.method.keeps_chains,
            Chances.room_for(chain), LaneWorkspace.room_for(chain, plan), seeds,
            settings.step_state(rows_of_lanes(dimension)),
        )  # fmt: skip
        self.taken = 0

    def advance(self, theta: Rows, etas: Floats, picks: Ints, iterates: Rows, frozen: Mask) -> None:
        """Take a block of steps. `picks` is (seed, step, datum), and `iterates` (step and param, lane)."""
        _advance(*self.fixed, self.taken, theta, etas, picks, iterates, frozen)
        self.taken += len(etas)


class LaneGradients:
    """The gradients of any number of such runs, one step at a time, for an optimizer in Python."""

    def __init__(
        self, chain: Chain, plan: LanePlan, settings: RunSettings, seeds: LaneSeeds
    ) -> None:
        self.fixed = (
            chain, plan, settings.method.keeps_chains, Chances.room_for(chain),
            LaneWorkspace.room_for(chain, plan), seeds, rows_of_lanes(settings.model.dimension),
        )  # fmt: skip
        self.taken = 0

    def __call__(self, thetas: Floats, picks: Ints, step: int) -> Floats:
        gradients = np.empty(thetas.shape)
        _gradients(*self.fixed, self.taken, thetas, picks, step, gradients)
        self.taken += 1
        return gradients


class OneLane:
    """A single run, as a SimulationPath."""

    def __init__(self, steps: LaneSteps) -> None:
        self.steps = steps

    def advance(
        self, theta: Floats, etas: Floats, picks: Ints, iterates: Floats, frozen: Mask
    ) -> None:
        thetas = in_lanes(theta[None])
        all_iterates = rows_of_lanes(iterates.size)
        all_frozen = np.zeros((len(etas), WIDTH), dtype=bool)
        self.steps.advance(thetas, etas, np.array([picks]), all_iterates, all_frozen)
        theta[:] = thetas[:, 0]
        iterates[:] = all_iterates[:, 0].reshape(iterates.shape)
        frozen[:] = all_frozen[:, 0]


@compiled
def _advance(
    chain: Chain,
    plan: LanePlan,
    boundary: Boundary,
    one_theta: Floats | None,  # room for projecting, which is compiled only where it is given
    persistent: bool,
    chances: Chances,
    workspace: LaneWorkspace,
    seeds: LaneSeeds,
    step_state: StepState,
    taken: int,
    theta: Rows,
    etas: Floats,
    picks: Ints,
    iterates: Rows,
    frozen: Mask,
) -> None:
    """Take the steps of the optimizer, with g of equation (5).

    A lane's iterates are NaN after the first that is not finite.
    """
    keys, data, chains = seeds
    rule, gradient, first, second = step_state
    counts = workspace.counts
    dimension = len(theta)
    size = moving_data(data, picks)
    for step in range(len(etas)):
        square = everywhere(0.0)
        nan_if_diverged = everywhere(0.0)
        for j in range(dimension):
            square += boundary.weights[j] * load(theta, j) * load(theta, j)
            nan_if_diverged += 0.0 * load(theta, j)
        free = nan_if_diverged == 0.0
        if boundary.reach > 0:  # rule (11)
            freezes = free & (boundary.radius - math.sqrt(square) <= etas[step] * boundary.reach)
            free &= ~freezes
            for lane in range(WIDTH):
                frozen[step, lane] = lane_of(freezes, lane)

        if any_of(free):
            start_chains(picks, step, persistent, data, chains, counts)
            _move(chain, plan, chances, workspace, theta, size, step_words(keys, taken + step))
            if persistent:
                for row in range(len(data)):
                    store(chains, row, where(free, load(counts, row), load(chains, row)))
            for j in range(dimension):
                store(gradient, j, where(free, lost_statistic(chain, data, counts, j) / size, 0.0))
            take_step(rule, gradient, first, second, theta, etas[step])
            if one_theta is not None:
                _project(boundary, theta, one_theta)

        for j in range(dimension):
            store(iterates, step * dimension + j, load(theta, j) + nan_if_diverged)


@compiled
def _gradients(
    chain: Chain,
    plan: LanePlan,
    persistent: bool,
    chances: Chances,
    workspace: LaneWorkspace,
    seeds: LaneSeeds,
    theta: Rows,
    taken: int,
    thetas: Floats,
    picks: Ints,
    step: int,
    gradients: Floats,
) -> None:
    """Fill in g of equation (5) at each run's theta."""
    counts = workspace.counts
    for first in range(0, len(thetas), WIDTH):
        keys, data, chains = group_at(seeds, first, len(counts), thetas, theta)
        size = moving_data(data, picks)
        start_chains(picks[first : first + WIDTH], step, persistent, data, chains, counts)
        _move(chain, plan, chances, workspace, theta, size, step_words(keys, taken))
        for j in range(len(theta)):
            store(theta, j, lost_statistic(chain, data, counts, j) / size)
        hand_over(first, theta, counts, chains, gradients)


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


@helper
def _move(
    chain: Chain, plan: LanePlan, chances: Chances, workspace: LaneWorkspace, theta: Rows,
    size: float, words: Vector,
) -> None:  # fmt: skip
    """Move the workspace's counts by m transitions."""
    counts, arrived, given, power, product, none_staying = workspace
    fill_chances(chain, theta, chances)
    if plan.repeats == MIXED:
        fill_law(chain, chances.energy, size, counts)
        return
    if len(plan.recipe):
        _fill_jumps(chain, plan, chances, none_staying, power, product, given)
    else:
        _condition(plan.moves, chances.moving, chances.staying, given)
    _draw(plan.moves, plan.repeats, given, words, counts, arrived)


@helper
def _project(boundary: Boundary, theta: Rows, one_theta: Floats) -> None:
    for lane in range(WIDTH):
        for j in range(len(theta)):
            one_theta[j] = theta[j, lane]
        project(boundary.weights, boundary.radius, one_theta)
        for j in range(len(theta)):
            theta[j, lane] = one_theta[j]


@helper
def _fill_jumps(
    chain: Chain,
    plan: LanePlan,
    chances: Chances,
    none_staying: Rows,
    power: Rows,
    product: Rows,
    given: Rows,
) -> None:
    """Fill in K^m, with the columns of the plan, as conditional probabilities."""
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
