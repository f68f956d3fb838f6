"""How much of a store is there."""

from typing import NamedTuple

import xarray as xr

from cdrate.foundation.arrays import Array, Mask
from cdrate.foundation.wording import counted
from cdrate.rates.uncrossed import SOURCE
from cdrate.store.layout import DIVERGED, DONE, FAILED, FAULT, NOT_REQUESTED, OK, SKIPPED, STATUS


class CellCounts(NamedTuple):
    total: int  # those that a study asked for
    done: int
    pending: int
    ok: int
    diverged: int
    failed: int
    not_requested: int


def has_bookkeeping(dataset: xr.Dataset) -> bool:
    return DONE.name in dataset and STATUS.name in dataset


def cell_counts(dataset: xr.Dataset) -> CellCounts:
    return count_cells(dataset[STATUS.name].values, dataset[DONE.name].values)


def count_cells(status: Array, done: Mask) -> CellCounts:
    total = int((status != NOT_REQUESTED).sum())
    finished = int((done & (status != SKIPPED)).sum())
    ok, diverged, failed = (int((done & (status == code)).sum()) for code in (OK, DIVERGED, FAILED))
    return CellCounts(total, finished, total - finished, ok, diverged, failed, status.size - total)


def shortfalls(dataset: xr.Dataset) -> list[str]:
    if not has_bookkeeping(dataset):
        return []
    counts = cell_counts(dataset)
    found = []
    withheld = int((dataset[FAULT] > 0).sum()) if FAULT in dataset else 0  # they have a warning
    if counts.pending > withheld:
        found.append(f"the data is partial: {counts.done:,} of {counts.total:,} cells are done")
    if counts.failed and "seed" in dataset.coords and SOURCE in dataset["seed"].attrs:
        found.append(
            f"the table marks {counted(counts.failed, 'run')} as failed, which count as lost"
        )
    elif counts.failed:
        found.append(
            f"{counted(counts.failed, 'cell')} failed: `cdrate status` says why, and --retry-failed reruns them"
        )
    return found
