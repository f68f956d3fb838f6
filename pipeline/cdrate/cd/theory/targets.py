"""Where an estimator goes as n grows, and its limit law there."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Self

import numpy as np

from cdrate.cd.methods import FULL_BATCH, LearningMethod
from cdrate.families import Dataset, FamilyModel, Sampler
from cdrate.foundation.arrays import Array, Floats, States
from cdrate.foundation.streams import digest
from cdrate.inference.drift import ExactDrift, drift_on, has_exact_drift, population_drift
from cdrate.inference.equation import FLAT, Drift, Sandwich, drift_jacobian, scaled_inverse
from cdrate.inference.roots import INFINITE_DATA, find_root
from cdrate.kernels import Expectations, MarkovKernel
from cdrate.kernels.contract import NOT_ENUMERATED

DIFFERENCE_WIDTH = 1e-5  # in standard units
NO_TARGET = "the drift has no stable root near theta*, even with infinitely many data"
LOST_IN_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class CdSandwich(Sandwich):
    fisher: Floats
    chain_noise: Floats  # the variance of phi after m transitions from a given datum, on average
    likelihood: Sandwich | None = None  # the MLE's, where the data's law may not be the model's

    def faster(self, factor: float) -> Self:
        """Return the sandwich of the same estimator with a drift that many times as strong."""
        return replace(self, jacobian=factor * self.jacobian, variance=factor**2 * self.variance)

    def with_kept_chains(self, jacobian: Floats) -> Self:
        """Return it with the long-run variance of phi along one chain, from the J of CD with that kernel.

        F - J is the covariance of phi across m transitions. This takes phi to be autoregressive.
        """
        lasting = self.fisher @ np.linalg.pinv(jacobian) @ self.fisher
        return replace(self, chain_noise=lasting + lasting.T - self.fisher)

    @cached_property
    def spreads(self) -> Floats:
        """The standard deviations of phi, which serve as units even where the drift is flat."""
        return np.sqrt(np.maximum(self.fisher.diagonal(), 1e-300))

    @cached_property
    def is_degenerate(self) -> bool:
        """Whether the law itself is so concentrated that some combination of phi never varies."""
        correlations = self.fisher / np.outer(self.spreads, self.spreads)
        return bool(self.fisher.diagonal().min() <= 0 or np.linalg.eigvalsh(correlations)[0] < FLAT)

    @cached_property
    def mle_covariance(self) -> Floats:
        return self.likelihood.covariance if self.likelihood else scaled_inverse(self.fisher)

    @cached_property
    def eigenvalues(self) -> Array:
        return np.linalg.eigvals(self.jacobian)

    @cached_property
    def rates(self) -> Floats:
        """The real parts of J's eigenvalues, slowest first."""
        rates = np.sort(self.eigenvalues.real)
        if rates[0] > LOST_IN_ROUNDING * rates[-1] or self.flat_direction is not None:
            return rates
        times = np.linalg.eigvals(self.inverse_jacobian)
        rates[0] = (1 / times[np.abs(times).argmax()]).real
        return np.maximum(rates, rates[0])

    def largest_stable_step(self, gain: float = 1.0) -> float:
        """Return the step eta past which |1 - eta lambda| exceeds 1 for some eigenvalue lambda of J.

        Momentum, whose gain is 1 / (1 - decay), multiplies that by 1 + decay.
        """
        values = self.eigenvalues
        fast = values[np.abs(values) > LOST_IN_ROUNDING * np.abs(values).max()]
        return (2 - 1 / gain) * float(np.min(2 * fast.real / np.abs(fast) ** 2))


@dataclass(frozen=True, eq=False)
class PopulationLimit:
    target: Floats
    sandwich: CdSandwich
    drift: Drift | None  # None where the sandwich is only sampled


def is_biased(kernel: MarkovKernel, method: LearningMethod, sampler: Sampler) -> bool:
    """Return whether the target may be another point than theta*."""
    return sampler.is_outside or method.is_biased_by(kernel)


def drift_of(
    method: LearningMethod, model: FamilyModel, kernel: MarkovKernel, m: int, points: Dataset
) -> ExactDrift | None:
    """Return the equation of a method's mean step on these points, where that can be computed."""
    mixes_to_another_law = method.keeps_chains and not kernel.keeps_the_law
    if mixes_to_another_law or not method.has_known_drift:
        return None
    return drift_on(model, method.drift_kernel(kernel), m, points)


@lru_cache(maxsize=16)
def population_limit(
    kernel: MarkovKernel, m: int, method: LearningMethod, sampler: Sampler
) -> PopulationLimit | str:
    """Return the estimator's limit as n grows, or a sentence that says why it has none."""
    limit = _find_limit(kernel, m, method, sampler)
    if isinstance(limit, PopulationLimit) and method.keeps_chains:
        restarted = population_limit(kernel, m, FULL_BATCH, sampler)
        if isinstance(restarted, PopulationLimit):
            return replace(
                limit, sandwich=limit.sandwich.with_kept_chains(restarted.sandwich.jacobian)
            )
    return limit


def _find_limit(
    kernel: MarkovKernel, m: int, method: LearningMethod, sampler: Sampler
) -> PopulationLimit | str:
    if not method.has_known_drift:
        return "nothing is known of the mean of your own gradient"
    model = sampler.model
    truth = sampler.theta
    biased = is_biased(kernel, method, sampler)
    if not biased and has_exact_drift(model, method.drift_kernel(kernel)):
        return _at_the_truth(model, kernel, m, method, truth)
    law = sampler.law
    if law is None:
        return NOT_ENUMERATED if model.finite else "the family has no exact means"
    drift = drift_of(method, model, kernel, m, law)
    if drift is None or (exact := drift.expectations) is None:
        return "the kernel offers no matrix or closed form here"
    fisher = model.fisher(truth)
    assert fisher is not None
    units = np.sqrt(fisher.diagonal())
    target = find_root(drift.means, truth, units, INFINITE_DATA).estimate.theta if biased else truth
    if target is None:
        return NO_TARGET
    # With hidden units and a wrong model, the likelihood's curvature is not the Fisher information.
    likelihood = drift_on(model, None, 1, law) if model.latent else None
    curvature = fisher if likelihood is None else likelihood.jacobian(truth)
    features = model.features(truth, exact.points.states)
    sandwich = CdSandwich(
        jacobian=drift_jacobian(drift.means, target, DIFFERENCE_WIDTH / units),
        variance=drift.variance(target),
        fisher=fisher,
        chain_noise=_chain_noise(model, exact, target) if method.uses_kernel else 0 * fisher,
        likelihood=Sandwich(curvature, exact.points.covariance(features)),
    )
    return PopulationLimit(target, sandwich, drift.means)


def _at_the_truth(
    model: FamilyModel, kernel: MarkovKernel, m: int, method: LearningMethod, truth: Floats
) -> PopulationLimit:
    drift = population_drift(model, method.drift_kernel(kernel), m, truth)
    moments = drift.at_the_truth(truth)
    jacobian = moments.jacobian
    fisher = model.fisher(truth)
    assert fisher is not None
    # A stationary chain's change in phi has the second moment J + J', of which psi explains V.
    chain_noise = jacobian + jacobian.T - moments.variance if method.uses_kernel else 0 * fisher
    sandwich = CdSandwich(jacobian, moments.variance, fisher, chain_noise)
    return PopulationLimit(truth, sandwich, drift.means)


def _chain_noise(model: FamilyModel, exact: Expectations, theta: Floats) -> Floats:
    """Return the variance of phi where a chain ends, less the part that its start explains."""
    ends = exact.after(theta, partial(model.features, theta))
    centre = exact.points.mean(ends)

    def products_with(column: int, states: States) -> Floats:
        centred = model.features(theta, states) - centre
        return centred * centred[:, [column]]

    rows = [exact.after(theta, partial(products_with, j)) for j in range(model.dimension)]
    return np.array([exact.points.mean(row) for row in rows]) - exact.points.covariance(ends)


def target_of(kernel: MarkovKernel, m: int, method: LearningMethod, sampler: Sampler) -> Floats:
    """Return the estimator's limit as n grows, or NaN where it is not known."""
    if not is_biased(kernel, method, sampler):
        return sampler.theta
    key = digest("target", kernel.identity(), m, method.identity())
    if key not in sampler.found:  # which travels to the workers
        with np.errstate(all="ignore"):
            limit = population_limit(kernel, m, method, sampler)
        sampler.found[key] = sampler.theta * np.nan if isinstance(limit, str) else limit.target
    return sampler.found[key]
