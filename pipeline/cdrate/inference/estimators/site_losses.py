"""Estimators that compare each datum with those that differ from it at one site.

The gain is the change of log p when the site takes another value. Each minimises the data's mean
of a sum of losses of the gains, and so needs no normaliser.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from cdrate.families import TOO_LARGE, Dataset, Estimate, FamilyModel
from cdrate.foundation.arrays import Floats, Ints
from cdrate.inference.choices import Choices
from cdrate.inference.conditionals import (
    Conditionals,
    SiteEquation,
    pseudo_likelihood_terms,
    site_choices,
    weighted_squares,
)
from cdrate.inference.equation import Equation
from cdrate.inference.estimators.contract import Estimator, needs_discrete_sites
from cdrate.inference.likelihood import maximum_pseudo_likelihood
from cdrate.inference.maximiser import Expansion, StepLimits, maximise
from cdrate.inference.unit_regressions import UnitEquation, UnitRegressions, needs_unit_regressions

LARGEST_GAIN = 600.0  # keeps exp finite
# A reach is the largest change in any gain. Short steps stay in the basin where the search starts.
LIMITS = StepLimits(most_steps=300, final_reach=1e-7, longest_reach=2.0)


class SiteMoves(Protocol):
    @property
    def weights(self) -> Floats:
        """The share of the data that can make each move."""

    def gains(self, theta: Floats) -> Floats: ...

    def changes(self, step: Floats) -> Floats:
        """Return the changes of the gains under a step in theta."""

    def pull_back(self, by_move: Floats) -> Floats:
        """Apply the transpose of `changes`."""

    def solve(self, curvatures: Floats, gradient: Floats, ridge: Floats) -> Floats | None:
        """Solve with the Hessian that these curvatures give, or return None if it is not positive definite."""


@dataclass(frozen=True, eq=False)
class DistinctMoves:
    """One row for each distinct move, so their number is free of n on a small model."""

    design: Floats  # (move, param)
    offsets: Floats
    weights: Floats

    @classmethod
    def of(cls, choices: Choices) -> "DistinctMoves":
        phi, log_carrier, counts = choices
        is_other = ~np.eye(counts.shape[1], dtype=bool)
        possible = (counts > 0)[:, :, None] & np.isfinite(log_carrier)[:, None, :] & is_other
        group, source, target = np.nonzero(possible)
        return cls(
            design=phi[group, target] - phi[group, source],
            offsets=log_carrier[group, target] - log_carrier[group, source],
            weights=counts[group, source] / counts.sum(),
        )

    def gains(self, theta: Floats) -> Floats:
        return self.design @ theta + self.offsets

    def changes(self, step: Floats) -> Floats:
        return self.design @ step

    def pull_back(self, by_move: Floats) -> Floats:
        return by_move @ self.design

    def solve(self, curvatures: Floats, gradient: Floats, ridge: Floats) -> Floats | None:
        try:
            return cho_solve(
                cho_factor((self.design.T * curvatures) @ self.design + np.diag(ridge)), gradient
            )
        except (np.linalg.LinAlgError, ValueError):
            return None


class UnitFlips:
    """Of a machine with a coupling for each pair of units, whose design would not fit in memory."""

    def __init__(self, regressions: UnitRegressions) -> None:
        self.regressions = regressions
        self.directions = 1 - 2 * regressions.x
        self.weights = np.repeat(regressions.weights, regressions.p, axis=1)

    def gains(self, theta: Floats) -> Floats:
        return self.directions * self.regressions.log_odds(theta)

    changes = gains

    def pull_back(self, by_move: Floats) -> Floats:
        return self.regressions.pull_back(by_move * self.directions)

    def solve(self, curvatures: Floats, gradient: Floats, ridge: Floats) -> Floats | None:
        def times_hessian(step: Floats) -> Floats:
            return self.pull_back(curvatures * self.changes(step)) + ridge * step

        hessian = LinearOperator((len(gradient),) * 2, times_hessian, dtype=float)
        step, failed = cg(hessian, gradient, rtol=1e-5, maxiter=2000)
        return None if failed else step


def moves_of(model: FamilyModel, dataset: Dataset) -> SiteMoves | None:
    """Return the one-site moves from a dataset, or None if they do not fit in memory."""
    if needs_unit_regressions(model):
        return UnitFlips(UnitRegressions.of(dataset))
    choices = site_choices(model, dataset)
    return None if choices is None else DistinctMoves.of(choices)


class Slopes(NamedTuple):
    """A loss and its first two derivatives, at each gain."""

    value: Floats
    first: Floats
    second: Floats


class SiteLoss(Estimator):
    is_consistent = True

    def checked(self, model: FamilyModel, folder: Path) -> Self:
        needs_discrete_sites(self.kind, model)
        return self


class PseudoLikelihood(SiteLoss):
    """Besag (1975): minus the log of each site's conditional probability."""

    kind = "pseudo-likelihood"

    def fit(self, model: FamilyModel, dataset: Dataset) -> Estimate:
        return maximum_pseudo_likelihood(model, dataset, model.default_start)

    def equation(self, model: FamilyModel, points: Dataset) -> Equation:
        if model.couplings is not None:
            return UnitEquation(model.couplings, points)
        return SiteEquation(model, points, pseudo_likelihood_terms)


class GainLoss(SiteLoss):
    """A sum over a site's other values. The search starts at the pseudo-likelihood estimate."""

    @staticmethod
    @abstractmethod
    def loss(gains: Floats) -> Slopes: ...

    def equation(self, model: FamilyModel, points: Dataset) -> Equation:
        return SiteEquation(model, points, self._site_terms)

    def _site_terms(self, part: Conditionals, own: Ints, weights: Floats) -> tuple[Floats, Floats]:
        held = (np.arange(len(own)), own)
        changes = part.centred - part.centred[held][:, None]  # zero for the level that is held
        _, first, second = self.loss(part.energies - part.energies[held][:, None])
        psi = -np.einsum("sl,slp->sp", first, changes)
        return psi, weighted_squares(changes, second * weights[:, None])

    def fit(self, model: FamilyModel, dataset: Dataset) -> Estimate:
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
