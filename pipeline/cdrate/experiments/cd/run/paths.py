"""Which way a run is simulated. All ways have the same law; the cheapest is chosen from the settings alone.

The costs are nanoseconds a step, roughly. They decide the path and so the random numbers: changing one
changes the version of the numerics.
"""

import math
from typing import Protocol

import numpy as np

from cdrate.experiments.cd.run.by_matrices import matrix_gradient
from cdrate.experiments.cd.run.counts import EXPECTATION, JUMP, STEPWISE, CountPath
from cdrate.experiments.cd.run.diffusing import DATUM_NANOSECONDS, DiffusionPath
from cdrate.experiments.cd.run.per_datum import walking_gradient
from cdrate.experiments.cd.run.settings import RunSettings
from cdrate.experiments.cd.run.stepping import Gradient, GradientPath
from cdrate.families.abilities import Scan
from cdrate.families.continuous import mean_statistics
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.walking import PlainWalker
from cdrate.foundation.arrays import Floats, Ints, Mask, Rng

PATHS = (
    "counts_jump",
    "counts_stepwise",
    "counts_matrix",
    "lanes",
    "numpy",
    "expectation",
    "diffusion",
)
# Where counts are possible, a run never holds more site values than this, so memory stays bounded in n.
MAX_EXPANDED_VALUES = 2**24
MAX_JUMPING_STATES = 256
COUNTING_MODES = {"counts_jump": JUMP, "counts_stepwise": STEPWISE, "expectation": EXPECTATION}


class Path(Protocol):
    def advance(
        self, theta: Floats, etas: Floats, picks: Ints, iterates: Floats, frozen: Mask
    ) -> None:
        """Take one step for each eta, updating theta and filling `iterates` and `frozen`."""


def step_costs(settings: RunSettings, n: int) -> dict[str, float]:
    """Every path that can run these settings, with its cost."""
    model = settings.model
    scan = settings.kernel.scan
    states = model.state_count
    chains = settings.chains(n)
    if settings.method == "exact":
        return {"expectation": 30 + states * (6 + model.dimension) if states else 5000}
    if settings.kernel.proposal and model.continuous and model.continuous.density:
        visit = DATUM_NANOSECONDS * model.site_count + 2 * model.dimension
        return {"diffusion": 50 + chains * settings.m * visit}
    if not states or settings.kernel.factors is None:
        return _walking_costs(model, scan, settings.m, chains)
    if scan is None:
        return {"counts_matrix": 50_000 + settings.m * (10_000 + 30 * states * min(states, chains))}
    costs = _counting_costs(model, scan, settings.m, chains)
    if chains * model.site_count <= MAX_EXPANDED_VALUES:
        costs |= _walking_costs(model, scan, settings.m, chains)
    return costs


def _counting_costs(model: Model, scan: Scan, m: int, chains: int) -> dict[str, float]:
    assert model.finite is not None and model.state_count is not None
    states = model.state_count
    slots = model.site_count * (int(model.finite.levels.max()) - 1)
    setup = states * (6 + model.dimension + 3 * slots)
    scans = states * (model.site_count if scan.sweep else 1)
    draws = min(30 * states, chains * (12 if scan.sweep else 3))
    costs: dict[str, float] = {"counts_stepwise": setup + m * (2 * scans + slots * draws)}
    if states <= MAX_JUMPING_STATES:
        matrix = states * (scans + slots * (states if scan.sweep else 1))
        power = 0.4 * states**3 * math.log2(m) + matrix
        costs["counts_jump"] = (
            setup + power + states * (3 * states + 20 * min(states - 1, 3 * chains))
        )
    return costs


def _walking_costs(model: Model, scan: Scan | None, m: int, chains: int) -> dict[str, float]:
    if scan is not None and model.compiled is not None:
        return {"lanes": model.compiled.nanoseconds(scan, m, chains)}
    visits = m * (model.site_count if scan is not None and scan.sweep else 1)
    return {"numpy": 40_000 * (visits + 1) + chains * (150 * visits + 15 * model.site_count)}


def cheapest_path(settings: RunSettings, n: int) -> tuple[str, float]:
    return min(step_costs(settings, n).items(), key=lambda item: item[1])


def open_path(name: str, settings: RunSettings, dataset: Dataset, rng: Rng) -> Path:
    model = settings.model
    if name == "diffusion":
        return DiffusionPath(settings, dataset, rng)
    if name == "expectation" and not model.enumerable:
        gradient = _exact_gradient(model, dataset)
    elif name == "counts_matrix":
        gradient = matrix_gradient(settings, dataset, rng)
    elif name == "lanes":
        assert model.compiled is not None and settings.kernel.scan is not None
        walker = model.compiled.packed_walker(settings.kernel.scan, rng)
        gradient = walking_gradient(settings, dataset, walker)
    elif name == "numpy":
        gradient = walking_gradient(
            settings, dataset, PlainWalker(model, settings.kernel.transition, rng)
        )
    else:
        return CountPath(settings, dataset, rng, COUNTING_MODES[name])
    return GradientPath(gradient, settings.boundary)


def _exact_gradient(model: Model, dataset: Dataset) -> Gradient:
    if model.linear is None:
        observed = dataset.mean(model.statistics(dataset.states))
        return lambda theta, rows: observed - mean_statistics(model, theta)
    fisher = model.linear.fisher
    mle = model.maximum_likelihood(dataset, np.zeros(model.dimension)).vector(model.dimension)
    return lambda theta, rows: fisher @ (mle - theta)
