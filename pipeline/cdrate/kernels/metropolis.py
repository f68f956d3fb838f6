"""Metropolis on discrete sites."""

from typing import ClassVar

import numpy as np

from cdrate.families import FamilyModel, Scan
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.errors import InputError
from cdrate.kernels.contract import BY_BLOCKS, NOT_ENUMERATED, Judgement, MarkovKernel


class Metropolis(MarkovKernel):
    """Each datum picks a site, and proposes one of its other values uniformly."""

    kind = "metropolis"
    scan: ClassVar[Scan] = Scan(sweep=False, metropolis=True)

    def for_model(self, model: FamilyModel) -> MarkovKernel:
        if model.latent:
            raise InputError(BY_BLOCKS)
        if model.finite is None:
            raise InputError('metropolis needs discrete sites; use "gibbs-random" or "gibbs-sweep"')
        return self

    def transition(self, model: FamilyModel, theta: Floats, states: States, rng: Rng) -> None:
        assert model.finite is not None
        rows = np.arange(len(states))
        sites = rng.integers(model.site_count, size=len(states))
        levels = model.finite.levels[sites]
        current = states[rows, sites]
        proposed = (current + rng.integers(1, levels)) % levels
        energies = model.finite.site_energies(theta, states, sites)
        gain = energies[rows, proposed] - energies[rows, current]
        accepted = rng.random(len(rows)) < np.exp(np.minimum(gain, 0))
        states[rows, sites] = np.where(accepted, proposed, current)

    def gap(self, model: FamilyModel, includes_zero: bool) -> Judgement:
        assert model.finite is not None
        is_uniform_at_zero = type(model).log_carrier is FamilyModel.log_carrier
        if includes_zero and is_uniform_at_zero and model.finite.levels.max() == 2:
            return False, "Theta holds theta = 0, where Metropolis on binary sites is periodic"
        return None, NOT_ENUMERATED
