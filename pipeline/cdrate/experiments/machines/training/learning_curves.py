"""The learning curves of a training study, and the best-tuned one of each optimiser."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cdrate.rates.groups import Group, grouped_across, groups_of
from cdrate.rates.statistics import MEDIAN
from cdrate.store.attributes import Description

Row = dict[str, Any]  # of a table
SPLITS = ("train", "validation", "test")
COLUMNS = {split: f"{split}_log_likelihood" for split in SPLITS} | {
    "ais_error": "log_partition_error",
    "seconds": "seconds",
}


@dataclass(frozen=True, eq=False)
class LearningCurve:
    group: Group
    labels: dict[str, Any]  # the group's, and an optimiser with its sampler that its tunings share
    rows: list[Row]  # one for each evaluated epoch; runs in progress count as far as they have come

    @property
    def judged_by(self) -> str:
        """Never the test data, so that test values stay unbiased."""
        return "validation" if self.group.has(COLUMNS["validation"]) else "train"

    @property
    def last_epoch(self) -> int:
        return self.rows[-1]["epoch"] if self.rows else -1

    @property
    def merit(self) -> tuple[float, float]:
        """A curve that stops short ranks lower."""
        return self.last_epoch, self.rows[-1][self.judged_by] if self.rows else -math.inf

    def layer_rows(self, units: list[int]) -> list[Row]:
        """At the last epoch evaluated. Runs that predate these variables have none."""
        if not self.rows or not self.group.has("layer_information"):
            return []
        epoch = self.rows[-1]["epoch"]
        at = self.group.x.tolist().index(epoch)
        layers = np.atleast_1d(self.group.source.dataset["layer"].values).tolist()
        active, information = (
            MEDIAN.of(self.group.raw(name)[at].reshape(-1, len(layers)).T)
            for name in ("active_units", "layer_information")
        )
        return [
            self.group.labels
            | {"epoch": epoch, "layer": layer, "units": units[layer - 1]}
            | {"active_units": count, "information": nats}
            for layer, count, nats in zip(layers, active, information, strict=True)
            if math.isfinite(nats)
        ]


def learning_curves(dataset: xr.Dataset) -> list[LearningCurve]:
    layout = Description.of(dataset.attrs).layout
    methods = layout.axis("method").definitions if layout else {}
    curves = []
    for group in groups_of(dataset, COLUMNS["train"], "epoch"):
        method = methods.get(group.labels.get("method", ""), {})
        optimiser = f"{method.get('optimizer', '')} {method.get('sampler', '')}".strip()
        curves.append(LearningCurve(group, group.labels | {"optimiser": optimiser}, _rows(group)))
    return curves


def _rows(group: Group) -> list[Row]:
    reached = group.raw("epochs_done") >= np.maximum(group.x[:, None], 1)
    frame = pd.DataFrame(group.labels | {"epoch": group.x})
    frame["seeds"] = (reached & np.isfinite(group.raw(COLUMNS["train"]))).sum(axis=1)
    for column, name in COLUMNS.items():
        if group.has(name):
            values = np.where(reached, group.raw(name), np.nan)
            frame[column] = MEDIAN.of(values)
            if column in SPLITS:
                frame[f"{column}_min"] = np.fmin.reduce(values, axis=1)
                frame[f"{column}_max"] = np.fmax.reduce(values, axis=1)
    return frame[frame["seeds"] > 0].to_dict("records")


def tunings(curves: list[LearningCurve]) -> list[list[LearningCurve]]:
    """Group the curves that differ only in the tuning of one optimiser."""
    return list(grouped_across(curves, "method", lambda curve: curve.labels).values())


def best_tuned(curves: list[LearningCurve]) -> list[LearningCurve]:
    return [max(rivals, key=lambda curve: curve.merit) for rivals in tunings(curves)]
