"""When a run has blown up, though its weights are finite."""

import math
from typing import Any

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Array
from cdrate.store.corrections import Correction
from cdrate.store.layout import OK, Layout

WORSENING = 1.5  # of the loss at the start
SLACK = 1.0  # nats, for noise where the loss is tiny


def blown_up(value: Any, start: Any) -> Any:
    """Whether a mean training log-likelihood is far below its start, or no log-probability at all.

    A positive value comes from AIS, when the machine has put its mass where no particle went.
    """
    return np.logical_not((value >= WORSENING * start - SLACK) & (value <= SLACK))


def starting_value(train: Array, logits: Array) -> float:
    """The mean log-likelihood of independent bits with these logits."""
    return float(np.sum(train.mean(axis=0) * logits - np.logaddexp(0, logits)))


def _called_ok(dataset: xr.Dataset, layout: Layout) -> xr.DataArray:
    if not {"train_log_likelihood", "epochs_done"} <= set(dataset) or "epoch" not in dataset.dims:
        return xr.DataArray(False)
    values = dataset["train_log_likelihood"]
    # Without the data, the start is known only where it was evaluated. Coin flips are no better.
    coin_flips = -layout.fixed["data"]["width"] * math.log(2)
    start = values.where(dataset["epoch"] == 0).max("epoch").fillna(coin_flips)
    last = (dataset["epoch"] == dataset["epochs_done"]) & blown_up(values, start)
    return (dataset["status"] == OK) & last.any("epoch")


CALLED_OK = Correction(
    "blown_up", "a run whose likelihood had blown up was recorded as ok", _called_ok
)
