"""The compiled step loop on counts of classes, with one seed in each vector lane.

It has the law of plain CD, at a cost that does not grow with n. `lane_seeds` explains the lanes.
"""

import math

import numpy as np

from cdrate.cd.run.boundary import Boundary, project
from cdrate.cd.run.lane_plans import LanePlan
from cdrate.cd.run.lane_seeds import (
    LaneSeeds,
    group_at,
    hand_over,
    moving_data,
    start_chains,
    step_words,
)
from cdrate.cd.run.lane_transitions import LaneWorkspace, move_counts
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.step_rules import StepState, take_step
from cdrate.foundation.arrays import Floats, Ints, Mask
from cdrate.foundation.compiling import compiled, helper
from cdrate.foundation.llvm.vectors import (
    WIDTH,
    Rows,
    any_of,
    everywhere,
    in_lanes,
    lane_of,
    load,
    rows_of_lanes,
    store,
    where,
)
from cdrate.kernels.chain import Chain
from cdrate.kernels.lane_moves import Chances, lost_statistic


class LaneSteps:
    """Runs that differ only in their data, their start and their random numbers."""

    def __init__(
        self, chain: Chain, plan: LanePlan, settings: RunSettings, seeds: LaneSeeds
    ) -> None:
        self.settings = settings
        self.taken = 0
        self.scratch = rows_of_lanes(settings.model.dimension)
        rule = settings.optimizer.rule
        self.step_state = rule and StepState.of(rule, self.scratch)
        chances, workspace = Chances.room_for(chain), LaneWorkspace.room_for(chain, plan)
        self.chains = (chain, plan, settings.method.keeps_chains, chances, workspace, seeds)

    def advance(self, thetas: Floats, etas: Floats, picks: Ints) -> tuple[Floats, Mask]:
        """Take a block of steps in up to WIDTH runs, with a built-in optimizer."""
        assert self.step_state is not None
        runs, dimension = thetas.shape
        boundary = self.settings.boundary
        one_theta = np.empty(dimension) if boundary.projects else None
        iterates = rows_of_lanes(len(etas) * dimension)
        frozen = np.zeros((len(etas), WIDTH), dtype=bool)
        _advance(
            *self.chains, boundary, one_theta, self.step_state, self.taken,
            in_lanes(thetas), etas, picks, iterates, frozen,
        )  # fmt: skip
        self.taken += len(etas)
        by_run = iterates.reshape(len(etas), dimension, WIDTH).transpose(2, 0, 1)
        return by_run[:runs], frozen.T[:runs]

    def gradients(self, thetas: Floats, picks: Ints, step: int) -> Floats:
        """Return one step's gradients in any number of runs, for an optimizer in Python."""
        gradients = np.empty(thetas.shape)
        _gradients(*self.chains, self.scratch, self.taken, thetas, picks, step, gradients)
        self.taken += 1
        return gradients


@compiled
def _advance(
    chain: Chain,
    plan: LanePlan,
    persistent: bool,
    chances: Chances,
    workspace: LaneWorkspace,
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
    keys, data, chains = seeds
    counts = workspace.counts
    dimension = len(theta)
    size = moving_data(data, picks)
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
            start_chains(picks, step, persistent, data, chains, counts)
            words = step_words(keys, taken + step)
            move_counts(chain, plan, chances, workspace, theta, size, words)
            if persistent:
                for row in range(len(data)):
                    store(chains, row, where(free, load(counts, row), load(chains, row)))
            for j in range(dimension):
                gradient = lost_statistic(chain, data, counts, j) / size  # equation (5)
                store(step_state.gradient, j, where(free, gradient, 0.0))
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
        move_counts(chain, plan, chances, workspace, theta, size, step_words(keys, taken))
        for j in range(len(theta)):
            store(theta, j, lost_statistic(chain, data, counts, j) / size)
        hand_over(first, theta, counts, chains, gradients)
