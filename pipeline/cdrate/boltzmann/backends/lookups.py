"""Products of bits with a matrix by table look-up (the method of the Four Russians).

The 16 possible sums of each four rows of the matrix are tabulated, so that four bits cost one
addition, however many of them are on.
"""

import numpy as np

from cdrate.boltzmann.backends import lookup_kernels as kernels
from cdrate.boltzmann.backends.contract import Factor
from cdrate.foundation.arrays import Array, aligned
from cdrate.foundation.llvm.vectors import LINE_BYTES

FEWEST_UNITS = 64  # BLAS is as quick on a smaller matrix
LARGEST_SUM = np.iinfo(np.int16).max
MOST_ROUNDED_UNITS = 4096  # a longer column would leave each of its weights too few digits


class LookupFactor(Factor):
    """The matrix `unit` * `entries`, whose entries are float32 or int16."""

    def __init__(self, entries: Array, unit: float | np.float32 = 1.0) -> None:
        rows, self.columns = entries.shape
        self.unit = np.float32(unit)
        self.blocks = -(-rows // kernels.HEIGHT)
        width = LINE_BYTES // entries.itemsize
        shape = (-(-self.columns // width), self.blocks * kernels.HEIGHT, width)
        self.strips = aligned(shape, entries.dtype)
        self.strips[-1] = 0
        self.strips[:, rows:] = 0
        if entries.T.flags.c_contiguous:
            kernels.pack_transposed(entries.T, self.strips)
        else:
            kernels.pack(np.ascontiguousarray(entries), self.strips)

    def times(self, bits: Array, out: Array | None = None) -> Array:
        if out is None:
            out = np.empty((len(bits), self.columns), np.float32)
        codes = np.empty((self.blocks, len(bits), kernels.TABLES), np.uint8)
        if bits.T.flags.c_contiguous:
            kernels.encode_transposed(bits.T, np.empty(len(bits), np.uint8), codes)
        else:
            kernels.encode(bits, np.zeros(self.blocks * kernels.HEIGHT, np.uint8), codes)
        room = aligned((kernels.ROOM_LINES, self.strips.shape[2]), self.strips.dtype)
        kernels.multiply(self.strips, self.unit, codes, room, out)
        return out


def _suits_tables(matrix: Array) -> bool:
    return matrix.dtype == np.float32 and min(matrix.shape) >= FEWEST_UNITS


def factor(matrix: Array) -> Factor:
    return LookupFactor(matrix) if _suits_tables(matrix) else Factor(matrix, np)


def rounded_factors(matrix: Array) -> tuple[Factor, Factor] | None:
    """Return the matrix and its transpose in 16-bit fixed point, which doubles the speed of a product.

    Both hold the same rounded weights, so a Gibbs sweep is exact for those. The unit is the least
    with which no sum within a row or a column overflows.
    """
    if not _suits_tables(matrix) or max(matrix.shape) > MOST_ROUNDED_UNITS:
        return None
    reach = kernels.largest_sum(matrix, np.zeros((2, matrix.shape[1]), np.float32))
    unit = np.float32(reach / (LARGEST_SUM - max(matrix.shape)))  # each term may be rounded up
    if not np.finfo(np.float32).tiny < unit < np.inf:
        return None
    entries = np.empty(matrix.shape, np.int16)
    kernels.round_to(matrix.reshape(-1), 1 / unit, entries.reshape(-1))
    return LookupFactor(entries, unit), LookupFactor(entries.T, unit)
