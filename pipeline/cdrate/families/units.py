"""Standard units for statistics, so that no solver's steps or tolerances depend on a user's choice."""

import numpy as np

from cdrate.foundation.arrays import Floats

# Counts and the like are left alone, and so keep the last bits that stores hold of their estimates.
LEAST_ORDINARY_SPREAD = 0.5
LARGEST_ORDINARY_VALUE = 256


def standard_units(phi: Floats) -> Floats | None:
    """For each column, the power of two nearest its range. None where all are of ordinary size.

    Dividing by a power of two rounds nothing.
    """
    lowest = phi.min(axis=0)
    highest = phi.max(axis=0)
    spreads = np.where(highest > lowest, highest - lowest, 1.0)
    largest = max(highest.max(), -lowest.min())
    if spreads.min() >= LEAST_ORDINARY_SPREAD and largest <= LARGEST_ORDINARY_VALUE:
        return None
    return 2.0 ** np.round(np.log2(spreads))
