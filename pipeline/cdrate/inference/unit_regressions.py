"""The pseudo-likelihood of a large fully visible Boltzmann machine.

It never forms the design, whose size is n p d: each unit's conditional is a logistic regression on
the other units, and theta is the upper triangle of their symmetric matrix of coefficients.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from cdrate.families import NONEXISTENT, Dataset, Estimate, FamilyModel
from cdrate.families.fvbm_couplings import Couplings
from cdrate.foundation.arrays import Floats, Ints, Mask, Rng, States, row_blocks
from cdrate.inference.equation import Equation
from cdrate.inference.maximiser import Expansion, StepLimits, maximise
from cdrate.inference.penalty import NO_PENALTY, Penalty

MOST_UNITS_WITH_A_DESIGN = 12
LIMITS = StepLimits(most_steps=25, final_reach=1e-6)  # a reach is a change of log-odds
SMALLEST_VARIANCE = 1e-30  # keeps a unit that is certain in every row from dividing by zero
# From the conditionals' variances (row, unit) and the gradient to the Newton step.
NewtonSolver = Callable[[Floats, Floats], Floats]


def needs_unit_regressions(model: FamilyModel) -> bool:
    """Return whether the model is a machine whose design matrix would be too large to hold."""
    return model.couplings is not None and model.site_count > MOST_UNITS_WITH_A_DESIGN


def combinations(states: States, weights: Floats) -> dict[tuple[int, int], Floats]:
    """Return, for each two levels, the weight (unit, unit) of the rows in which two units hold them."""
    x = states.astype(float)
    both = (x.T * weights) @ x
    first_only = both.diagonal()[:, None] - both
    neither = weights.sum() - both - first_only - first_only.T
    return {(0, 0): neither, (0, 1): first_only.T, (1, 0): first_only, (1, 1): both}


def unseen_combination(states: States) -> tuple[int, int, int, int] | None:
    """Return two units, and then a level of each that no datum holds together."""
    for levels, seen in combinations(states, np.ones(len(states))).items():
        empty = np.argwhere(np.triu(seen == 0, 1))
        if len(empty):
            return int(empty[0, 0]), int(empty[0, 1]), *levels
    return None


def lacks_a_maximum(states: States, edges: Ints, penalty: Penalty) -> bool:
    """Try two proofs: a constant unit; and, with no penalty, two levels that an edge's ends never hold."""
    if not np.ptp(states, axis=0).all():
        return True
    if penalty:
        return False
    first, second = edges.T
    cells = combinations(states, np.ones(len(states))).values()
    return any((seen[first, second] == 0).any() for seen in cells)


class UnitRegressions:
    """The p conditionals on some rows, whose weights sum to 1."""

    def __init__(self, states: States, weights: Floats) -> None:
        self.x = states.astype(float)
        self.weights = weights[:, None]
        self.p = states.shape[1]
        self.couplings = Couplings(self.p)
        self.pairs = self.couplings.pairs
        self.off_diagonal = ~np.eye(self.p, dtype=bool)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        seen = dataset.occupied()
        return cls(seen.states, seen.frequencies)

    def log_odds(self, theta: Floats) -> Floats:
        """Return each unit's log-odds given the others, as (row, unit)."""
        matrix = theta[self.couplings.positions]
        return self.x @ (matrix * self.off_diagonal) + matrix.diagonal()

    def pull_back(self, residual: Floats) -> Floats:
        """Apply the transpose of `log_odds`."""
        products = self.x.T @ residual
        return np.where(self.off_diagonal, products + products.T, residual.sum(axis=0))[self.pairs]

    def variances(self, odds: Floats) -> Floats:
        """Return the variance of each unit given the others, times the row's weight."""
        chance = expit(odds)
        return self.weights * chance * (1 - chance)

    def hessians(self, variances: Floats) -> Floats:
        """Return each unit's own Hessian as (unit, k, l), with its intercept in slot `unit`."""
        hessians = np.empty((self.p,) * 3)
        for k in range(self.p):
            on = np.flatnonzero(self.x[:, k])  # so that sparse data cost little
            products = variances[on].T @ self.x[on, k:]
            hessians[:, k, k:] = products
            hessians[:, k:, k] = products
        for unit, hessian in enumerate(hessians):
            with_intercept = hessian.diagonal().copy()
            with_intercept[unit] = max(variances[:, unit].sum(), SMALLEST_VARIANCE)
            hessian[unit] = with_intercept
            hessian[:, unit] = with_intercept
        return hessians

    def information(self, variances: Floats, chosen: Mask) -> Floats:
        """Return the sum of the units' Hessians, among the chosen parameters."""
        places = np.cumsum(chosen) - 1
        total = np.zeros((chosen.sum(),) * 2)
        for own, part in zip(self.couplings.positions, self.hessians(variances), strict=True):
            kept = chosen[own]
            total[np.ix_(places[own[kept]], places[own[kept]])] += part[np.ix_(kept, kept)]
        return total

    def fit(
        self, start: Floats, penalty: Penalty = NO_PENALTY, solver: NewtonSolver | None = None
    ) -> Estimate:
        """Maximise the mean log pseudo-likelihood less a penalty that spares the biases.

        The linear programme is out of reach. So the only proofs that no maximum exists are those of
        `lacks_a_maximum`, and a theta that predicts every datum.
        """
        if lacks_a_maximum(self.x, np.argwhere(self.off_diagonal), penalty):
            return NONEXISTENT
        return maximise(partial(_LogConditionals, self, solver), start, LIMITS, penalty)


class _LogConditionals(Expansion):
    """The mean log pseudo-likelihood. With no solver, a Newton step takes plain conjugate gradients."""

    def __init__(
        self, regressions: UnitRegressions, solver: NewtonSolver | None, theta: Floats
    ) -> None:
        self.regressions = regressions
        self.solver = solver
        self.odds = regressions.log_odds(theta)
        margins = (2 * regressions.x - 1) * self.odds
        self.value = -float((regressions.weights * np.logaddexp(0, -margins)).sum())
        self.proves_no_maximum = bool((margins > 0).all())

    def gradient(self) -> Floats:
        fitted = self.regressions
        return fitted.pull_back(fitted.weights * (fitted.x - expit(self.odds)))

    def solve(self, gradient: Floats, ridge: Floats) -> Floats:
        fitted = self.regressions
        variances = fitted.variances(self.odds)
        if self.solver is not None:
            return self.solver(variances, gradient)
        hessian = LinearOperator(
            (len(gradient),) * 2,
            lambda step: fitted.pull_back(variances * fitted.log_odds(step)) + ridge * step,
            dtype=float,
        )
        return cg(hessian, gradient, rtol=1e-4, maxiter=1000)[0]

    def information(self, chosen: Mask) -> Floats:
        return self.regressions.information(self.regressions.variances(self.odds), chosen)

    def reach(self, step: Floats) -> float:
        return float(np.abs(self.regressions.log_odds(step)).max())


class UnitEquation(Equation):
    """The pseudo-likelihood's estimating equation, in a form that is quick for a wide machine."""

    def __init__(self, dataset: Dataset) -> None:
        self.regressions = UnitRegressions.of(dataset)
        self.weights = self.regressions.weights[:, 0]

    def residuals(self, theta: Floats) -> Floats:
        return self.regressions.x - expit(self.regressions.log_odds(theta))

    def _scores(self, rows: slice, residuals: Floats) -> Floats:
        """Return (parameter, row): the rows' scores, from their residuals as (unit, row)."""
        by_unit = residuals[:, None, :] * self.regressions.x[rows].T
        units = np.arange(len(residuals))
        by_unit[units, units] = residuals
        return self.regressions.couplings.fold(by_unit)

    def psi(self, theta: Floats) -> Floats:
        return self._scores(slice(None), self.residuals(theta).T).T

    def jacobian(self, theta: Floats) -> Floats:
        fitted = self.regressions
        return fitted.information(
            fitted.variances(fitted.log_odds(theta)), np.ones(len(theta), dtype=bool)
        )

    def variance(
        self, theta: Floats, track: Callable[[list[slice]], Iterable[slice]] = iter
    ) -> Floats:
        """Return Cov(psi), summed over blocks of rows. `track` may show the progress through them."""
        residuals = self.residuals(theta)
        product = np.zeros((len(theta),) * 2)
        for rows in track(list(row_blocks(len(residuals), len(theta)))):
            scores = self._scores(rows, residuals[rows].T * np.sqrt(self.weights[rows]))
            product += scores @ scores.T
        mean = self.regressions.pull_back(self.regressions.weights * residuals)
        return product - np.outer(mean, mean)

    def drawn_means(self, theta: Floats, count: int, rng: Rng) -> Floats:
        """Draw (parameter, draw) with covariance Cov(psi): the rows' scores, summed with random signs."""
        x = self.regressions.x
        residuals = self.residuals(theta)
        multipliers = np.sqrt(self.weights)[:, None] * rng.choice([-1.0, 1.0], (len(x), count))
        multipliers -= self.weights[:, None] * multipliers.sum(axis=0)  # which centres the scores
        by_unit = np.empty((x.shape[1], x.shape[1], count))
        for regressor, column in enumerate(x.T):
            on = np.flatnonzero(column)
            by_unit[:, regressor] = residuals[on].T @ multipliers[on]
        units = np.arange(x.shape[1])
        by_unit[units, units] = residuals.T @ multipliers
        return self.regressions.couplings.fold(by_unit)
