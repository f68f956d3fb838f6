"""Names for the kinds of array that cross module boundaries."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[Any]
# One row a datum, one column a site. Discrete sites hold the index of their value, as uint8.
States: TypeAlias = NDArray[Any]
Rng: TypeAlias = np.random.Generator

# Casts for compiled code, which takes their results wherever it takes an int.
i64: Any = np.int64
u64: Any = np.uint64

LOWEST_ENERGY = -1e300  # stands for an impossible state, as -inf would give NaN in differences
BLOCK_ENTRIES = 2**21  # work on many data goes in blocks of about this many numbers


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Cuts rows of this width into blocks that bound the memory."""
    size = max(1, BLOCK_ENTRIES // width)
    return (slice(first, first + size) for first in range(0, rows, size))


ALIGNMENT = 64  # bytes in a cache line


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """An empty array that starts on a cache line."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    raw = np.empty(size + ALIGNMENT, np.uint8)
    skip = -raw.ctypes.data % ALIGNMENT
    return raw[skip : skip + size].view(dtype).reshape(shape)
