"""The pseudo-likelihood of a discrete family, as one choice for each site of each datum."""

import functools

import numpy as np

from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Floats, Ints, row_blocks
from cdrate.inference.choices import Choices

MAX_DESIGN_ENTRIES = 2**25


def site_choices(model: Model, dataset: Dataset) -> Choices | None:
    """One group for each distinct conditional that the data meet; None if they do not fit in memory."""
    if (
        model.tables.enumerable
        and model.tables.states.phi.size * model.site_count <= MAX_DESIGN_ENTRIES // 8
    ):
        return _from_the_table(model.tables.states, dataset)
    assert model.finite is not None
    occupied = np.flatnonzero(dataset.counts)
    options = int(model.finite.levels.max())
    width = model.dimension + 1  # phi, and log c
    groups: dict[bytes, Floats] = {}
    for rows in row_blocks(len(occupied), max(options * width, model.site_count)):
        states = dataset.states[occupied[rows]]
        weights = dataset.counts[occupied[rows]]
        for site in range(model.site_count):
            phi, log_carrier = model.finite.alternatives(states, np.full(len(states), site))
            # Adding zero turns -0.0 into 0.0, so that equal conditionals have equal bytes.
            described = np.dstack([phi - phi[:, :1], log_carrier]).reshape(len(states), -1) + 0.0
            as_bytes = described.view(f"V{described[0].nbytes}").ravel()
            keys, group = np.unique(as_bytes, return_inverse=True)
            counts = np.bincount(group * options + states[:, site], weights, len(keys) * options)
            for key, row in zip(keys.tolist(), counts.reshape(-1, options), strict=True):
                groups[key] = groups.get(key, 0) + row
            if len(groups) * options * width > MAX_DESIGN_ENTRIES:
                return None
    design = np.frombuffer(b"".join(groups)).reshape(-1, options, width)
    phi = np.ascontiguousarray(design[..., :-1])
    return Choices(phi, design[..., -1], np.array(list(groups.values())))


def _from_the_table(table: StateTable, dataset: Dataset) -> Choices:
    fibres, exists = _fibres(table)
    counts = dataset.counts[fibres] * exists
    used = counts.any(axis=1)
    log_carrier = np.where(exists[used], table.log_carrier[fibres[used]], -np.inf)
    return Choices(table.phi[fibres[used]], log_carrier, counts[used])


@functools.lru_cache(maxsize=4)
def _fibres(table: StateTable) -> tuple[Ints, Ints]:
    """The sets of states that differ at one site, as (fibre, level), and which of those levels exist."""
    levels = np.arange(table.levels.max())
    fibres = []
    exists = []
    for site, (count, stride) in enumerate(zip(table.levels, table.strides, strict=True)):
        bases = np.flatnonzero(table.states[:, site] == 0)
        fibres.append(bases[:, None] + stride * np.where(levels < count, levels, 0))
        exists.append(np.broadcast_to(levels < count, fibres[-1].shape))
    return np.concatenate(fibres), np.concatenate(exists)
