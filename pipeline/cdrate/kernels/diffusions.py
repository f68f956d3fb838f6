"""Kernels on continuous sites that propose x + step gradient + sqrt(2 step) z."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from cdrate.families import Dataset, FamilyModel
from cdrate.families.continuous import ContinuousModel
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings.rules import Scalable
from cdrate.kernels.contract import Expectations, Judgement, MarkovKernel, Proposal
from cdrate.kernels.diffusion_means import by_quadrature, gaussian_chain


class Diffusion(MarkovKernel):
    """What the three share. They never need the law to be proper."""

    follows_gradient: ClassVar[bool] = True
    step: Scalable = Field(examples=["step = 0.1"])

    def for_model(self, model: FamilyModel) -> MarkovKernel:
        if model.continuous is None:
            raise InputError(
                f'{self.kind} needs continuous sites; use "gibbs-random" or "metropolis"'
            )
        if self.follows_gradient and model.continuous.gradient_in_x is None:
            raise InputError(
                f'{self.kind} needs a gradient, which this family lacks; use "random-walk"'
            )
        return self

    def _mean(self, model: FamilyModel, theta: Floats, states: States) -> States:
        if not self.follows_gradient:
            return states
        assert model.continuous and model.continuous.gradient_in_x
        return states + self.step * model.continuous.gradient_in_x(theta, states)

    def transition(self, model: FamilyModel, theta: Floats, states: States, rng: Rng) -> None:
        assert model.continuous is not None
        with np.errstate(all="ignore"):
            noise = rng.standard_normal(states.shape)
            proposed = self._mean(model, theta, states) + math.sqrt(2 * self.step) * noise
            if not self.keeps_the_law:
                states[:] = reflected(proposed, *model.continuous.bounds)
                return
            inside = model.continuous.admits(proposed)
            proposed[~inside] = states[~inside]
            way_back = states - self._mean(model, theta, proposed)
            gain = model.energy(theta, proposed) - model.energy(theta, states)
            gain += np.sum(noise**2 / 2 - way_back**2 / (4 * self.step), axis=1)
            accepted = inside & (rng.exponential(size=len(states)) > -gain)
        states[accepted] = proposed[accepted]

    @property
    def proposal(self) -> Proposal:
        return Proposal(self.step, self.follows_gradient, self.keeps_the_law)

    def expectations(
        self, model: FamilyModel, points: Dataset, m: int, of_phi_alone: bool = False
    ) -> Expectations | None:
        assert isinstance(model, ContinuousModel)
        if not self.keeps_the_law and model.affine_score(model.default_start) is not None:
            return gaussian_chain(model, self.step, points, m, of_phi_alone)
        return by_quadrature(model, self.proposal, points, m)

    def gap(self, model: FamilyModel, includes_zero: bool) -> Judgement:
        assert model.continuous is not None
        if not self.keeps_the_law:
            return (
                False,
                "the gap is defined for kernels that leave the law invariant, and this one does not",
            )
        if math.isfinite(np.ptp(model.continuous.bounds)):
            return (
                True,
                "on a bounded set, proposals of positive density give a gap, of unknown size",
            )
        return None, "on unbounded sites the gap depends on the law's tails and on the step"


class Langevin(Diffusion):
    """Unadjusted, so it keeps the law only as the step tends to zero. It reflects at a bound."""

    kind = "langevin"
    keeps_the_law = False


class Mala(Diffusion):
    """The Metropolis-adjusted Langevin algorithm."""

    kind = "mala"


class RandomWalk(Diffusion):
    kind = "random-walk"
    follows_gradient = False


def reflected(x: Floats, low: float, high: float) -> Floats:
    if math.isfinite(high - low):
        return high - np.abs((x - low) % (2 * (high - low)) - (high - low))
    return np.where(x < low, 2 * low - x, np.where(x > high, 2 * high - x, x))
