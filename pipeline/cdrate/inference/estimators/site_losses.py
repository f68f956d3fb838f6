"""Estimators that compare each datum with those that differ from it at one site.

The gain is the change of log p when the site takes another value. Each minimises the data's mean
of a sum of losses of the gains, and so needs no normaliser.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.estimates import TOO_LARGE, Estimate
from cdrate.foundation.arrays import Floats, Ints
from cdrate.inference.equation import Equation
from cdrate.inference.estimators.contract import (
    Estimator,
    needs_discrete_sites,
)
from cdrate.inference.likelihood import maximum_pseudo_likelihood
from cdrate.inference.maximiser import Expansion, StepLimits, maximise
from cdrate.inference.moves import SiteMoves, moves_of
from cdrate.inference.site_terms import (
    Conditionals,
    SiteEquation,
    pseudo_likelihood_terms,
    weighted_squares,
)
from cdrate.inference.unit_regressions import UnitEquation

LARGEST_GAIN = 600.0  # keeps exp finite
# A reach is the largest change in any gain. Short steps stay in the basin where the search starts.
LIMITS = StepLimits(most_steps=300, final_reach=1e-7, longest_reach=2.0)


class Slopes(NamedTuple):
    """A loss and its first two derivatives, at each gain."""

    value: Floats
    first: Floats
    second: Floats


class SiteLoss(Estimator):
    is_consistent = True

    def checked(self, model: Model, folder: Path) -> Self:
        needs_discrete_sites(self.kind, model)
        return self


class PseudoLikelihood(SiteLoss):
    """Besag (1975): minus the log of each site's conditional probability."""

    kind = "pseudo-likelihood"

    def fit(self, model: Model, dataset: Dataset) -> Estimate:
        return maximum_pseudo_likelihood(model, dataset, model.default_start)

    def equation(self, model: Model, points: Dataset) -> Equation:
        if model.couplings is not None:
            return UnitEquation(model.couplings, points)
        return SiteEquation(model, points, pseudo_likelihood_terms)


class GainLoss(SiteLoss):
    """A sum over a site's other values. The search starts at the pseudo-likelihood estimate."""

    @staticmethod
    @abstractmethod
    def loss(gains: Floats) -> Slopes: ...

    def equation(self, model: Model, points: Dataset) -> Equation:
        return SiteEquation(model, points, self._site_terms)

    def _site_terms(self, part: Conditionals, own: Ints, weights: Floats) -> tuple[Floats, Floats]:
        held = (np.arange(len(own)), own)
        changes = part.centred - part.centred[held][:, None]  # zero for the level that is held
        _, first, second = self.loss(part.energies - part.energies[held][:, None])
        psi = -np.einsum("sl,slp->sp", first, changes)
        return psi, weighted_squares(changes, second * weights[:, None])

    def fit(self, model: Model, dataset: Dataset) -> Estimate:
        # A direction that never raises a gain lowers every such loss for ever: all exist together.
        start = maximum_pseudo_likelihood(model, dataset, model.default_start)
        if start.theta is None:
            return start
        moves = moves_of(model, dataset)
        if moves is None:
            return TOO_LARGE
        return maximise(partial(_LessLoss, moves, self.loss), start.theta, LIMITS)


class _LessLoss(Expansion):
    """Minus the mean loss of the moves' gains."""

    def __init__(self, moves: SiteMoves, loss: Callable[[Floats], Slopes], theta: Floats) -> None:
        self.moves = moves
        self.slopes = loss(moves.gains(theta))
        self.value = -float(np.vdot(moves.weights, self.slopes.value))

    def gradient(self) -> Floats:
        return -self.moves.pull_back(self.moves.weights * self.slopes.first)

    def solve(self, gradient: Floats, ridge: Floats) -> Floats | None:
        moves = self.moves
        step = moves.solve(moves.weights * self.slopes.second, gradient, ridge)
        self.is_concave = step is not None and bool(step @ gradient >= 0)
        if self.is_concave:
            return step
        return moves.solve(moves.weights * np.abs(self.slopes.first), gradient, ridge)

    def reach(self, step: Floats) -> float:
        return float(np.abs(self.moves.changes(step)).max())


class RatioMatching(GainLoss):
    """Hyvarinen (2007): logistic(gain)^2, which is not convex."""

    kind = "ratio-matching"

    @staticmethod
    def loss(gains: Floats) -> Slopes:
        chance = expit(gains)
        first = 2 * chance**2 * (1 - chance)
        return Slopes(chance**2, first, first * (2 - 3 * chance))


class ProbabilityFlow(GainLoss):
    """Sohl-Dickstein, Battaglino & DeWeese (2011): exp(gain / 2), over all one-site neighbours."""

    kind = "probability-flow"

    @staticmethod
    def loss(gains: Floats) -> Slopes:
        flow = np.exp(np.minimum(gains, LARGEST_GAIN) / 2)
        return Slopes(flow, flow / 2, flow / 4)
