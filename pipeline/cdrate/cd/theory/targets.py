"""Where an estimator goes as n grows, and its limit law there."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cdrate.cd.methods import LearningMethod
from cdrate.cd.theory.sandwich import CdSandwich
from cdrate.families.contract import Model
from cdrate.families.sampling import Sampler
from cdrate.foundation.arrays import Floats, States
from cdrate.inference.drift import population_drift
from cdrate.inference.equation import Drift, drift_jacobian
from cdrate.inference.roots import find_root
from cdrate.kernels.contract import NOT_ENUMERATED, Expectations, Kernel

DIFFERENCE_WIDTH = 1e-5  # in standard units
INFINITE_DATA = 10**18
NO_TARGET = "the drift has no stable root near theta*, even with infinitely many data"


@dataclass(frozen=True, eq=False)
class PopulationLimit:
    target: Floats
    sandwich: CdSandwich
    drift: Drift | None  # None where the sandwich is only sampled


def is_biased(kernel: Kernel, method: LearningMethod, sampler: Sampler) -> bool:
    """Whether the target may be another point than theta*."""
    return sampler.is_outside or method.is_biased_by(kernel)


def population_limit(
    kernel: Kernel, m: int, method: LearningMethod, sampler: Sampler
) -> PopulationLimit | str:
    """Return the estimator's limit as n grows, or a sentence that says why it has none."""
    model = sampler.model
    truth = sampler.theta
    biased = is_biased(kernel, method, sampler)
    if method.has_exact_drift(model, kernel) and not biased:
        return _at_the_truth(model, kernel, m, method, truth)
    law = sampler.law
    if law is None:
        return NOT_ENUMERATED if model.finite else "the family has no exact means"
    drift = method.drift(model, kernel, m, law)
    if drift is None or (exact := drift.expectations) is None:
        return "the kernel offers no matrix or closed form here"
    fisher = model.exact.fisher(truth)
    assert fisher is not None
    units = np.sqrt(fisher.diagonal())
    target = find_root(drift.means, truth, units, INFINITE_DATA).estimate.theta if biased else truth
    if target is None:
        return NO_TARGET
    sandwich = CdSandwich(
        jacobian=drift_jacobian(drift.means, target, DIFFERENCE_WIDTH / units),
        variance=drift.variance(target),
        fisher=fisher,
        chain_noise=_chain_noise(model, exact, target) if method.uses_kernel else 0 * fisher,
        data_variance=exact.points.covariance(model.statistics(exact.points.states)),
    )
    return PopulationLimit(target, sandwich, drift.means)


def _at_the_truth(
    model: Model, kernel: Kernel, m: int, method: LearningMethod, truth: Floats
) -> PopulationLimit:
    drift = population_drift(model, method.drift_kernel(kernel), m, truth)
    moments = drift.at_the_truth(truth)
    jacobian = moments.jacobian
    fisher = model.exact.fisher(truth)
    assert fisher is not None
    # A stationary chain's change in phi has the second moment J + J', of which psi explains V.
    chain_noise = jacobian + jacobian.T - moments.variance if method.uses_kernel else 0 * fisher
    sandwich = CdSandwich(jacobian, moments.variance, fisher, chain_noise)
    return PopulationLimit(truth, sandwich, drift.means)


def _chain_noise(model: Model, exact: Expectations, theta: Floats) -> Floats:
    """The variance of phi where a chain ends, less the part that its start explains."""
    ends = exact.after(theta, model.statistics)
    centre = exact.points.mean(ends)

    def products_with(column: int, states: States) -> Floats:
        centred = model.statistics(states) - centre
        return centred * centred[:, [column]]

    rows = [exact.after(theta, partial(products_with, j)) for j in range(model.dimension)]
    return np.array([exact.points.mean(row) for row in rows]) - exact.points.covariance(ends)


def target_of(kernel: Kernel, m: int, method: LearningMethod, sampler: Sampler) -> Floats:
    """NaN where it is not known."""
    if not is_biased(kernel, method, sampler):
        return sampler.theta
    with np.errstate(all="ignore"):
        limit = population_limit(kernel, m, method, sampler)
    return limit.target if isinstance(limit, PopulationLimit) else sampler.theta * np.nan
