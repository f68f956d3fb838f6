"""The covariance J^-1 V J^-T of one observation's estimate, by whichever route the family allows.

With a penalty, V gains a term for its bias: the mean square of that bias, if theta were drawn from
the normal prior that the penalty stands for. Without it, a pair that was never seen together would
get a standard error near zero.
"""

from dataclasses import dataclass

import numpy as np

from cdrate.estimation import machine_moments, moments
from cdrate.estimation.machine_moments import PseudoLikelihoodDrift
from cdrate.estimation.moments import Scales
from cdrate.estimation.problem import Problem
from cdrate.estimation.solving import exact_jacobian, quick_moments, statistic_units
from cdrate.families import Dataset
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.progress import tracked
from cdrate.inference.conditionals import SiteEquation, pseudo_likelihood_terms
from cdrate.inference.equation import Sandwich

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


class DenseSandwich:
    def __init__(
        self, problem: Problem, jacobian: Floats, variance: Floats, caveat: str | None = None
    ) -> None:
        self.problem = problem
        self.sandwich = Sandwich(jacobian + np.diag(problem.pull), variance)
        self.caveat = caveat

    def to_root(self, drift: Floats) -> Floats:
        """Return the Newton step from a point with this drift."""
        return self.sandwich.inverse_jacobian @ drift

    def variances(self, sampling: bool = True) -> Floats:
        """Return n times the reported parameters' variances, or without `sampling` the penalty's part alone."""
        variance = np.diag(_bias_variances(self.problem)) + sampling * self.sandwich.variance
        return self.sandwich.around(variance, self.problem.report).diagonal()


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
                drifts += self.drift.strength * self.drift.equation.drawn_means(
                    self.drift.theta, MULTIPLIERS_A_BLOCK, self.rng
                )
            squares.append(np.mean((problem.report @ self.to_root(drifts)) ** 2, axis=1))
        return np.mean(squares, axis=0)


ErrorSource = DenseSandwich | DrawnSandwich


def _bias_variances(problem: Problem) -> Floats:
    """Return n Var(pull theta), for theta of variance 1 / (n penalty)."""
    return problem.reached() ** 2 * problem.penalty


def sandwich_over(problem: Problem, rows: Dataset, theta: Floats, rng: Rng) -> ErrorSource:
    """Return the sandwich over rows: the data for robust errors, or draws from the fit for the model's."""
    model = problem.model
    if problem.is_linear:  # the estimate is the sample's mean, whose variance has n - 1
        found = problem.equation(rows).sandwich(theta)
        return DenseSandwich(problem, found.jacobian, found.variance * rows.n / max(rows.n - 1, 1))
    if model.couplings is not None and (
        problem.is_pseudo_likelihood or not problem.has_exact_drift
    ):
        return _of_machine(problem, rows.occupied(), theta, rng)
    if problem.is_pseudo_likelihood:
        found = SiteEquation(model, rows, pseudo_likelihood_terms).sandwich(theta)
        sites = model.site_count  # a transition visits one of them
        return DenseSandwich(problem, found.jacobian / sites, found.variance / sites**2)
    if problem.has_exact_drift:
        equation = problem.equation(rows)
        if quick := quick_moments(equation, theta):
            return DenseSandwich(problem, *quick)
        jacobian = exact_jacobian(
            problem, equation, theta, statistic_units(problem, rows, theta, rng)
        )
        return DenseSandwich(problem, jacobian, equation.variance(theta))
    scales = Scales.at(problem, rows, theta, rng)
    slopes = moments.simulated_jacobian(problem, rows, theta, scales, rng)
    spread = moments.simulated_variance(problem, rows, theta, rng)
    caveat = ROUGH if slopes.rough or spread.rough else None
    return DenseSandwich(problem, slopes.matrix, spread.matrix, caveat)


def _of_machine(problem: Problem, rows: Dataset, theta: Floats, rng: Rng) -> ErrorSource:
    walks = None if problem.is_pseudo_likelihood else machine_moments.scored_walks(problem, rows)
    if walks is not None:
        found = machine_moments.scored_moments(problem, rows, theta, walks, rng)
        return DenseSandwich(problem, *found)
    drift = PseudoLikelihoodDrift(problem, rows, theta)
    caveat = None if problem.is_pseudo_likelihood else BORROWED
    if problem.model.site_count <= MOST_DENSE_UNITS:
        return DenseSandwich(problem, *drift.moments(), caveat)
    return DrawnSandwich(drift, rng, caveat)
