"""Chernoff's (1964) estimator of a mode: the centre of the window that holds the most data."""

import numpy as np


def window_mode(data, half_width):
    """A fullest window can start at a datum. Of several that tie, this takes the middle one."""
    data = np.sort(data)
    ends = np.searchsorted(data, data + 2 * half_width, side="right")
    counts = ends - np.arange(len(data))
    fullest = np.flatnonzero(counts == counts.max())
    first = fullest[len(fullest) // 2]
    last = ends[first] - 1
    return (data[first] + data[last]) / 2


def run(rng, n):
    """The mode and the mean of N(0, 1) are both 0, so each estimate is its own error."""
    data = rng.standard_normal(n)
    return {"mode_error": window_mode(data, half_width=1.0), "mean_error": data.mean()}
