"""The Hessian of a machine's pseudo-likelihood in p^3 numbers, where the whole matrix has p^4 / 4."""

import numpy as np

from cdrate.foundation.arrays import Array, Floats
from cdrate.inference.unit_regressions import SMALLEST_VARIANCE, UnitRegressions

MAX_ITERATIONS = 1000


class Curvature:
    """Solves with the Hessian plus a penalty on the couplings.

    A bias belongs to one regression alone, so centring that regression eliminates it exactly.
    Conjugate gradients then find the couplings, as a symmetric matrix in single precision.
    """

    def __init__(self, regressions: UnitRegressions, variances: Floats, l2: float) -> None:
        self.pairs = regressions.pairs
        self.l2 = np.float32(l2)
        units = np.arange(regressions.p)
        hessians = regressions.hessians(variances)
        self.totals = hessians[units, units, units]
        self.means = hessians[units, units] / self.totals[:, None]
        for hessian, total, mean in zip(hessians, self.totals, self.means, strict=True):
            hessian -= total * np.outer(mean, mean)
        self.centred = hessians.astype(np.float32)
        spreads = self.centred[:, units, units]
        diagonal = np.maximum(spreads + spreads.T + self.l2, SMALLEST_VARIANCE)
        self.inverse_diagonal = (regressions.off_diagonal / diagonal)[:, :, None]

    def solve(self, gradients: Floats, tolerance: float) -> Floats:
        """Return Hessian^-1 gradients, for one gradient or one a column. `tolerance` is the relative residual."""
        p = len(self.totals)
        units = np.arange(p)
        columns = gradients.reshape(len(gradients), -1)
        square = np.empty((p, p, columns.shape[1]))
        square[self.pairs] = columns
        square[self.pairs[::-1]] = columns
        of_biases = square[units, units]
        explained = self.means[:, :, None] * of_biases[:, None, :]
        square -= explained + explained.swapaxes(0, 1)
        size = np.abs(square).max() or 1.0
        steps = size * self._conjugate_gradients((square / size).astype(np.float32), tolerance)
        shifts = np.einsum("jk,jkb->jb", self.means, steps)
        steps[units, units] = of_biases / self.totals[:, None] - shifts
        return steps[self.pairs].reshape(gradients.shape)

    def _times(self, couplings: Array) -> Array:
        halves = self.centred @ couplings
        return halves + halves.swapaxes(0, 1) + self.l2 * couplings

    def _conjugate_gradients(self, residual: Array, tolerance: float) -> Floats:
        """Solve for all columns at once. SciPy's solver cannot, and it makes the products matrix ones."""
        solution = np.zeros_like(residual)
        direction = self.inverse_diagonal * residual
        size = _dot(residual, direction)
        enough = tolerance**2 * size
        for _ in range(MAX_ITERATIONS):
            if (size <= enough).all():
                break
            image = self._times(direction)
            length = _ratio(size, _dot(direction, image))
            solution += length * direction
            residual -= length * image
            scaled = self.inverse_diagonal * residual
            earlier = size
            size = _dot(residual, scaled)
            direction = scaled + _ratio(size, earlier) * direction
        return solution.astype(float)


def _dot(first: Array, second: Array) -> Array:
    return np.einsum("jkb,jkb->b", first, second)


def _ratio(above: Array, below: Array) -> Array:
    """Return above / below, or zero for a column that is solved already."""
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)
