"""A scan over an enumerated state space: as sparse matrices, and as compiled sparse arithmetic.

A transition is a sequence of stages: one for a random scan, one for each site in a sweep. In a stage each
state moves to one of a few targets, or stays.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from cdrate.families import Scan, StateTable
from cdrate.foundation.arrays import LOWEST_ENERGY, Floats, Ints
from cdrate.foundation.compiling import helper, vectorised

SMALLEST_SAFE_WEIGHT = 1e-280


class MoveTable(NamedTuple):
    phi: Floats  # (param, state)
    log_carrier: Floats
    targets: Ints  # (stage, state, slot)
    site_width: int  # slots that belong to one site
    metropolis: bool


@helper
def fill_weights(
    phi: Floats, log_carrier: Floats, theta: Floats, energy: Floats, weight: Floats
) -> None:
    """Fill in the unnormalised log-probability and probability of each state, the largest weight being 1."""
    for state in range(len(energy)):
        energy[state] = log_carrier[state]
    for j in range(len(theta)):
        value = theta[j]
        for state in range(len(energy)):
            energy[state] += value * phi[j, state]
    top = -math.inf
    for state in range(len(energy)):
        top = max(top, energy[state])
    for state in range(len(energy)):
        weight[state] = math.exp(energy[state] - top)


@helper
def fill_moves(
    targets: Ints, width: int, metropolis: bool, energy: Floats, weight: Floats, moves: Floats
) -> None:
    """Fill in the probability of each slot in `targets`."""
    stages, states, slots = targets.shape
    share = width / slots  # the chance that a stage picks a given site
    for stage in range(stages):
        for state in range(states):
            for first in range(0, slots, width):
                own = weight[state]
                top = 0.0
                # Far below the likeliest state the shared weights underflow: use local ones.
                local = own < SMALLEST_SAFE_WEIGHT
                if local:
                    top = energy[state]
                    for slot in range(first, first if metropolis else first + width):
                        top = max(top, energy[targets[stage, state, slot]])
                    own = math.exp(energy[state] - top)
                total = own
                choices = 0
                for slot in range(first, first + width):
                    target = targets[stage, state, slot]
                    other = 0.0
                    if target != state:
                        other = (
                            math.exp(min(energy[target] - top, 0.0)) if local else weight[target]
                        )
                        choices += 1
                    moves[stage, state, slot] = min(other, own) if metropolis else other
                    total += other
                scale = share / (own * choices if metropolis else total)
                for slot in range(first, first + width):
                    moves[stage, state, slot] *= scale


@helper
def push(targets: Ints, moves: Floats, mass: Floats, scratch: Floats) -> None:
    """Replace a distribution by its image under one transition."""
    for stage in range(targets.shape[0]):
        for state in range(len(mass)):
            scratch[state] = mass[state]
        for state in range(len(mass)):
            held = scratch[state]
            if held != 0.0:
                leaving = 0.0
                for slot in range(targets.shape[2]):
                    flow = held * moves[stage, state, slot]
                    mass[targets[stage, state, slot]] += flow
                    leaving += flow
                mass[state] -= leaving


@vectorised
def drifts(table: MoveTable, frequencies: Floats, m: int, thetas: Floats) -> Floats:
    """Return h(theta) = sum_x w(x) (phi - K_theta^m phi)(x), for each row of `thetas`."""
    phi, log_carrier, targets, width, metropolis = table
    states = len(frequencies)
    energy = np.empty(states)
    weight = np.empty(states)
    mass = np.empty(states)
    scratch = np.empty(states)
    moves = np.empty(targets.shape)
    result = np.empty(thetas.shape)
    for row in range(len(thetas)):
        fill_weights(phi, log_carrier, thetas[row], energy, weight)
        fill_moves(targets, width, metropolis, energy, weight, moves)
        for state in range(states):
            mass[state] = frequencies[state]
        for _ in range(m):
            push(targets, moves, mass, scratch)
        for j in range(len(phi)):
            total = 0.0
            for state in range(states):
                total += (frequencies[state] - mass[state]) * phi[j, state]
            result[row, j] = total
    return result


def site_factors(scan: Scan, table: StateTable, theta: Floats) -> list[sparse.csr_array]:
    """Return sparse matrices whose product, in order, is the transition matrix."""
    energy = np.maximum(table.state_energy(theta), LOWEST_ENERGY)
    rows = np.arange(len(table))
    visits = []
    for targets, count in zip(_other_states(table), table.levels, strict=True):
        real = np.broadcast_to(np.arange(1, table.levels.max()) < count, targets.shape)
        others = np.where(real, energy[targets], -np.inf)
        if scan.metropolis:
            acceptance = np.exp(np.minimum(others - energy[:, None], 0))
            chances = acceptance / real.sum(axis=1, keepdims=True)
        else:
            chances = softmax(np.column_stack([others, energy]), axis=1)[:, :-1]
        entries = np.column_stack([chances, np.maximum(1 - chances.sum(axis=1), 0)])
        columns = np.column_stack([targets, rows])
        starts = np.arange(0, entries.size + 1, entries.shape[1])
        compressed = (entries.ravel(), columns.ravel(), starts)
        visits.append(sparse.csr_array(compressed, shape=(len(rows), len(rows))))
    return visits if scan.sweep else [sum(visits[1:], visits[0]) / len(visits)]


@functools.lru_cache(maxsize=4)
def _other_states(table: StateTable) -> Ints:
    """Return (site, row, k): the row with that site at its k-th other level, or the row itself as padding."""
    shifts = np.arange(1, table.levels.max())
    current = table.states.T[:, :, None].astype(np.int64)
    levels = table.levels[:, None, None]
    change = np.where(shifts < levels, (current + shifts) % levels - current, 0)
    numbers = (table.states @ table.strides)[:, None] + change * table.strides[:, None, None]
    return table.rows_at(numbers)


@functools.lru_cache(maxsize=4)
def move_table(scan: Scan, table: StateTable) -> MoveTable:
    others = _other_states(table)
    sites, states, width = others.shape
    targets = others if scan.sweep else others.transpose(1, 0, 2).reshape(1, states, sites * width)
    return MoveTable(
        phi=np.ascontiguousarray(table.phi.T),
        log_carrier=np.maximum(table.log_carrier, LOWEST_ENERGY),
        targets=np.ascontiguousarray(targets, dtype=np.uint32),
        site_width=width,
        metropolis=scan.metropolis,
    )
