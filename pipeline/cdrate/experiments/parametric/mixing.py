"""Whether datasets that were not drawn exactly can be trusted."""

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Array, Floats
from cdrate.foundation.normal import MIXING_LIMIT
from cdrate.rates.groups import Group
from cdrate.store.layout import DONE, Variable

MIXING_Z = Variable(
    "mixing_z", "z-score of the check that a dataset follows the model; NaN for exact datasets"
)
DATASET_SOURCE = "dataset_source"
LONG_CHAINS = 2  # its flag
TOLERATED_SHARE = 0.01


def mixing_doubt(sources: Array, scores: Floats) -> str:
    """From the finished cells' flags and scores, with NaN for other cells. Empty if there is none."""
    unmixed = int(np.sum(scores > MIXING_LIMIT))
    # Cells of one seed and size share their dataset, and so a chance failure.
    distinct = len(np.unique(scores[scores > MIXING_LIMIT]))
    is_systematic = (
        distinct > 1 or np.isinf(scores).any() or unmixed > np.isfinite(scores).sum() / 4
    )
    if unmixed > TOLERATED_SHARE * np.count_nonzero(~np.isnan(scores)) and is_systematic:
        return "datasets failed the mixing check, so they may not follow the model"
    if (sources == LONG_CHAINS).any():
        return (
            "datasets came from long chains whose mixing check can miss a mode, so they may not follow "
            "the model; a new store draws them exactly or by tempering"
        )
    return ""


def group_doubt(group: Group) -> str:
    if not (group.has(DATASET_SOURCE) and group.has(MIXING_Z.name)):
        return ""
    return mixing_doubt(group.cell.values(DATASET_SOURCE), group.cell.values(MIXING_Z.name))


def mixing_cautions(dataset: xr.Dataset) -> list[str]:
    if not all(name in dataset for name in (DATASET_SOURCE, MIXING_Z.name, DONE.name)):
        return []
    cells = dataset[[DATASET_SOURCE, MIXING_Z.name]].where(dataset[DONE.name] == 1)
    laws = [cells]
    if "truth" in cells.dims:
        laws = [cells.isel(truth=at) for at in range(cells.sizes["truth"])]
    doubts = (mixing_doubt(law[DATASET_SOURCE].values, law[MIXING_Z.name].values) for law in laws)
    return [doubt for doubt in dict.fromkeys(doubts) if doubt]
