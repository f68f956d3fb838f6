"""Kernels that change one site at a time, in plain NumPy. The compiled paths are tested against these."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax

from cdrate.families.contract import DiscreteModel, Model, StateTable
from cdrate.foundation.arrays import Floats, Ints, Rng, States
from cdrate.kernels.moves import MoveTable


@dataclass(frozen=True)
class SiteKernel:
    """One transition visits one site of each datum's own choosing, or with `sweep` all sites in order.

    A visit redraws the site from its conditional or, with `metropolis`, proposes one of its other values.
    """

    name: str
    metropolis: bool
    sweep: bool

    def identity(self) -> str:
        return self.name

    def transition(self, model: Model, theta: Floats, states: States, rng: Rng) -> None:
        """Move every datum once, in place."""
        count = len(states)
        for site in range(model.site_count if self.sweep else 1):
            sites = np.full(count, site) if self.sweep else rng.integers(model.site_count, size=count)
            if self.metropolis:
                assert isinstance(model, DiscreteModel)
                _propose(model, theta, states, sites, rng)
            else:
                model.redraw(theta, states, sites, rng)

    def factors(self, table: StateTable, theta: Floats) -> list[sparse.csr_array]:
        """Sparse matrices whose product, in order, is the transition matrix."""
        energy = np.maximum(table.energy(theta), -1e300)
        rows, visits = np.arange(len(table)), []
        for targets in _other_states(table):
            real = targets != rows[:, None]
            others = np.where(real, energy[targets], -np.inf)
            if self.metropolis:
                chances = np.exp(np.minimum(others - energy[:, None], 0)) / real.sum(axis=1, keepdims=True)
            else:
                chances = softmax(np.column_stack([others, energy]), axis=1)[:, :-1]
            entries = np.column_stack([chances, np.maximum(1 - chances.sum(axis=1), 0)])
            columns = np.column_stack([targets, rows])
            starts = np.arange(0, entries.size + 1, entries.shape[1])
            visits.append(sparse.csr_array((entries.ravel(), columns.ravel(), starts), shape=(len(rows),) * 2))
        return visits if self.sweep else [sum(visits[1:], visits[0]) / len(visits)]

    def move_table(self, table: StateTable) -> MoveTable:
        return _move_table(self, table)


def _propose(model: DiscreteModel, theta: Floats, states: States, sites: Ints, rng: Rng) -> None:
    rows, levels = np.arange(len(states)), model.levels[sites]
    current = states[rows, sites]
    proposed = (current + rng.integers(1, levels)) % levels
    energies = model.site_energies(theta, states, sites)
    accepted = rng.random(len(rows)) < np.exp(np.minimum(energies[rows, proposed] - energies[rows, current], 0))
    states[rows, sites] = np.where(accepted, proposed, current)


@functools.lru_cache(maxsize=4)
def _other_states(table: StateTable) -> Ints:
    """(site, state, k): the state with that site at its k-th other level, or the state itself as padding."""
    shifts = np.arange(1, table.levels.max())
    current, levels = table.states.T[:, :, None].astype(np.int64), table.levels[:, None, None]
    change = np.where(shifts < levels, (current + shifts) % levels - current, 0)
    return np.arange(len(table))[:, None] + change * table.strides[:, None, None]


@functools.lru_cache(maxsize=4)
def _move_table(kernel: SiteKernel, table: StateTable) -> MoveTable:
    others = _other_states(table)
    sites, states, width = others.shape
    targets = others if kernel.sweep else others.transpose(1, 0, 2).reshape(1, states, sites * width)
    return MoveTable(
        phi=np.ascontiguousarray(table.phi.T),
        log_carrier=np.maximum(table.log_carrier, -1e300),
        targets=np.ascontiguousarray(targets, dtype=np.uint32),
        site_width=width,
        metropolis=kernel.metropolis,
    )
