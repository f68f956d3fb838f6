"""The gradient of one run on continuous data, compiled."""

import math
from typing import NamedTuple

import numpy as np

from cdrate.cd.run.settings import RunSettings
from cdrate.families import Dataset
from cdrate.families.densities import Density, add_statistics, log_density
from cdrate.foundation.arrays import Floats, Ints, Rng, States
from cdrate.foundation.compiling import helper
from cdrate.kernels.contract import Proposal

DATUM_NANOSECONDS = 25  # for one site and one transition


class DiffusingChains(NamedTuple):
    density: Density
    proposal: Proposal
    m: int
    data: States
    states: States  # of the chains, if they persist
    scratch: Floats

    @classmethod
    def of(cls, settings: RunSettings, dataset: Dataset) -> "DiffusingChains":
        family, proposal = settings.model.continuous, settings.kernel.proposal
        assert family is not None and family.density is not None and proposal is not None
        data = np.ascontiguousarray(dataset.states)
        states = data.copy() if settings.method.keeps_chains else data[:0].copy()
        return cls(family.density, proposal, settings.m, data, states, np.empty((4, data.shape[1])))


@helper
def diffusion_gradient(
    rng: Rng, chains: DiffusingChains, persistent: bool, theta: Floats, rows: Ints, gradient: Floats
) -> None:
    """Fill in g of equation (5), on a batch if there are row numbers."""
    density, proposal, m, data, states, scratch = chains
    size = len(rows) if len(rows) else len(data)
    x = scratch[0]
    for j in range(len(gradient)):
        gradient[j] = 0.0
    for at in range(size):
        row = rows[at] if len(rows) else at
        for site in range(len(x)):
            x[site] = states[row, site] if persistent else data[row, site]
        _walk(rng, density, proposal, m, theta, scratch)
        add_statistics(density.form, density.matrix, data[row], 1.0, gradient)
        add_statistics(density.form, density.matrix, x, -1.0, gradient)
        if persistent:
            for site in range(len(x)):
                states[row, site] = x[site]
    for j in range(len(gradient)):
        gradient[j] /= size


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
