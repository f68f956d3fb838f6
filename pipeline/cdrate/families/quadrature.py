"""Nodes and weights that stand in for continuous laws."""

import functools
import itertools
import math

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import roots_legendre

from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, States

INTERVAL_NODES = 384
MOST_NORMAL_NODES = 20_000
MOST_NODES_A_SITE = 80
FEWEST_NODES_A_SITE = 3  # exact to the fifth degree, as the covariance of a quadratic needs
STENCIL = 4


@functools.lru_cache(maxsize=8)
def interval_rule(low: float, high: float) -> Dataset:
    """Return the Gauss-Legendre nodes of an interval, with weights that sum to its length."""
    nodes, weights = roots_legendre(INTERVAL_NODES)
    half = (high - low) / 2
    return Dataset((low + half * (nodes + 1))[:, None], half * weights)


def normal_rule(mean: Floats, covariance: Floats) -> Dataset | None:
    """Return a product of Gauss-Hermite rules for a normal law, or None in too many dimensions."""
    sites = len(mean)
    count = min(MOST_NODES_A_SITE, math.floor(MOST_NORMAL_NODES ** (1 / sites)))
    if count < FEWEST_NODES_A_SITE:
        return None
    nodes, weights = hermegauss(count)
    which = np.indices((count,) * sites).reshape(sites, -1).T
    states = mean + nodes[which] @ square_root(covariance).T
    return Dataset(states, np.prod(weights[which] / weights.sum(), axis=1))


@functools.cache
def fifth_degree_rule(sites: int) -> Dataset:
    """Return 2 sites^2 + 1 nodes for the standard normal law, exact to the fifth degree (Stroud, 1971)."""
    axes = np.eye(sites)
    diagonals = [
        (first + sign * second) / math.sqrt(2)
        for first, second in itertools.combinations(axes, 2)
        for sign in (1, -1)
    ]
    directions = np.array([*axes, *diagonals])
    weights = [(4 - sites) / 2] * sites + [1.0] * len(diagonals)
    nodes = math.sqrt(sites + 2) * np.vstack([np.zeros(sites), directions, -directions])
    return Dataset(nodes, np.array([2.0 * (sites + 2), *weights, *weights]))


def with_the_same_two_moments(points: Dataset) -> Dataset:
    """Return two nodes a site, on which every quadratic has the mean that it has on the points."""
    sites = points.states.shape[1]
    steps = math.sqrt(sites) * square_root(points.covariance(points.states)).T
    return Dataset.of_rows(points.mean(points.states) + np.vstack([steps, -steps]))


def square_root(covariance: Floats) -> Floats:
    """Return R with R R' = covariance, which may be singular."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))


def on_nodes(points: Dataset, nodes: States) -> Dataset:
    """Share points on a line among the nearest nodes, so that every cubic keeps its mean."""
    x = points.states[:, 0]
    grid = nodes[:, 0]
    first = np.clip(np.searchsorted(grid, x) - STENCIL // 2, 0, len(grid) - STENCIL)
    weights = np.zeros(len(grid))
    for own in range(STENCIL):
        shares = points.frequencies
        for other in set(range(STENCIL)) - {own}:
            shares = shares * (x - grid[first + other]) / (grid[first + own] - grid[first + other])
        weights += np.bincount(first + own, shares, len(grid))
    return Dataset(nodes, weights)
