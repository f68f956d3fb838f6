"""Independent draws from a law with several modes, by rejection on annealed importance weights.

A particle is kept with probability weight / cap. Kept particles follow the law exactly, except for
what weight lies above the caps. That part is measured, and so is any mode that a particle finds and
the pilot missed: its weight is far above the cap. What the caps cut off lies mostly on the
flanks of the modes, which some plain Gibbs sweeps at the end fill again.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from cdrate.families.dataset import Dataset, SamplingMethod
from cdrate.families.discrete import DiscreteModel
from cdrate.families.samplers.annealing import MOST_MODES, anneal, fit_references, uniform_reference
from cdrate.families.samplers.checks import Moments, difference_z, moments
from cdrate.families.samplers.mixed_chains import walked
from cdrate.foundation.arrays import BLOCK_ENTRIES, Floats, Rng, States

PARTICLES_A_MODE = 256
UNIFORM_PARTICLES = 1024
FIRST_SWEEPS = 8
SETTLING_SWEEPS = 16
PILOT_UPDATES = 2**27  # of single sites: about half a minute
CAP_MARGIN = 2  # over the pilot's largest weight
GOOD_ACCEPTANCE = 0.12
LEAST_GAIN = 1.3  # in acceptance, for twice the sweeps to be worth trying again
# The pilot's weights are then too uneven for their largest to say much about those to come.
POOR_ACCEPTANCE = 0.02
NEGLIGIBLE_MASS = 1e-3
FORGOTTEN_MASS = 1e-12  # such a mode's reference is dropped
FADING_MODES = 4
FEW_CHAINS = 0.02
LARGEST_LOG_EXCESS = 100
PLAIN_SWEEP_COST = 8  # against a compiled one
FEWEST_EFFECTIVE = 30  # particles from the uniform reference, where modes are left to it


@dataclass(frozen=True, eq=False)
class Tempering(SamplingMethod):
    source = "tempering"
    model: DiscreteModel
    theta: Floats
    references: Floats  # (reference, site, level)
    log_caps: Floats
    acceptance: float
    pilot: Moments
    sweeps: int
    in_doubt: bool  # whether its references may miss a mode

    @classmethod
    def prepare(cls, model: DiscreteModel, theta: Floats, ends: States, rng: Rng) -> Self | None:
        """Tune the annealing from `ends`, where chains got stuck. Return None if the model is too large to try."""
        most_particles = UNIFORM_PARTICLES + MOST_MODES * PARTICLES_A_MODE
        if most_particles * model.site_count * FIRST_SWEEPS > 2 * PILOT_UPDATES:
            return None
        modes, left_over = fit_references(model, theta, ends, rng)
        references = np.array([uniform_reference(model), *modes])
        all_modes_known = left_over <= FEW_CHAINS
        sweeps = FIRST_SWEEPS
        earlier_acceptance = 0.0
        while True:
            counts = np.full(len(references), PARTICLES_A_MODE)
            counts[0] = UNIFORM_PARTICLES
            origins = np.repeat(np.arange(len(references)), counts)
            particles = anneal(model, theta, references, origins, sweeps, rng)
            log_weights = particles.log_weights + particles.log_shares
            log_masses = log_weights - np.log(counts[origins])
            masses = np.bincount(origins, softmax(log_masses))
            # Modes were fitted from the likeliest down, so after a few negligible ones come no others.
            all_modes_known = all_modes_known or bool(
                masses[1:][-FADING_MODES:].max() < NEGLIGIBLE_MASS
            )
            uniform_shares = softmax(particles.log_weights[origins == 0])
            finds_other_modes = 1 / (uniform_shares @ uniform_shares) >= FEWEST_EFFECTIVE
            largest = np.maximum.reduceat(log_weights, np.cumsum(counts) - counts)
            log_caps = largest + math.log(CAP_MARGIN)
            method = cls(
                model=model,
                theta=theta,
                references=references,
                log_caps=log_caps,
                sweeps=sweeps,
                acceptance=math.exp(logsumexp(log_masses) - logsumexp(log_caps)),
                in_doubt=not (all_modes_known or finds_other_modes),
                pilot=moments(model, theta, particles.states, softmax(log_masses)),
            )
            has_settled = POOR_ACCEPTANCE * 2 < method.acceptance < LEAST_GAIN * earlier_acceptance
            earlier_acceptance = method.acceptance
            good = (method.acceptance >= GOOD_ACCEPTANCE or has_settled) and not method.in_doubt
            if good or 4 * len(origins) * model.site_count * sweeps > PILOT_UPDATES:
                return method
            kept = masses > FORGOTTEN_MASS
            kept[0] = True
            references = references[kept]
            sweeps *= 2

    @property
    def sweeps_a_datum(self) -> float:
        cost = PLAIN_SWEEP_COST if self.model.updates.tilted_sweep is None else 1
        return cost * self.sweeps / self.acceptance

    def draw(self, n: int, rng: Rng) -> Dataset:
        model, theta = self.model, self.theta
        largest_block = max(1, BLOCK_ENTRIES // model.site_count)
        kept: list[States] = []
        over_the_cap: list[States] = []
        excesses: list[Floats] = []
        missing = n
        while missing > 0:
            wanted = (missing + 3 * math.sqrt(missing)) / self.acceptance
            count = min(math.ceil(wanted), largest_block)
            origins = rng.choice(len(self.log_caps), size=count, p=softmax(self.log_caps))
            particles = anneal(model, theta, self.references, origins, self.sweeps, rng)
            log_chances = particles.log_weights + particles.log_shares - self.log_caps[origins]
            chances = np.exp(np.minimum(log_chances, LARGEST_LOG_EXCESS))
            kept.append(particles.states[rng.random(count) < chances])
            over_the_cap.append(particles.states[chances > 1])
            excesses.append(chances[chances > 1] - 1)
            missing -= len(kept[-1])
        states = np.concatenate(kept)
        settled = walked(model, theta, states[:n], SETTLING_SWEEPS, rng)
        if self.in_doubt:
            return Dataset.of_rows(settled, self.source, math.inf)
        sample = moments(model, theta, states[:n])
        # With the weight that the caps cut off put back.
        weights = np.concatenate([np.ones(len(states)), *excesses])
        uncapped = moments(model, theta, np.concatenate([states, *over_the_cap]), weights)
        mixing_z = max(
            difference_z(sample, self.pilot), difference_z(sample, uncapped._replace(size=math.inf))
        )
        return Dataset.of_rows(settled, self.source, mixing_z)
