"""How much of a store is there."""

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Array, Mask
from cdrate.foundation.errors import warn
from cdrate.foundation.wording import counted
from cdrate.store.layout import DIVERGED, FAILED, NOT_REQUESTED, OK

MIXING_LIMIT = 4.0


def cell_counts(dataset: xr.Dataset) -> dict[str, int]:
    return count_cells(dataset["status"].values, dataset["done"].values)


def count_cells(status: Array, done: Mask) -> dict[str, int]:
    total, finished = int((done | (status != NOT_REQUESTED)).sum()), int(done.sum())
    outcomes = {"ok": OK, "diverged": DIVERGED, "failed": FAILED}
    return {
        "total": total,
        "done": finished,
        "pending": total - finished,
        **{name: int((done & (status == code)).sum()) for name, code in outcomes.items()},
        "not_requested": status.size - total,
    }


def shortfalls(dataset: xr.Dataset) -> list[str]:
    if "done" not in dataset or "status" not in dataset:
        return []
    counts, found = cell_counts(dataset), []
    if counts["pending"]:
        found.append(f"the data is partial: {counts['done']:,} of {counts['total']:,} cells are done")
    if counts["failed"]:
        found.append(
            f"{counted(counts['failed'], 'cell')} failed: `cdrate status` says why, and --retry-failed reruns them"
        )
    if (
        "mixing_z" in dataset
        and (unmixed := int(np.sum(dataset["mixing_z"].values > MIXING_LIMIT))) > 0.01 * counts["done"]
    ):
        found.append(f"{counted(unmixed, 'dataset')} failed the mixing check, so they may not follow the model")
    return found


def warn_if_incomplete(dataset: xr.Dataset) -> None:
    for text in shortfalls(dataset):
        warn(text)
