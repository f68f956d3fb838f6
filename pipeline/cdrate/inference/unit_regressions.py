"""The pseudo-likelihood of a large fully visible Boltzmann machine.

It never forms the design, whose size is n p d: each unit's conditional is a logistic regression on
the other units, and theta is the upper triangle of their symmetric matrix of coefficients.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from cdrate.families.estimates import NONEXISTENT, UNDETERMINED, Estimate
from cdrate.foundation.arrays import Floats, Ints, States

MAX_NEWTON_STEPS = 25
SETTLED_LOG_ODDS = 1e-6
SHORTEST_SHARE = 1e-6  # of a Newton step, in the line search
ROUNDING = 1e-13
# From the conditionals' variances (row, unit) and the gradient to the Newton step.
NewtonSolver = Callable[[Floats, Floats], Floats]


def machine_pseudo_likelihood(states: States, counts: Ints, start: Floats) -> Estimate:
    """The linear programme is out of reach, so only two proofs of separation are tried.

    They are an empty cell in the table of two units, and a theta that predicts every unit of every
    datum.
    """
    if unseen_combination(states) is not None:
        return NONEXISTENT
    regressions = UnitRegressions(states, counts / counts.sum())
    return regressions.maximise(start, np.zeros(len(start)), regressions.plain_newton_step)


def combinations(states: States, weights: Floats) -> dict[tuple[int, int], Floats]:
    """For each two levels, (unit, unit): the weight of the rows in which two units hold them."""
    x = states.astype(float)
    both = (x.T * weights) @ x
    first_only = both.diagonal()[:, None] - both
    neither = weights.sum() - both - first_only - first_only.T
    return {(0, 0): neither, (0, 1): first_only.T, (1, 0): first_only, (1, 1): both}


def unseen_combination(states: States) -> tuple[int, int, int, int] | None:
    """Two units, and then a level of each that no datum holds together."""
    for levels, seen in combinations(states, np.ones(len(states))).items():
        empty = np.argwhere(np.triu(seen == 0, 1))
        if len(empty):
            return int(empty[0, 0]), int(empty[0, 1]), *levels
    return None


class UnitRegressions:
    """The p conditionals on some rows, whose weights sum to 1."""

    def __init__(self, states: States, weights: Floats) -> None:
        self.x = states.astype(float)
        self.weights = weights[:, None]
        self.p = states.shape[1]
        self.pairs = np.triu_indices(self.p)
        self.off_diagonal = ~np.eye(self.p, dtype=bool)

    def log_odds(self, theta: Floats) -> Floats:
        """(row, unit)."""
        matrix = np.zeros((self.p, self.p))
        matrix[self.pairs] = theta
        matrix.T[self.pairs] = theta
        return self.x @ (matrix * self.off_diagonal) + matrix.diagonal()

    def pull_back(self, residual: Floats) -> Floats:
        """The transpose of `log_odds`."""
        products = self.x.T @ residual
        return np.where(self.off_diagonal, products + products.T, residual.sum(axis=0))[self.pairs]

    def variances(self, odds: Floats) -> Floats:
        """Of each unit given the others, times the row's weight."""
        chance = expit(odds)
        return self.weights * chance * (1 - chance)

    def plain_newton_step(self, variances: Floats, gradient: Floats) -> Floats:
        hessian = LinearOperator(
            (len(gradient),) * 2,
            lambda direction: self.pull_back(variances * self.log_odds(direction)),
            dtype=float,
        )
        return cg(hessian, gradient, rtol=1e-4, maxiter=1000)[0]

    def maximise(self, start: Floats, penalty: Floats, solver: NewtonSolver) -> Estimate:
        """Newton's method on the mean log pseudo-likelihood less sum(penalty theta^2) / 2."""
        sign = 2 * self.x - 1

        def loss(point: Floats, odds: Floats) -> float:
            return float(
                (self.weights * np.logaddexp(0, -sign * odds)).sum() + penalty @ point**2 / 2
            )

        theta = np.array(start, dtype=float)
        current = loss(theta, self.log_odds(theta))
        for _ in range(MAX_NEWTON_STEPS):
            odds = self.log_odds(theta)
            if not penalty.any() and (sign * odds > 0).all():
                return NONEXISTENT
            gradient = self.pull_back(self.weights * (self.x - expit(odds))) - penalty * theta
            step = solver(self.variances(odds), gradient)
            change = self.log_odds(step)
            if np.abs(change).max() < SETTLED_LOG_ODDS:  # under separation the steps never shrink
                return Estimate(theta + step)
            share = 1.0
            trial = loss(theta + step, odds + change)
            while share > SHORTEST_SHARE and not trial <= current * (1 + ROUNDING):
                share /= 2
                trial = loss(theta + share * step, odds + share * change)
            theta += share * step
            current = trial
        return UNDETERMINED
