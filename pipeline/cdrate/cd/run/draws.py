"""Exact binomial draws for compiled code, accurate for n up to 10^12 and for tiny p.

Numba's own sampler works with 1 - p, which loses p's digits just where large n needs them.
"""

import math

from cdrate.foundation.arrays import Rng
from cdrate.foundation.compiling import compiled, helper

HALF_LOG_TWO_PI = 0.9189385332046728
LEAST_MEAN_FOR_REJECTION = 10


@helper
def _stirling_error(k: float) -> float:
    """Return log k! less its Stirling approximation at k + 1."""
    x = k + 1.0
    if k < 15:
        return math.lgamma(x) - ((k + 0.5) * math.log(x) - x + HALF_LOG_TWO_PI)
    inverse = 1.0 / (x * x)
    return (1 / 12 - (1 / 360 - (1 / 1260 - inverse / 1680) * inverse) * inverse) / x


@helper
def _log_ratio(n: float, p: float, k: float, mode: float) -> float:
    """Return log(P(k) / P(mode)), arranged so that no two terms of size n cancel."""
    gap = k - mode
    return (
        gap * math.log(p * (n - k + 1) / ((1 - p) * (k + 1)))
        - (mode + 0.5) * math.log1p(gap / (mode + 1))
        - (n - mode + 0.5) * math.log1p(-gap / (n - mode + 1))
        + (
            _stirling_error(mode)
            + _stirling_error(n - mode)
            - _stirling_error(k)
            - _stirling_error(n - k)
        )
    )


@helper
def _by_inversion(rng: Rng, n: float, p: float) -> float:
    """Draw a binomial by searching its distribution function from zero."""
    odds = p / (1 - p)
    none = math.exp(n * math.log1p(-p))
    k = 0.0
    mass = none
    left = rng.random()
    while left >= mass:
        left -= mass
        k += 1
        mass *= odds * (n - k + 1) / k
        if mass <= 0:  # rounding left some of the uniform over
            k = 0.0
            mass = none
            left = rng.random()
    return k


@helper
def _by_rejection(rng: Rng, n: float, p: float) -> float:
    """Draw a binomial by transformed rejection with decomposition (Hormann, 1993): n p >= 10, p <= 1/2."""
    variance = n * p * (1 - p)
    spread = math.sqrt(variance)
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    centre = n * p + 0.5
    box = 0.92 - 4.2 / b
    while True:
        v = rng.random()
        if v <= 0.86 * box:
            u = v / box - 0.43
            k = float(math.floor((2 * a / (0.5 - abs(u)) + b) * u + centre))
            break
        if v >= box:
            u = rng.random() - 0.5
        else:
            u = v / box - 0.93
            u = math.copysign(0.5, u) - u
            v = rng.random() * box
        margin = 0.5 - abs(u)
        point = (2 * a / margin + b) * u + centre
        if not 0 <= point < n + 1:
            continue
        k = float(math.floor(point))
        mode = float(math.floor((n + 1) * p))
        height = math.log(v * (2.83 + 5.1 / b) * spread / (a / (margin * margin) + b))
        gap = abs(k - mode)
        if gap < variance / 2 - 1:  # the normal curve, give or take `slack`, decides most points
            slack = (gap / variance) * (((gap / 3 + 0.625) * gap + 1 / 6) / variance + 0.5)
            normal = -gap * gap / (2 * variance)
            if height < normal - slack:
                break
            if height > normal + slack:
                continue
        if height <= _log_ratio(n, p, k, mode):
            break
    return k


@compiled
def binomial(rng: Rng, n: float, p: float) -> float:
    """Draw from Binomial(n, p). Counts are floats, which hold every integer up to 9e15."""
    rare = min(p, 1 - p)
    k = 0.0
    if n > 0 and rare > 0:
        is_small = n * rare < LEAST_MEAN_FOR_REJECTION
        k = _by_inversion(rng, n, rare) if is_small else _by_rejection(rng, n, rare)
    return n - k if p > 0.5 else k
