"""Equation (5), the gradient of CD, for the paths whose steps are taken in Python.

`walking_gradient` states it plainly. The compiled paths draw the same g from counts of states.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from cdrate.cd.run.settings import RunSettings
from cdrate.families import Dataset, FamilyModel
from cdrate.families.abilities import Walker
from cdrate.families.continuous import mean_statistics
from cdrate.foundation.arrays import Floats, Ints, Rng
from cdrate.inference.drift import factors_of, linear_form
from cdrate.inference.likelihood import maximum_likelihood

# From theta and the step's row numbers (none for a full batch) to g.
Gradient = Callable[[Floats, Ints], Floats]


def walking_gradient(settings: RunSettings, dataset: Dataset, walker: Walker) -> Gradient:
    """Return g of equation (5): the data's mean of phi, less its mean after m transitions."""

    # A walk moves the chains, and returns the change in their sum of phi.
    def batched(theta: Floats, rows: Ints) -> Floats:
        return -walker.walk(theta, walker.arrange(dataset.states[rows]), settings.m) / len(rows)

    if settings.method.reads_batches:
        return batched
    data = walker.arrange(dataset.expanded())
    chains = data.copy(order="K")
    model = settings.model
    change = np.zeros(model.dimension)

    def full(theta: Floats, rows: Ints) -> Floats:
        if not settings.method.keeps_chains:
            chains[...] = data
            change[:] = 0
        elif model.latent:  # the features of where the chains stand have changed with theta
            change[:] = model.total_features(theta, chains) - model.total_features(theta, data)
        change[:] += walker.walk(theta, chains, settings.m)
        return -change / len(data)

    return full


def exact_gradient(model: FamilyModel, dataset: Dataset) -> Gradient:
    """Return the likelihood's gradient, the data's mean of phi less the model's: equation (1)."""
    if model.latent:
        table, weights = model.tables.states, dataset.frequencies
        return lambda theta, rows: (weights - table.probabilities(theta)) @ table.features(theta)
    linear = linear_form(model, None)
    if linear is None:
        observed = dataset.mean(model.statistics(dataset.states))
        return lambda theta, rows: observed - mean_statistics(model, theta)
    mle = maximum_likelihood(model, dataset, np.zeros(model.dimension)).vector(model.dimension)
    return lambda theta, rows: linear.fisher @ (mle - theta)


def matrix_gradient(settings: RunSettings, dataset: Dataset, rng: Rng) -> Gradient:
    """Return g of equation (5) on state counts, for a kernel whose matrices only Python can build."""
    table = settings.model.tables.states
    chains = dataset.counts.copy()

    def gradient(theta: Floats, rows: Ints) -> Floats:
        data = np.bincount(rows, minlength=len(table)) if len(rows) else dataset.counts
        if not settings.method.keeps_chains:
            chains[:] = data
        chains[:] = moved_by_factors(
            factors_of(table, settings.kernel, theta), chains, settings.m, rng
        )
        return (data - chains) @ table.phi / data.sum()

    return gradient


def moved_by_factors(factors: list[Any], counts: Ints, m: int, rng: Rng) -> Ints:
    """Return the counts of the states after m transitions, whose matrix is the product of the factors."""
    stages = [(*_targets_and_chances(factor), factor.shape[1]) for factor in factors]
    for targets, chances, width in m * stages:
        occupied = np.flatnonzero(counts)
        moved = rng.multinomial(counts[occupied], chances[occupied])
        counts = np.bincount(targets[occupied].ravel(), moved.ravel(), width).astype(np.int64)
    return counts


def _targets_and_chances(factor: Any) -> tuple[Ints, Floats]:
    """Return targets and probabilities as (state, slot). Short sparse rows are padded in front."""
    if sparse.issparse(factor):
        matrix = sparse.csr_array(factor)
        lengths = np.diff(matrix.indptr)
        used = np.arange(lengths.max(), 0, -1) <= lengths[:, None]
        targets = np.zeros(used.shape, dtype=np.int64)
        targets[used] = matrix.indices
        chances = np.zeros(used.shape)
        chances[used] = matrix.data
    else:
        targets = np.broadcast_to(np.arange(factor.shape[1]), factor.shape)
        chances = factor
    chances = np.maximum(chances, 0)
    return targets, chances / chances.sum(axis=1, keepdims=True)
