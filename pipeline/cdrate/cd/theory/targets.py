"""Where an estimator goes as n grows, and its limit law there."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cdrate.families.contract import Model
from cdrate.families.sampling import Sampler
from cdrate.foundation.arrays import Floats, States
from cdrate.inference.drift import (
    Drift,
    drift_jacobian,
    drift_on,
    expectations_of,
    has_exact_drift,
    population_drift,
)
from cdrate.inference.roots import root_from
from cdrate.inference.sandwich import Sandwich
from cdrate.kernels.contract import NOT_ENUMERATED, Expectations, Kernel

DIFFERENCE_WIDTH = 1e-5  # in standard units
INFINITE_DATA = 10**18
NO_TARGET = "the drift has no stable root near theta*, even with infinitely many data"


@dataclass(frozen=True, eq=False)
class PopulationLimit:
    target: Floats
    sandwich: Sandwich
    drift: Drift | None  # None where the sandwich is only sampled


def is_biased(kernel: Kernel, method: str, sampler: Sampler) -> bool:
    """Whether the target may be another point than theta*."""
    return sampler.is_outside or (method != "exact" and not kernel.keeps_the_law)


def population_limit(
    kernel: Kernel, m: int, method: str, sampler: Sampler
) -> PopulationLimit | str:
    """Or else why there is none."""
    model = sampler.model
    truth = sampler.theta
    biased = is_biased(kernel, method, sampler)
    if has_exact_drift(model, kernel, method) and not biased:
        how = (model, kernel, m, method, truth)
        return PopulationLimit(truth, Sandwich.at(*how), population_drift(*how))
    law = sampler.law
    if law is None:
        return NOT_ENUMERATED if model.finite else "the family has no exact means"
    drift = drift_on(model, kernel, m, method, law)
    exact = expectations_of(model, kernel, m, method, law)
    if drift is None or exact is None:
        return "the kernel offers no matrix or closed form here"
    fisher = model.fisher(truth)
    assert fisher is not None
    units = np.sqrt(fisher.diagonal())
    target = root_from(drift, truth, units, INFINITE_DATA).theta if biased else truth
    if target is None:
        return NO_TARGET
    phi = model.statistics(exact.points.states)
    ends = exact.after(target, model.statistics)
    chain_noise = 0 * fisher
    if method != "exact":
        chain_noise = _chain_noise(model, exact, target, ends)
    sandwich = Sandwich(
        jacobian=drift_jacobian(drift, target, DIFFERENCE_WIDTH / units),
        variance=exact.points.covariance(phi - ends),
        fisher=fisher,
        chain_noise=chain_noise,
        data_variance=exact.points.covariance(phi),
    )
    return PopulationLimit(target, sandwich, drift)


def _chain_noise(model: Model, exact: Expectations, theta: Floats, ends: Floats) -> Floats:
    """The variance of phi where a chain ends, less the part that its start explains."""
    centre = exact.points.mean(ends)

    def products_with(column: int, states: States) -> Floats:
        centred = model.statistics(states) - centre
        return centred * centred[:, [column]]

    rows = [exact.after(theta, partial(products_with, j)) for j in range(model.dimension)]
    return np.array([exact.points.mean(row) for row in rows]) - exact.points.covariance(ends)


def target_of(kernel: Kernel, m: int, method: str, sampler: Sampler) -> Floats:
    """NaN where it is not known."""
    if not is_biased(kernel, method, sampler):
        return sampler.theta
    with np.errstate(all="ignore"):
        limit = population_limit(kernel, m, method, sampler)
    return limit.target if isinstance(limit, PopulationLimit) else sampler.theta * np.nan
