"""The covariance J^-1 V J^-T of one observation's estimate, by whichever route the family allows.

With a penalty, V gains a term for its bias: the mean square of that bias, if theta were drawn from
the normal prior that the penalty stands for. Without it, a pair that was never seen together would
get a standard error near zero.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cdrate.estimation import machine_moments, moments
from cdrate.estimation.machine_moments import PseudoLikelihoodDrift
from cdrate.estimation.problem import Problem, occupied
from cdrate.estimation.progress import tracked
from cdrate.estimation.scales import Scales, inverse
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Rng
from cdrate.inference.drift import linear_jacobian

MULTIPLIER_BLOCKS = 4
MULTIPLIERS_A_BLOCK = 100  # 400 in all leave 3.5% of noise in a standard error
TOLERANCE = 5e-3
MOST_DENSE_UNITS = 64
ROUGH = (
    "the standard errors are rough, as the chains rarely change some statistic; "
    'errors="bootstrap" or a larger m may do better'
)
BORROWED = (
    "the standard errors are those of the pseudo-likelihood, as this kernel's own are out of reach "
    'for a table this wide or sparse; kernel="gibbs-random" makes them the estimate\'s own'
)


class Sandwich(Protocol):
    @property
    def caveat(self) -> str | None: ...

    def to_root(self, drift: Floats) -> Floats:
        """The Newton step from a point with this drift."""

    def variances(self, sampling: bool = True) -> Floats:
        """Of the reported parameters, times n. Without `sampling`, the penalty's part alone."""


@dataclass(frozen=True, eq=False)
class DenseSandwich:
    problem: Problem
    bread: Floats
    variance: Floats
    caveat: str | None = None

    @classmethod
    def of(
        cls, problem: Problem, jacobian: Floats, variance: Floats, caveat: str | None = None
    ) -> "DenseSandwich":
        return cls(problem, inverse(jacobian + np.diag(problem.pull)), variance, caveat)

    def to_root(self, drift: Floats) -> Floats:
        return self.bread @ drift

    def variances(self, sampling: bool = True) -> Floats:
        bread = self.problem.report @ self.bread
        of_penalty = bread**2 @ _bias_variances(self.problem)
        if not sampling:
            return of_penalty
        return of_penalty + np.einsum("jk,jk->j", bread @ self.variance, bread)


@dataclass(frozen=True, eq=False)
class DrawnSandwich:
    """For tens of thousands of parameters: the mean square of J^-1 times draws of covariance V."""

    drift: PseudoLikelihoodDrift
    rng: Rng
    caveat: str | None

    def to_root(self, drift: Floats) -> Floats:
        return self.drift.solve(drift, TOLERANCE)

    def variances(self, sampling: bool = True) -> Floats:
        problem = self.drift.problem
        bias = np.sqrt(_bias_variances(problem))[:, None]
        squares = []
        for _ in tracked(range(MULTIPLIER_BLOCKS), "standard errors", problem.progress):
            drifts = bias * self.rng.choice([-1.0, 1.0], (len(bias), MULTIPLIERS_A_BLOCK))
            if sampling:
                drifts += self.drift.drawn_drifts(MULTIPLIERS_A_BLOCK, self.rng)
            squares.append(np.mean((problem.report @ self.to_root(drifts)) ** 2, axis=1))
        return np.mean(squares, axis=0)


def _bias_variances(problem: Problem) -> Floats:
    """n Var(pull theta), for theta of variance 1 / (n penalty)."""
    return problem.reached() ** 2 * problem.penalty


def sandwich_over(problem: Problem, rows: Dataset, theta: Floats, rng: Rng) -> Sandwich:
    """`rows` are the data for robust errors, or draws from the fitted model for the model's."""
    model = problem.model
    if problem.has_exact_drift and model.linear is not None:
        # psi is linear in x, and the estimate is the sample's mean.
        jacobian = linear_jacobian(model.linear, problem.kernel, problem.m, "cd")
        psi = model.statistics(rows.states) @ (jacobian @ model.linear.inverse_fisher).T
        variance = moments.covariance(psi, psi, rows.frequencies) * rows.n / max(rows.n - 1, 1)
        return DenseSandwich.of(problem, jacobian, variance)
    if model.couplings is not None and (problem.is_pseudo_likelihood or not model.enumerable):
        return _of_machine(problem, occupied(rows), theta, rng)
    if problem.is_pseudo_likelihood:
        found = moments.pseudo_likelihood_moments(problem, occupied(rows), theta)
        return DenseSandwich.of(problem, *found)
    scales = Scales.at(problem, rows, theta, rng)
    if problem.has_exact_drift:
        jacobian = moments.exact_jacobian(problem, rows.frequencies, theta, scales)
        variance = moments.exact_variance(problem, rows.frequencies, theta)
        return DenseSandwich.of(problem, jacobian, variance)
    slopes = moments.simulated_jacobian(problem, rows, theta, scales, rng)
    spread = moments.simulated_variance(problem, rows, theta, rng)
    caveat = ROUGH if slopes.rough or spread.rough else None
    return DenseSandwich.of(problem, slopes.matrix, spread.matrix, caveat)


def _of_machine(problem: Problem, rows: Dataset, theta: Floats, rng: Rng) -> Sandwich:
    walks = None if problem.is_pseudo_likelihood else machine_moments.scored_walks(problem, rows)
    if walks is not None:
        found = machine_moments.scored_moments(problem, rows, theta, walks, rng)
        return DenseSandwich.of(problem, *found)
    drift = PseudoLikelihoodDrift(problem, rows, theta)
    caveat = None if problem.is_pseudo_likelihood else BORROWED
    if problem.model.site_count <= MOST_DENSE_UNITS:
        return DenseSandwich.of(problem, *drift.dense_moments(), caveat)
    return DrawnSandwich(drift, rng, caveat)
