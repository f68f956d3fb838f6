"""Which way a run is simulated. All ways have the same law; the cheapest is chosen from the settings alone.

The costs are nanoseconds a step, roughly. They decide the path and so the random numbers: changing one
changes the version of the numerics.
"""

import math
from typing import Protocol

import numpy as np

from cdrate.experiments.cd.run.counts import EXPECTATION, JUMP, STEPWISE, CountPath
from cdrate.experiments.cd.run.per_datum import NumpyWalker, walking_gradient
from cdrate.experiments.cd.run.settings import RunSettings
from cdrate.experiments.cd.run.stepping import Gradient, GradientPath
from cdrate.families.contract import DiscreteModel
from cdrate.families.dataset import Dataset
from cdrate.families.gaussian import GaussianMean
from cdrate.families.lanes import LaneWalker
from cdrate.families.pairwise import PairwiseModel
from cdrate.foundation.arrays import Floats, Ints, Mask, Rng
from cdrate.kernels.matrix import MatrixKernel
from cdrate.kernels.sites import SiteKernel

PATHS = ("counts_jump", "counts_stepwise", "counts_matrix", "lanes", "numpy", "expectation")
# Where counts are possible, a run never holds more site values than this, so memory stays bounded in n.
MAX_EXPANDED_VALUES = 2**24


class Path(Protocol):
    def advance(self, theta: Floats, etas: Floats, picks: Ints, iterates: Floats, frozen: Mask) -> None:
        """Take one step for each eta, updating theta and filling `iterates` and `frozen`."""


def step_costs(settings: RunSettings, n: int) -> dict[str, float]:
    """Every path that can run these settings, with its cost."""
    model, kernel, m, chains = settings.model, settings.kernel, settings.m, settings.chains(n)
    sites, costs = model.site_count, dict[str, float]()
    states = model.state_count if isinstance(model, DiscreteModel) and model.enumerable else 0
    if settings.method == "exact":
        return {"expectation": 30 + states * (6 + model.dimension) if states else 5000}
    if isinstance(kernel, MatrixKernel):
        return {"counts_matrix": 50_000 + m * (10_000 + 30 * states * min(states, chains))}
    visits = m * (sites if kernel.sweep else 1)
    if states:
        assert isinstance(model, DiscreteModel)
        slots = sites * (int(model.levels.max()) - 1)
        setup = states * (6 + model.dimension + 3 * slots)
        scans = states * (sites if kernel.sweep else 1)
        costs["counts_stepwise"] = setup + m * (
            2 * scans + slots * min(30 * states, 3 * chains * (1 + 3 * kernel.sweep))
        )
        if states <= 256:
            power = 0.4 * states**3 * math.log2(m) + states * (scans + slots * (states if kernel.sweep else 1))
            costs["counts_jump"] = setup + power + states * (3 * states + 20 * min(states - 1, 3 * chains))
        if chains * sites > MAX_EXPANDED_VALUES:
            return costs
    if isinstance(model, PairwiseModel):
        width = model.graph.neighbours.shape[1]
        visit = 0.7 + 0.04 * width if kernel.sweep else 7 + 0.1 * width
        tally = sites * (0.5 + 0.05 * width) if kernel.sweep else 0.05 * sites
        costs["lanes"] = 25_000 + 8 * sites * width + max(chains, 128) * (visits * visit + tally)
    else:
        costs["numpy"] = 40_000 * (visits + 1) + chains * (150 * visits + 15 * sites)
    return costs


def cheapest_path(settings: RunSettings, n: int) -> tuple[str, float]:
    return min(step_costs(settings, n).items(), key=lambda item: item[1])


def open_path(name: str, settings: RunSettings, dataset: Dataset, rng: Rng) -> Path:
    model, kernel = settings.model, settings.kernel
    if name == "expectation" and isinstance(model, GaussianMean):
        mean = dataset.states.mean(axis=0)
        return GradientPath(lambda theta, rows: model.precision @ (mean - theta), settings.boundary)
    if isinstance(kernel, MatrixKernel):
        return GradientPath(_matrix_gradient(settings, dataset, rng), settings.boundary)
    assert isinstance(kernel, SiteKernel)
    if name == "lanes":
        assert isinstance(model, PairwiseModel)
        return GradientPath(walking_gradient(settings, dataset, LaneWalker(model, kernel, rng)), settings.boundary)
    if name == "numpy":
        return GradientPath(walking_gradient(settings, dataset, NumpyWalker(model, kernel, rng)), settings.boundary)
    mode = {"counts_jump": JUMP, "counts_stepwise": STEPWISE, "expectation": EXPECTATION}[name]
    return CountPath(settings, dataset, rng, mode)


def _matrix_gradient(settings: RunSettings, dataset: Dataset, rng: Rng) -> Gradient:
    """State counts under a user's kernel, whose matrix only Python can build."""
    model, kernel = settings.model, settings.kernel
    assert isinstance(model, DiscreteModel) and isinstance(kernel, MatrixKernel)
    table, chains = model.table, dataset.counts.copy()

    def gradient(theta: Floats, rows: Ints) -> Floats:
        data = np.bincount(rows, minlength=len(table)) if len(rows) else dataset.counts
        if settings.method != "persistent":
            chains[:] = data
        matrix = np.maximum(kernel.matrix(table, theta), 0)
        matrix /= matrix.sum(axis=1, keepdims=True)
        for _ in range(settings.m):
            occupied = np.flatnonzero(chains)
            chains[:] = rng.multinomial(chains[occupied], matrix[occupied]).sum(axis=0)
        return (data - chains) @ table.phi / data.sum()

    return gradient
