"""The pseudo-likelihood estimate of a large fully visible Boltzmann machine."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from cdrate.families.estimates import NONEXISTENT, UNDETERMINED, Estimate
from cdrate.foundation.arrays import Floats, Ints, States


def machine_pseudo_likelihood(states: States, counts: Ints, start: Floats) -> Estimate:
    """Newton-CG that never forms the design, whose size is n p d.

    The linear programme is out of reach too, so only two proofs of separation are tried: an empty cell in
    the table of two units, and a theta that predicts every unit of every datum.
    """
    p = states.shape[1]
    pairs = np.triu_indices(p)
    x, weight = states.astype(float), (counts / counts.sum())[:, None]
    off_diagonal = ~np.eye(p, dtype=bool)
    if any(((a.T @ b) == 0)[off_diagonal].any() for a, b in ((x, x), (x, 1 - x), (1 - x, 1 - x))):
        return NONEXISTENT
    sign = 2 * x - 1

    def log_odds(theta: Floats) -> Floats:
        matrix = np.zeros((p, p))
        matrix[pairs] = matrix.T[pairs] = theta
        return x @ (matrix * off_diagonal) + matrix.diagonal()

    def pull_back(residual: Floats) -> Floats:
        products = x.T @ residual
        return np.where(off_diagonal, products + products.T, residual.sum(axis=0))[pairs]

    def loss(odds: Floats) -> float:
        return float((weight * np.logaddexp(0, -sign * odds)).sum())

    def newton_step(odds: Floats) -> Floats:
        chance, shape = expit(odds), (len(start),) * 2
        curvature = weight * chance * (1 - chance)
        hessian = LinearOperator(shape, lambda v: pull_back(curvature * log_odds(v)), dtype=float)
        return cg(hessian, pull_back(weight * (x - chance)), rtol=1e-4, maxiter=1000)[0]

    theta = np.array(start, dtype=float)
    for _ in range(25):
        odds = log_odds(theta)
        if (sign * odds > 0).all():
            return NONEXISTENT
        step = newton_step(odds)
        change = log_odds(step)
        if np.abs(change).max() < 1e-6:  # under separation the steps never shrink
            return Estimate(theta + step)
        scale, current = 1.0, loss(odds)
        while scale > 1e-6 and not loss(odds + scale * change) <= current * (1 + 1e-13):
            scale /= 2
        theta += scale * step
    return UNDETERMINED
