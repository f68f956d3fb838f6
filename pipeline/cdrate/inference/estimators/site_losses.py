"""Estimators that compare each datum with those that differ from it at one site.

The gain is the change of log p when the site takes another value. Each minimises the data's mean
of a sum of losses of the gains, and so needs no normaliser.
"""

from abc import abstractmethod
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, softmax

from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.estimates import TOO_LARGE, UNDETERMINED, Estimate
from cdrate.families.sampling import Sampler
from cdrate.foundation.arrays import Floats, Mask
from cdrate.foundation.streams import stream
from cdrate.inference.estimators.contract import (
    NO_POPULATION_ROOT,
    Asymptotics,
    Estimator,
    Fitter,
    needs_discrete_sites,
)
from cdrate.inference.moves import Moves, moves_of

LARGEST_GAIN = 600.0  # keeps exp finite
MAX_STEPS = 300
FINAL_REACH = 1e-7  # the largest change in any gain that a last Newton step may make
LONGEST_REACH = 2.0


class Slopes(NamedTuple):
    """A loss and its first two derivatives, at each gain."""

    value: Floats
    first: Floats
    second: Floats


class SiteLoss(Estimator):
    def checked(self, model: Model, folder: Path) -> Self:
        needs_discrete_sites(self.kind, model)
        return self

    @abstractmethod
    def site_terms(
        self, changes: Floats, gains: Floats, is_own: Mask, weights: Floats
    ) -> tuple[Floats, Floats]:
        """At one site: each state's gradient, and the weighted Hessian.

        `changes` (state, level, param) and `gains` are those of moving to each level.
        """

    def asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> Asymptotics | str:
        model = sampler.model
        assert model.finite is not None
        target: Floats | None = sampler.theta
        if sampler.is_outside:
            target = self.fitter(sampler, n)(law, stream()).theta
        if target is None:
            return NO_POPULATION_ROOT
        law = Dataset(law.states[law.counts > 0], law.counts[law.counts > 0])
        rows = np.arange(len(law.states))
        gradients = np.zeros((len(rows), model.dimension))
        hessian = np.zeros((model.dimension,) * 2)
        for site in range(model.site_count):
            phi, log_carrier = model.finite.alternatives(law.states, np.full(len(rows), site))
            own = law.states[:, site]
            changes = phi - phi[rows, own][:, None]
            gains = changes @ target + log_carrier - log_carrier[rows, own][:, None]
            is_own = np.arange(gains.shape[1]) == own[:, None]
            gradient, curvature = self.site_terms(changes, gains, is_own, law.frequencies)
            gradients += gradient
            hessian += curvature
        return Asymptotics.of_root(target, hessian, law.covariance(gradients))


def _weighted_squares(vectors: Floats, weights: Floats) -> Floats:
    flat = vectors.reshape(-1, vectors.shape[-1])
    return (flat.T * weights.ravel()) @ flat


class PseudoLikelihood(SiteLoss):
    """Besag (1975): minus the log of each site's conditional probability."""

    kind = "pseudo-likelihood"

    def fitter(self, sampler: Sampler, n: int) -> Fitter:
        model = sampler.model
        return lambda dataset, rng: model.maximum_pseudo_likelihood(dataset, model.default_start)

    def site_terms(
        self, changes: Floats, gains: Floats, is_own: Mask, weights: Floats
    ) -> tuple[Floats, Floats]:
        conditional = softmax(gains, axis=1)
        mean = np.einsum("sl,slp->sp", conditional, changes)
        return mean, _weighted_squares(changes - mean[:, None], conditional * weights[:, None])


class GainLoss(SiteLoss):
    """A sum over a site's other values. The search starts at the pseudo-likelihood estimate."""

    @staticmethod
    @abstractmethod
    def loss(gains: Floats) -> Slopes: ...

    def site_terms(
        self, changes: Floats, gains: Floats, is_own: Mask, weights: Floats
    ) -> tuple[Floats, Floats]:
        _, first, second = self.loss(gains)
        gradients = np.einsum("sl,slp->sp", first * ~is_own, changes)
        return gradients, _weighted_squares(changes, second * ~is_own * weights[:, None])

    def fitter(self, sampler: Sampler, n: int) -> Fitter:
        return lambda dataset, rng: self._fit(sampler.model, dataset)

    def _fit(self, model: Model, dataset: Dataset) -> Estimate:
        # A direction that never raises a gain lowers every such loss for ever: all exist together.
        start = model.maximum_pseudo_likelihood(dataset, model.default_start)
        if start.theta is None:
            return start
        moves = moves_of(model, dataset)
        return TOO_LARGE if moves is None else self._minimise(moves, start.theta)

    def _minimise(self, moves: Moves, start: Floats) -> Estimate:
        """Newton's method with short steps, which stays in the basin where it starts."""
        theta = start.copy()

        def objective(gains: Floats) -> float:
            return float(np.vdot(moves.weights, self.loss(gains).value))

        for _ in range(MAX_STEPS):
            gains = moves.gains(theta)
            value, first, second = self.loss(gains)
            gradient = moves.pull_back(moves.weights * first)
            step = moves.solve(moves.weights * second, -gradient)
            is_newton = step is not None and step @ gradient <= 0
            if step is None or not is_newton:  # not convex here
                step = moves.solve(moves.weights * np.abs(first), -gradient)
            if step is None:
                return UNDETERMINED
            change = moves.changes(step)
            reach = float(np.abs(change).max())
            if reach < FINAL_REACH:
                return Estimate(theta + step) if is_newton else UNDETERMINED
            scale = min(1.0, LONGEST_REACH / reach)
            current = float(np.vdot(moves.weights, value))
            while scale > 1e-10 and objective(gains + scale * change) > current * (1 + 1e-13):
                scale /= 2
            theta += scale * step
        return UNDETERMINED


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
