"""Tests of a sample on all of phi at once, each as one z-score."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from cdrate.families.discrete import DiscreteModel
from cdrate.foundation.arrays import Floats, Mask, States, row_blocks

ROUNDING = 1e-20  # a variance below this share of the squared mean is that of a constant


class Moments(NamedTuple):
    """Of phi, the energy and each site's level."""

    mean: Floats
    variance: Floats
    size: float  # of an unweighted sample as precise


def _features(
    model: DiscreteModel, theta: Floats, states: States
) -> Iterator[tuple[slice, Floats]]:
    for rows in row_blocks(len(states), model.dimension + model.site_count):
        phi = model.features(theta, states[rows])
        yield rows, np.column_stack([phi, phi @ theta, states[rows]])


def moments(
    model: DiscreteModel, theta: Floats, states: States, weights: Floats | None = None
) -> Moments:
    """Return the means and variances of phi, of the energy and of each site's level."""
    shares = np.full(len(states), 1 / len(states)) if weights is None else weights / weights.sum()
    mean = np.sum([shares[rows] @ part for rows, part in _features(model, theta, states)], axis=0)
    squares = [shares[rows] @ (part - mean) ** 2 for rows, part in _features(model, theta, states)]
    return Moments(mean, np.sum(squares, axis=0), 1 / (shares @ shares))


def difference_z(first: Moments, second: Moments) -> float:
    """Test whether two samples' means differ. The larger variance serves, as a small sample can miss a value."""
    variance = np.maximum(first.variance, second.variance) * (1 / first.size + 1 / second.size)
    return _largest(np.abs(first.mean - second.mean), variance, _varies(first) | _varies(second))


def memory_z(model: DiscreteModel, theta: Floats, before: States, after: States) -> float:
    """Return how far independent chains remember where they were: a chain stuck in a mode does."""
    earlier = moments(model, theta, before)
    later = moments(model, theta, after)
    total = np.zeros(len(later.mean))
    squares = np.zeros(len(later.mean))
    pairs = zip(_features(model, theta, before), _features(model, theta, after), strict=True)
    for (_, old), (_, new) in pairs:
        products = (old - earlier.mean) * (new - later.mean)
        total += products.sum(axis=0)
        squares += (products**2).sum(axis=0)
    return _largest(np.abs(total), squares, _varies(earlier) & _varies(later) & (squares > 0))


def _varies(sample: Moments) -> Mask:
    return sample.variance > ROUNDING * sample.mean**2


def _largest(sizes: Floats, variances: Floats, tested: Mask) -> float:
    """Return the z-score that one test would need to be as surprising as the largest of these."""
    if not tested.any():
        return 0.0
    largest = np.max(sizes[tested] / np.sqrt(variances[tested]))
    log_tail = min(log_ndtr(-largest) + math.log(tested.sum()), math.log(0.5))
    return abs(float(ndtri_exp(log_tail)))
