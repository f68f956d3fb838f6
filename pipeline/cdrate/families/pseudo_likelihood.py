"""The pseudo-likelihood of a discrete family, as one choice for each site of each datum."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from cdrate.families.choices import Choices
from cdrate.families.dataset import Dataset
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Floats, Ints

if TYPE_CHECKING:
    from cdrate.families.discrete import DiscreteModel

MAX_DESIGN_ENTRIES = 2**25


def site_choices(model: "DiscreteModel", dataset: Dataset) -> Choices | None:
    """One group for each distinct conditional that the data meet; None if they do not fit in memory."""
    if model.enumerable and model.table.phi.size * model.site_count <= MAX_DESIGN_ENTRIES // 8:
        table = model.table
        fibres, exists = _fibres(table)
        counts = dataset.counts[fibres] * exists
        used = counts.any(axis=1)
        log_carrier = np.where(exists[used], table.log_carrier[fibres[used]], -np.inf)
        return Choices(table.phi[fibres[used]], log_carrier, counts[used])
    occupied = np.flatnonzero(dataset.counts)
    options, width = int(model.levels.max()), model.dimension + 1
    rows = max(1, 2**21 // max(options * width, model.site_count))
    groups: dict[bytes, Floats] = {}
    for at in range(0, len(occupied), rows):
        states, weights = (
            dataset.states[occupied[at : at + rows]],
            dataset.counts[occupied[at : at + rows]],
        )
        for site in range(model.site_count):
            phi, log_carrier = model.alternatives(states, np.full(len(states), site))
            described = np.dstack([phi - phi[:, :1], log_carrier]).reshape(len(states), -1) + 0.0
            keys, group = np.unique(
                described.view(f"V{described[0].nbytes}").ravel(), return_inverse=True
            )
            counts = np.bincount(group * options + states[:, site], weights, len(keys) * options)
            for key, row in zip(keys.tolist(), counts.reshape(-1, options), strict=True):
                groups[key] = groups.get(key, 0) + row
            if len(groups) * options * width > MAX_DESIGN_ENTRIES:
                return None
    design = np.frombuffer(b"".join(groups)).reshape(-1, options, width)
    return Choices(
        np.ascontiguousarray(design[..., :-1]), design[..., -1], np.array(list(groups.values()))
    )


@functools.lru_cache(maxsize=4)
def _fibres(table: StateTable) -> tuple[Ints, Ints]:
    """The sets of states that differ at one site, as (fibre, level), and which of those levels exist."""
    levels, fibres, exists = np.arange(table.levels.max()), [], []
    for site, (count, stride) in enumerate(zip(table.levels, table.strides, strict=True)):
        bases = np.flatnonzero(table.states[:, site] == 0)
        fibres.append(bases[:, None] + stride * np.where(levels < count, levels, 0))
        exists.append(np.broadcast_to(levels < count, fibres[-1].shape))
    return np.concatenate(fibres), np.concatenate(exists)
