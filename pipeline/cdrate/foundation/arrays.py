"""Names for the kinds of array that cross module boundaries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[Any]
# One row a datum, one column a site. Discrete sites hold the index of their value, as uint8.
States: TypeAlias = NDArray[Any]
Rng: TypeAlias = np.random.Generator
