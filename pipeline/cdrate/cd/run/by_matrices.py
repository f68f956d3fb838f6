"""State counts under a kernel whose matrices only Python can build."""

from typing import Any

import numpy as np
from scipy import sparse

from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.stepping import Gradient
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Ints, Rng


def matrix_gradient(settings: RunSettings, dataset: Dataset, rng: Rng) -> Gradient:
    table = settings.model.tables.states
    factors_at = settings.kernel.factors
    assert factors_at is not None
    chains = dataset.counts.copy()

    def gradient(theta: Floats, rows: Ints) -> Floats:
        data = np.bincount(rows, minlength=len(table)) if len(rows) else dataset.counts
        if not settings.method.keeps_chains:
            chains[:] = data
        stages = [_targets_and_chances(factor) for factor in factors_at(table, theta)]
        for _ in range(settings.m):
            for targets, chances in stages:
                occupied = np.flatnonzero(chains)
                moved = rng.multinomial(chains[occupied], chances[occupied])
                chains[:] = np.bincount(targets[occupied].ravel(), moved.ravel(), len(table))
        return (data - chains) @ table.phi / data.sum()

    return gradient


def _targets_and_chances(factor: Any) -> tuple[Ints, Floats]:
    """Each (state, slot). A sparse matrix's short rows are padded in front, with no chance."""
    if sparse.issparse(factor):
        matrix = sparse.csr_array(factor)
        lengths = np.diff(matrix.indptr)
        used = np.arange(lengths.max(), 0, -1) <= lengths[:, None]
        targets = np.zeros(used.shape, dtype=np.int64)
        targets[used] = matrix.indices
        chances = np.zeros(used.shape)
        chances[used] = matrix.data
    else:
        targets = np.broadcast_to(np.arange(len(factor)), factor.shape)
        chances = factor
    chances = np.maximum(chances, 0)
    return targets, chances / chances.sum(axis=1, keepdims=True)
