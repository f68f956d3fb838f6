"""The order of a deterministic scheme, from its local orders: the slopes between neighbouring sizes.

x grows towards the limit, and y is the log of the error.
"""

import math

import numpy as np

from cdrate.foundation.arrays import Floats

AGREEMENT = 0.03  # the relative difference within which local orders are one
# Of the first error or of 1, whichever is larger. Rounding leaves less, in double and in single precision.
ALWAYS_ROUND_OFF = 1e-12
MAY_BE_ROUND_OFF = 1e-5


def before_round_off(x: Floats, y: Floats) -> int:
    """Return how many sizes come before a floor of rounding errors; all of them if there is none.

    Such a floor follows a clear order, and is either tiny, or small and erratic.
    """
    orders = (np.diff(y) / np.diff(x))[: y.argmin()]
    if len(orders) < 2:
        return len(x)
    changes = np.abs(np.diff(orders) / orders[1:])
    last = int(np.nanargmin(changes)) + 2  # the end of the two orders that agree best
    if last == len(x) - 1 or changes[last - 2] > AGREEMENT:
        return len(x)
    size = math.exp(y.min() - max(y[0], 0))
    is_erratic = (np.diff(y[last:]) >= 0).any()
    is_small = size < ALWAYS_ROUND_OFF or (size < MAY_BE_ROUND_OFF and is_erratic)
    # The errors end far above where the order would have taken them.
    excess = y[-1] - y[last] - orders[last - 1] * (x[-1] - x[last])
    is_smooth = is_converging(orders[:last]) or size < ALWAYS_ROUND_OFF
    return last + 1 if is_small and is_smooth and excess > AGREEMENT else len(x)


def is_converging(orders: Floats) -> bool:
    """Return whether the last local orders are too regular for noise: they agree, or approach a limit in step."""
    if len(orders) < 3:
        return False
    last, changes = orders[-3:], np.diff(orders[-5:])
    if np.ptp(last) <= AGREEMENT / 3 * abs(last[-1]):
        return True
    ratios = changes[1:] / changes[:-1]
    is_near = abs(changes[-1]) <= AGREEMENT * abs(last[-1]) or len(ratios) > 2
    return bool(is_near and ((ratios > 0) & (ratios < 1)).all())


def range_of_the_limit(orders: Floats) -> tuple[float, float]:
    """Return the range of the last two local orders, and of twice what they have left to go at their pace.

    It is no confidence interval.
    """
    changes = np.diff(orders[-3:])
    ratio = changes[-1] / changes[0] if len(changes) > 1 and changes[0] else 0.5
    to_go = changes[-1] * (ratio / (1 - ratio) if 0 < ratio < 0.9 else 1)
    ends = (orders[-2], orders[-1] + 2 * to_go)
    return float(min(ends)), float(max(ends))
