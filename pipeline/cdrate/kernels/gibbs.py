"""Gibbs sampling: a visit redraws a site from its conditional."""

from typing import ClassVar

from cdrate.families import FamilyModel, Scan
from cdrate.families.abilities import LinearLaw
from cdrate.families.walking import GIBBS_SWEEP, gibbs_sweep
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.errors import InputError
from cdrate.kernels.contract import BY_BLOCKS, NOT_ENUMERATED, Judgement, MarkovKernel

RANDOM_SCAN = Scan(sweep=False, metropolis=False)


class Gibbs(MarkovKernel):
    """What the two orders of visits share."""

    def for_model(self, model: FamilyModel) -> MarkovKernel:
        if model.latent:
            raise InputError(BY_BLOCKS)
        if model.redraw is None:
            raise InputError(
                f"{self.kind} needs conditionals, which this family lacks; name another kernel"
            )
        return self

    def gap(self, model: FamilyModel, includes_zero: bool) -> Judgement:
        if model.continuous and model.continuous.linear:
            return True, "Gibbs sampling of a Gaussian has the same spectral gap at every theta"
        if model.finite is None:
            return None, "on continuous sites, Gibbs sampling need not have a spectral gap"
        return (
            True,
            f"Gibbs sampling with positive conditionals has a gap, of unknown size: {NOT_ENUMERATED}",
        )


class GibbsRandom(Gibbs):
    """Each datum visits one site of its own choosing."""

    kind = "gibbs-random"
    scan: ClassVar[Scan] = RANDOM_SCAN

    def transition(self, model: FamilyModel, theta: Floats, states: States, rng: Rng) -> None:
        assert model.redraw is not None
        model.redraw(theta, states, rng.integers(model.site_count, size=len(states)), rng)

    def contraction(self, law: LinearLaw) -> Floats:
        return law.random_scan


class GibbsSweep(Gibbs):
    """Each datum visits all sites in order."""

    kind = "gibbs-sweep"
    scan: ClassVar[Scan] = GIBBS_SWEEP

    def transition(self, model: FamilyModel, theta: Floats, states: States, rng: Rng) -> None:
        gibbs_sweep(model, theta, states, rng)

    def contraction(self, law: LinearLaw) -> Floats:
        return law.sweep
