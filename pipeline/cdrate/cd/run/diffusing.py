"""A whole block of steps on continuous data, compiled."""

import math

import numpy as np

from cdrate.cd.run.boundary import Boundary, freezes
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.step_rules import StepState, record, step_within
from cdrate.cd.run.stepping import empty_block
from cdrate.families import Dataset
from cdrate.families.densities import Density, add_statistics, log_density
from cdrate.foundation.arrays import Floats, Ints, Mask, Rng, States
from cdrate.foundation.compiling import compiled, helper
from cdrate.kernels.contract import Proposal

DATUM_NANOSECONDS = 25  # for one site and one transition


class DiffusionSteps:
    def __init__(self, settings: RunSettings, dataset: Dataset, rng: Rng) -> None:
        self.settings = settings
        self.rng = rng
        self.data = np.ascontiguousarray(dataset.states)
        self.chains = self.data.copy() if settings.method.keeps_chains else self.data[:0].copy()
        self.scratch = np.empty((4, settings.model.site_count))
        self.step_state = StepState.of(settings.optimizer.rule, np.empty(settings.model.dimension))

    def advance(self, thetas: Floats, etas: Floats, picks: Ints) -> tuple[Floats, Mask]:
        settings = self.settings
        family = settings.model.continuous
        assert family is not None and family.density is not None
        assert settings.kernel.proposal is not None
        iterates, frozen = empty_block(thetas, etas)
        _advance(
            self.rng, family.density, settings.kernel.proposal, settings.boundary, settings.m,
            self.data, self.chains, self.scratch, self.step_state,
            thetas[0].copy(), etas, picks[0], iterates[0], frozen[0],
        )  # fmt: skip
        return iterates, frozen


@compiled
def _advance(
    rng: Rng,
    density: Density,
    proposal: Proposal,
    boundary: Boundary,
    m: int,
    data: States,
    chains: States,
    scratch: Floats,
    step_state: StepState,
    theta: Floats,
    etas: Floats,
    picks: Ints,
    iterates: Floats,
    frozen: Mask,
) -> None:
    """Take the steps of the optimizer, with g of (5). Chains persist if there are any, or else start at the data."""
    weights, radius, reach, _ = boundary
    total = step_state.gradient
    batch = picks.shape[1]
    size = batch if batch else len(data)
    x = scratch[0]
    for step in range(len(etas)):
        frozen[step] = reach > 0 and freezes(weights, radius, reach, theta, etas[step])
        if not frozen[step]:
            for j in range(len(total)):
                total[j] = 0.0
            for at in range(size):
                row = picks[step, at] if batch else at
                for site in range(len(x)):
                    x[site] = chains[row, site] if len(chains) else data[row, site]
                _walk(rng, density, proposal, m, theta, scratch)
                add_statistics(density.form, density.matrix, data[row], 1.0, total)
                add_statistics(density.form, density.matrix, x, -1.0, total)
                if len(chains):
                    for site in range(len(x)):
                        chains[row, site] = x[site]
            for j in range(len(theta)):
                total[j] /= size
            step_within(boundary, step_state, theta, etas[step])
        if not record(theta, iterates[step]):
            return


@helper
def _walk(
    rng: Rng, density: Density, proposal: Proposal, m: int, theta: Floats, scratch: Floats
) -> None:
    """Move the datum in the first row of `scratch` by m transitions."""
    form, low, high, matrix = density
    x = scratch[0]
    gradient = scratch[1]
    y = scratch[2]
    its_gradient = scratch[3]
    pull = proposal.step if proposal.follows_gradient else 0.0
    spread = math.sqrt(2 * proposal.step)
    energy = log_density(form, matrix, theta, x, gradient)
    for _ in range(m):
        gain = 0.0
        inside = True
        for site in range(len(x)):
            noise = rng.standard_normal()
            gain += noise * noise / 2
            y[site] = x[site] + pull * gradient[site] + spread * noise
            if y[site] < low or y[site] > high:
                inside = False
                y[site] = high - abs((y[site] - low) % (2 * (high - low)) - (high - low))
        its_energy = log_density(form, matrix, theta, y, its_gradient)
        if proposal.adjusted:
            for site in range(len(x)):
                gain -= (x[site] - y[site] - pull * its_gradient[site]) ** 2 / (4 * proposal.step)
            gain += its_energy - energy
            if not (inside and (gain >= 0 or rng.standard_exponential() > -gain)):
                continue
        energy = its_energy
        for site in range(len(x)):
            x[site] = y[site]
            gradient[site] = its_gradient[site]
