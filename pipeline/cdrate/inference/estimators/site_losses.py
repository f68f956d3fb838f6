"""Estimators that compare each datum with those that differ from it at one site.

The gain is the change of log p when the site takes another value. Each minimises the data's mean
of a sum of losses of the gains, and so needs no normaliser.
"""

from abc import abstractmethod
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit

from cdrate.families import Dataset, Estimate, FamilyModel
from cdrate.foundation.arrays import Floats, Ints
from cdrate.foundation.errors import InputError
from cdrate.inference.conditionals import (
    Conditionals,
    SiteEquation,
    pseudo_likelihood_terms,
    weighted_squares,
)
from cdrate.inference.equation import Equation
from cdrate.inference.estimators.penalised import PenalisedEstimator
from cdrate.inference.likelihood import maximum_pseudo_likelihood
from cdrate.inference.local import FlipEquation
from cdrate.inference.site_moves import (
    CONVEX_LIMITS,
    LARGEST_GAIN,
    Slopes,
    has_many_spins,
    least_loss,
    logistic_loss,
)
from cdrate.inference.unit_regressions import UnitEquation


class SiteLoss(PenalisedEstimator):
    is_consistent = True

    @staticmethod
    @abstractmethod
    def loss(gains: Floats) -> Slopes: ...

    def checked(self, model: FamilyModel, folder: Path) -> Self:
        if model.finite is None:
            raise InputError(f'{self.kind} needs discrete sites; use "score-matching" or "nce"')
        if model.latent and not model.tables.enumerable:
            raise InputError(
                f"with hidden units, {self.kind} needs visible states that can be enumerated; "
                "use fewer units"
            )
        return super().checked(model, folder)

    def equation(self, model: FamilyModel, points: Dataset) -> Equation:
        if model.latent:
            return FlipEquation(model.tables.states, points, lambda gains: self.loss(gains).first)
        return SiteEquation(model, points, self.site_terms)

    @abstractmethod
    def site_terms(
        self, part: Conditionals, own: Ints, weights: Floats
    ) -> tuple[Floats, Floats]: ...


class PseudoLikelihood(SiteLoss):
    """Besag (1975): minus the log of each site's conditional probability."""

    kind = "pseudo-likelihood"
    loss = staticmethod(logistic_loss)
    site_terms = staticmethod(pseudo_likelihood_terms)

    def fit(self, model: FamilyModel, dataset: Dataset) -> Estimate:
        return maximum_pseudo_likelihood(
            model, dataset, model.default_start, self.penalty(model, dataset.n)
        )

    def equation(self, model: FamilyModel, points: Dataset) -> Equation:
        if model.couplings is not None:
            return UnitEquation(points)
        return super().equation(model, points)


class GainLoss(SiteLoss):
    """A sum over a site's other values. The search starts at the pseudo-likelihood estimate."""

    def site_terms(self, part: Conditionals, own: Ints, weights: Floats) -> tuple[Floats, Floats]:
        held = (np.arange(len(own)), own)
        changes = part.centred - part.centred[held][:, None]  # zero for the level that is held
        _, first, second = self.loss(part.energies - part.energies[held][:, None])
        psi = -np.einsum("sl,slp->sp", first, changes)
        return psi, weighted_squares(changes, second * weights[:, None])

    def fit(self, model: FamilyModel, dataset: Dataset) -> Estimate:
        # A direction that never raises a gain lowers every such loss for ever: all exist together.
        penalty = self.penalty(model, dataset.n)
        start = maximum_pseudo_likelihood(model, dataset, model.default_start, penalty)
        if start.theta is None:
            return start
        return least_loss(model, dataset, self.loss, start.theta, penalty)


class RatioMatching(GainLoss):
    """Hyvarinen (2007): logistic(gain)^2, which is not convex."""

    kind = "ratio-matching"

    def checked(self, model: FamilyModel, folder: Path) -> Self:
        self.refuse_a_penalty("ratio matching is not convex")
        return super().checked(model, folder)

    @staticmethod
    def loss(gains: Floats) -> Slopes:
        chance = expit(gains)
        first = 2 * chance**2 * (1 - chance)
        return Slopes(chance**2, first, first * (2 - 3 * chance))


class ProbabilityFlow(GainLoss):
    """Sohl-Dickstein, Battaglino & DeWeese (2011): exp(gain / 2), over all one-site neighbours."""

    kind = "probability-flow"

    def fit(self, model: FamilyModel, dataset: Dataset) -> Estimate:
        if not has_many_spins(model):
            return super().fit(model, dataset)
        # It is convex, and here the pseudo-likelihood would prove no more about existence.
        penalty = self.penalty(model, dataset.n)
        return least_loss(model, dataset, self.loss, model.default_start, penalty, CONVEX_LIMITS)

    @staticmethod
    def loss(gains: Floats) -> Slopes:
        flow = np.exp(np.minimum(gains, LARGEST_GAIN) / 2)
        return Slopes(flow, flow / 2, flow / 4)
