"""The maximum of a concave quadratic less a penalty. With an l1 it has exact zeros."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from cdrate.families import UNDETERMINED, Estimate
from cdrate.foundation.arrays import Floats
from cdrate.foundation.compiling import vectorised
from cdrate.inference.penalty import Penalty

ROUNDS = 200
SWEEPS = 10  # in a round
ROUNDING = 1e-12


def quadratic_maximum(information: Floats, linear: Floats, penalty: Penalty) -> Estimate:
    """Maximise linear . theta - theta' information theta / 2, less the penalty."""
    matrix = information + np.diag(penalty.curvature(len(linear)))
    if not penalty.l1.any():
        return Estimate(np.linalg.solve(matrix, linear))
    theta = lasso(matrix, linear, penalty.l1 * np.ones(len(linear)), np.zeros(len(linear)))
    return UNDETERMINED if theta is None else Estimate(theta)


def lasso(matrix: Floats, linear: Floats, l1: Floats, start: Floats) -> Floats | None:
    """Minimise x' matrix x / 2 - linear . x + l1 . |x|, or return None if the search does not settle.

    Coordinate descent (Friedman, Hastie & Tibshirani, 2010) finds the signs. A linear solve then gives
    the values, however ill-conditioned the matrix is.
    """
    x = start.copy()
    for _ in range(ROUNDS):
        before = x.copy()
        _descend(matrix, linear - matrix @ x, l1, x)
        if not np.isfinite(x).all():
            return None
        if np.abs(x - before).max() <= ROUNDING * np.abs(x).max():
            return x
        free = (x != 0) | (l1 == 0)
        try:
            solved = cho_solve(
                cho_factor(matrix[np.ix_(free, free)]), (linear - l1 * np.sign(x))[free]
            )
        except np.linalg.LinAlgError:
            continue
        # Go towards that point, as far as no penalised entry changes its sign.
        held = x[free]
        crosses = (l1[free] > 0) & (solved * held < 0)
        shares = np.divide(held, held - solved, out=np.ones(len(held)), where=crosses)
        share = shares.min(initial=1.0)
        x[free] = np.where(crosses & (shares == share), 0.0, held + share * (solved - held))
        if not crosses.any() and (np.abs(linear - matrix @ x) <= l1 * (1 + ROUNDING))[~free].all():
            return x
    return None


@vectorised
def _descend(matrix: Floats, slopes: Floats, l1: Floats, x: Floats) -> None:
    """Minimise over each entry in turn. `slopes` is linear - matrix x, and is kept so."""
    for _ in range(SWEEPS):
        for j in range(len(x)):
            pull = slopes[j] + matrix[j, j] * x[j]
            excess = abs(pull) - l1[j]
            new = np.sign(pull) * excess / matrix[j, j] if excess > 0 else 0.0
            change = new - x[j]
            if change != 0:
                x[j] = new
                for k in range(len(x)):
                    slopes[k] -= change * matrix[j, k]
