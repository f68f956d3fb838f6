"""The learning curves of a training study, and the best-tuned one of each optimiser."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from cdrate.rates.bootstrap import MEDIAN
from cdrate.rates.groups import Group, groups_of
from cdrate.store.attributes import Description

COLUMNS = {
    "train": "train_log_likelihood",
    "test": "test_log_likelihood",
    "ais_error": "log_partition_error",
    "seconds": "seconds",
}


@dataclass(frozen=True, eq=False)
class LearningCurve:
    group: Group
    optimiser: str  # with its sampler: methods that share it differ only in tuning
    rows: list[
        dict[str, Any]
    ]  # one for each evaluated epoch; runs in progress count as far as they have come

    @property
    def setting(self) -> tuple[Any, ...]:
        """The labels other than the method's."""
        return tuple(label for name, label in self.group.labels.items() if name != "method")

    @property
    def merit(self) -> tuple[float, float]:
        """By the training data alone, so that test values stay unbiased. A curve that stops short ranks lower."""
        return (self.rows[-1]["epoch"], self.rows[-1]["train"]) if self.rows else (-1, -math.inf)


def learning_curves(dataset: xr.Dataset) -> list[LearningCurve]:
    layout = Description.of(dataset.attrs).layout
    methods = layout.axis("method").definitions if layout else {}
    names = {
        label: f"{method['optimizer']} {method.get('sampler', '')}"
        for label, method in methods.items()
    }
    return [
        LearningCurve(group, names.get(group.labels.get("method", ""), ""), list(_rows(group)))
        for group in groups_of(dataset, COLUMNS["train"], "epoch")
    ]


def _rows(group: Group) -> Iterator[dict[str, Any]]:
    reached = group.raw("epochs_done") >= np.maximum(group.x[:, None], 1)
    values = {
        column: np.where(reached, group.raw(name), np.nan) for column, name in COLUMNS.items()
    }
    for at in np.flatnonzero(np.isfinite(values["train"]).any(axis=1)):
        row = {
            **group.labels,
            "epoch": group.x[at],
            "seeds": int(np.isfinite(values["train"][at]).sum()),
        }
        for column, table in values.items():
            row[column] = MEDIAN.of(table[at][None])[0]
            if column in ("train", "test"):
                row[f"{column}_min"], row[f"{column}_max"] = (
                    np.fmin.reduce(table[at]),
                    np.fmax.reduce(table[at]),
                )
        yield row


def gathered(
    curves: list[LearningCurve], key: Callable[[LearningCurve], Hashable]
) -> list[list[LearningCurve]]:
    alike: dict[Hashable, list[LearningCurve]] = {}
    for curve in curves:
        alike.setdefault(key(curve), []).append(curve)
    return list(alike.values())


def tunings(curves: list[LearningCurve]) -> list[list[LearningCurve]]:
    return gathered(curves, lambda curve: (curve.setting, curve.optimiser))


def best_tuned(curves: list[LearningCurve]) -> list[LearningCurve]:
    return [max(rivals, key=lambda curve: curve.merit) for rivals in tunings(curves)]
