"""The drift's rates from a simulated sample, where there is no exact drift."""

import math
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from cdrate.cd.methods import FULL_BATCH, LearningMethod
from cdrate.cd.run.paths import cheapest_path
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.theory.targets import CdSandwich
from cdrate.families import FamilyModel, Sampler
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.streams import stream
from cdrate.inputs.code.callbacks import result_with
from cdrate.kernels import MarkovKernel

MAX_SAMPLED_PARAMETERS = 1000
FEWEST_DATA = 2000
DATA_A_PARAMETER = 20


def sample_size(model: FamilyModel) -> int:
    return max(FEWEST_DATA, DATA_A_PARAMETER * model.dimension)


def sampled_jacobian(
    model: FamilyModel, kernel: MarkovKernel, m: int, theta: Floats, states: States, rng: Rng
) -> Floats:
    """Return J's symmetric part, which is half the second moment of phi's change over m transitions."""
    moment = np.zeros((model.dimension,) * 2)
    for part in np.array_split(states, 1 + len(states) // FEWEST_DATA):
        walker = kernel.walker(model, rng)
        moved = walker.arrange(part)
        result_with(kernel.callbacks, partial(walker.walk, theta, moved, m))
        changes = model.features(theta, part) - model.features(theta, moved)
        moment += changes.T @ changes
    return moment / (2 * len(states))


def sampled_fisher(model: FamilyModel, theta: Floats, states: States) -> Floats:
    return np.atleast_2d(np.cov(model.features(theta, states), rowvar=False))


@lru_cache(maxsize=16)
def sampled_sandwich(
    kernel: MarkovKernel, m: int, method: LearningMethod, sampler: Sampler
) -> CdSandwich:
    """Estimate J from a sample, and take V to be an efficient estimator's. The covariance is then a lower bound."""
    model = sampler.model
    rng = stream("sampled theory")
    states = sampler.draw(sample_size(model), rng).expanded()
    fisher = sampled_fisher(model, sampler.theta, states)
    jacobian = fisher
    if not method.tends_to_mle:
        jacobian = sampled_jacobian(model, kernel, m, sampler.theta, states, rng)
    efficient = CdSandwich(jacobian, fisher, fisher, 0 * fisher)
    if efficient.is_degenerate:
        return efficient
    variance = jacobian @ efficient.mle_covariance @ jacobian.T
    chain_noise = 2 * jacobian - variance if method.uses_kernel else 0 * fisher
    sandwich = CdSandwich(jacobian, variance, fisher, chain_noise)
    if method.keeps_chains:
        return sandwich.with_kept_chains(
            sampled_jacobian(model, kernel, m, sampler.theta, states, rng)
        )
    return sandwich


def sampled_seconds(settings: RunSettings, sampler: Sampler) -> float:
    """Return the rough cost of that sandwich, and of what follows from it."""
    model = settings.model
    if model.dimension > MAX_SAMPLED_PARAMETERS:
        return math.inf
    size = sample_size(model)
    walk = cheapest_path(replace(settings, method=FULL_BATCH), size)[1]
    algebra = 0.2 * size * model.dimension**2 + 8 * model.dimension**3
    return (size * sampler.nanoseconds_a_datum + walk + algebra) * 1e-9


@lru_cache(maxsize=4)
def is_unidentified(sampler: Sampler) -> bool:
    """Return whether hidden units leave the Fisher information singular at theta*."""
    model = sampler.model
    if not model.latent or model.dimension > MAX_SAMPLED_PARAMETERS:
        return False
    fisher = model.fisher(sampler.theta)
    if fisher is None:
        states = sampler.draw(sample_size(model), stream("sampled theory")).expanded()
        fisher = sampled_fisher(model, sampler.theta, states)
    return CdSandwich(fisher, fisher, fisher, fisher).is_degenerate
