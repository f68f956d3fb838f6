"""The Hessian of a machine's pseudo-likelihood in p^3 numbers, where the whole matrix has p^4 / 4."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from cdrate.foundation.arrays import Array, Floats

MAX_ITERATIONS = 1000
SMALLEST_VARIANCE = 1e-30  # keeps a unit that is certain in every row from dividing by zero


class Curvature:
    """Solves with the Hessian plus a penalty on the couplings.

    Each unit's conditional is a regression on the other units. A bias belongs to one regression alone,
    so centring that regression eliminates it exactly. Conjugate gradients then find the couplings, as
    a symmetric matrix in single precision.
    """

    def __init__(self, bits: Floats, variances: Floats, l2: float) -> None:
        """The bits are (unit, row), as are their conditional variances times the rows' weights."""
        p = len(bits)
        units = np.arange(p)
        x, variances = np.ascontiguousarray(bits.T), np.ascontiguousarray(variances.T)
        self.l2 = np.float32(l2)
        self.totals = np.maximum(variances.sum(axis=0), SMALLEST_VARIANCE)
        sums = variances.T @ x
        self.means = sums / self.totals[:, None]
        self.centred = np.empty((p, p, p), np.float32)  # each unit's own Hessian
        for k in units:
            on = np.flatnonzero(bits[k])  # so that sparse data cost little
            products = variances[on].T @ x[on, k:] - sums[:, [k]] * self.means[:, k:]
            self.centred[:, k, k:] = self.centred[:, k:, k] = products
        self.centred[units, units, :] = self.centred[units, :, units] = 0
        spreads = self.centred[:, units, units]
        diagonal = np.maximum(spreads + spreads.T + self.l2, SMALLEST_VARIANCE)
        # These give the couplings' equations a unit diagonal, and leave out the biases.
        self.scales = np.sqrt(~np.eye(p, dtype=bool) / diagonal)[:, :, None]

    def solve(self, gradients: Floats, tolerance: float) -> Floats:
        """Return Hessian^-1 gradients, for one gradient or one a column. `tolerance` is the relative residual."""
        p = len(self.totals)
        units = np.arange(p)
        pairs = np.triu_indices(p)
        columns = gradients.reshape(len(gradients), -1)
        square = np.empty((p, p, columns.shape[1]))
        square[pairs] = columns
        square[pairs[::-1]] = columns
        of_biases = square[units, units]
        explained = self.means[:, :, None] * of_biases[:, None, :]
        square -= explained + explained.swapaxes(0, 1)
        steps = self._couplings(square, tolerance)
        shifts = np.einsum("jk,jkb->jb", self.means, steps)
        steps[units, units] = of_biases / self.totals[:, None] - shifts
        return steps[pairs].reshape(gradients.shape)

    def _couplings(self, gradients: Floats, tolerance: float) -> Floats:
        """Solve for all columns as one system, which makes the products matrix ones."""

        def times_hessian(flat: Array) -> Array:
            couplings = self.scales * flat.reshape(gradients.shape)
            halves = self.centred @ couplings
            return (self.scales * (halves + halves.swapaxes(0, 1) + self.l2 * couplings)).ravel()

        hessian = LinearOperator((gradients.size,) * 2, times_hessian, dtype=np.float32)
        scaled = (self.scales * gradients).ravel()
        size = np.abs(scaled).max() or 1.0
        found, _ = cg(
            hessian, (scaled / size).astype(np.float32), rtol=tolerance, maxiter=MAX_ITERATIONS
        )
        return size * self.scales * found.reshape(gradients.shape)
