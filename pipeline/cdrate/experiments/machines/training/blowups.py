"""When a run has blown up, though its weights are finite."""

from typing import Any

import numpy as np

from cdrate.foundation.arrays import Array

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
