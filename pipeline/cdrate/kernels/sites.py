"""A scan over an enumerated state space: as sparse matrices, and as the table that compiled code reads."""

import functools

import numpy as np
from scipy import sparse
from scipy.special import softmax

from cdrate.families.abilities import Scan
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import LOWEST_ENERGY, Floats, Ints
from cdrate.kernels.moves import MoveTable


def site_factors(scan: Scan, table: StateTable, theta: Floats) -> list[sparse.csr_array]:
    """Sparse matrices whose product, in order, is the transition matrix."""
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
    """(site, row, k): the row with that site at its k-th other level, or the row itself as padding."""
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
