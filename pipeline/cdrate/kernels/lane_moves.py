"""A chain's arithmetic, with a theta of its own in each vector lane."""

import math
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.foundation.compiling import compiled, helper, subroutine
from cdrate.foundation.llvm.vector_math import exp_of_negative
from cdrate.foundation.llvm.vectors import (
    WIDTH,
    Rows,
    everywhere,
    load,
    rows_of_lanes,
    store,
    times_plus,
    where,
)
from cdrate.kernels.chain import ABSENT, Chain

MIXED = 0  # in place of m: the model's own law stands in for the chains


class Chances(NamedTuple):
    """What follows from theta."""

    energy: Rows  # of each class
    options: Rows
    moving: Rows  # the chance of each move
    staying: Rows  # of each (stage, class)

    @classmethod
    def room_for(cls, chain: Chain) -> "Chances":
        sizes = (
            len(chain.phi),
            chain.choices.size,
            len(chain.shares),
            len(chain.moves.starts) - 1,
        )
        return cls(*map(rows_of_lanes, sizes))


@subroutine
def fill_chances(chain: Chain, theta: Rows, chances: Chances) -> None:
    """Fill in each class's energy, and the probability of each move and of staying, at each lane's theta."""
    energy, options, moving, staying = chances
    for row in range(len(energy)):
        total = everywhere(chain.log_carrier[row])
        for j in range(len(theta)):
            total = times_plus(load(theta, j), chain.phi[row, j], total)
        store(energy, row, total)

    choices = chain.choices
    width = choices.shape[1]
    for choice in range(len(choices)):
        top = everywhere(-math.inf)
        for place in range(width):
            if choices[choice, place] != ABSENT:
                own = load(energy, choices[choice, place])
                top = where(own > top, own, top)
        total = everywhere(0.0)
        for place in range(width):
            if choices[choice, place] != ABSENT:
                weight = exp_of_negative(load(energy, choices[choice, place]) - top)
                store(options, choice * width + place, weight)
                total += weight
        # As the larger weight is 1, a proposal's weight is already its chance of acceptance.
        if not chain.metropolis:
            scale = 1.0 / total
            for option in range(choice * width, (choice + 1) * width):
                store(options, option, load(options, option) * scale)

    starts = chain.moves.starts
    for row in range(len(staying)):
        rest = everywhere(1.0)
        for move in range(starts[row], starts[row + 1]):
            chance = load(options, chain.options[move]) * chain.shares[move]
            store(moving, move, chance)
            rest -= chance
        store(staying, row, where(rest < 0.0, 0.0, rest))


@subroutine
def fill_law(chain: Chain, energy: Rows, mass: float, law: Rows) -> None:
    """Fill in the model's law over the classes, scaled to that total mass."""
    top = everywhere(-math.inf)
    for row in range(len(law)):
        top = where(load(energy, row) > top, load(energy, row), top)
    total = everywhere(0.0)
    for row in range(len(law)):
        weight = exp_of_negative(load(energy, row) - top) * chain.sizes[row]
        store(law, row, weight)
        total += weight
    for row in range(len(law)):
        store(law, row, load(law, row) * (mass / total))


@helper
def lost_statistic(chain: Chain, before: Rows, after: Rows, j: int) -> Rows:
    """Return the sum of phi_j over one spread of mass, less its sum over another."""
    total = everywhere(0.0)
    for row in range(len(before)):
        total = times_plus(load(before, row) - load(after, row), chain.phi[row, j], total)
    return total


class LaneDrift:
    """h(theta) = sum_x w(x) (phi - K_theta^m phi)(x), where m may be MIXED. It serves one thread."""

    def __init__(self, chain: Chain, m: int) -> None:
        classes, dimension = chain.phi.shape
        self.chain = chain
        self.m = m
        self.chances = Chances.room_for(chain)
        self.theta = rows_of_lanes(dimension)
        self.data, self.mass, self.arrived = np.split(rows_of_lanes(3 * classes), 3)

    def __call__(self, frequencies: Floats, thetas: Floats) -> Floats:
        """Return the drifts, from w as (dataset, class) and thetas as (dataset, point, param)."""
        result = np.empty(thetas.shape)
        _drifts(
            self.chain, self.m, self.chances, self.theta, self.data, self.mass, self.arrived,
            np.ascontiguousarray(frequencies, float), np.ascontiguousarray(thetas, float), result,
        )  # fmt: skip
        return result


@compiled
def _drifts(
    chain: Chain,
    m: int,
    chances: Chances,
    theta: Rows,
    data: Rows,
    mass: Rows,
    arrived: Rows,
    frequencies: Floats,
    thetas: Floats,
    result: Floats,
) -> None:
    datasets, points, dimension = thetas.shape
    count = datasets * points
    for first in range(0, count, WIDTH):
        for lane in range(WIDTH):
            dataset, point = divmod(min(first + lane, count - 1), points)
            for j in range(dimension):
                theta[j, lane] = thetas[dataset, point, j]
            for row in range(len(data)):
                data[row, lane] = mass[row, lane] = frequencies[dataset, row]
        fill_chances(chain, theta, chances)
        if m == MIXED:
            fill_law(chain, chances.energy, 1.0, mass)
        for _ in range(m):
            _push(chain, chances, mass, arrived)
        for j in range(dimension):
            store(theta, j, lost_statistic(chain, data, mass, j))
        for lane in range(min(WIDTH, count - first)):
            dataset, point = divmod(first + lane, points)
            for j in range(dimension):
                result[dataset, point, j] = theta[j, lane]


@helper
def _push(chain: Chain, chances: Chances, mass: Rows, arrived: Rows) -> None:
    """Replace a distribution by its image under one transition. `arrived` starts and ends at zero."""
    starts, _, targets, _ = chain.moves
    for stage in range(0, len(chances.staying), len(mass)):
        for row in range(len(mass)):
            held = load(mass, row)
            for move in range(starts[stage + row], starts[stage + row + 1]):
                flow = held * load(chances.moving, move)
                store(arrived, targets[move], load(arrived, targets[move]) + flow)
        for row in range(len(mass)):
            stayed = load(mass, row) * load(chances.staying, stage + row)
            store(mass, row, stayed + load(arrived, row))
            store(arrived, row, 0.0)
