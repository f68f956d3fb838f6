"""Exact binomial draws in vector lanes, by inversion: one uniform a draw, and none rejected.

Small means are searched from zero. For the rest, the Cornish-Fisher expansion gives the quantile to
within a known slack. That settles it unless a whole number lies within the slack, and those few
lanes sum the law itself.
"""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfinv

from cdrate.foundation.compiling import helper, subroutine
from cdrate.foundation.llvm.vector_math import exp_of_negative, log_of_complement, rough_log
from cdrate.foundation.llvm.vectors import (
    WIDTH,
    Vector,
    any_of,
    everywhere,
    lane_of,
    polynomial,
    where,
    with_lane,
)

LEAST_EXPANDED_MEAN = 10.0
WIDEST_SCORE = 1.2  # times the law's standard deviation: past it the expansion is not trusted
DEEPEST_TAIL = 6.25  # of -log(4 u (1 - u)) in the polynomial below, which serves 99.9% of uniforms
SCORE_ERROR = 1e-9  # of that polynomial
NEGLIGIBLE_MASS = 1e-30
SCORE_REFINEMENTS = 3


def _score_series() -> tuple[float, ...]:
    """Return the normal quantile of u over 2 u - 1, in powers of -log(4 u (1 - u))."""

    def ratio(depth: Vector) -> Vector:
        centred = np.sqrt(-np.expm1(-depth))
        return math.sqrt(2) * erfinv(centred) / centred

    fitted = Chebyshev.interpolate(ratio, 13, [0, DEEPEST_TAIL])
    return tuple(map(float, fitted.convert(kind=Polynomial).coef.real))


SCORE_SERIES = _score_series()


@helper
def binomials(n: Vector, p: Vector, u: Vector) -> Vector:
    """Return the u-quantile of the count of the rarer outcome, as successes. None where p is NaN."""
    flipped = p > 0.5
    rare = where(flipped, 1.0 - p, p)
    mean = n * rare
    k = everywhere(0.0)
    # The chance of none is at least 1 - mean.
    searched = (mean < LEAST_EXPANDED_MEAN) & (u > 1.0 - mean)
    if any_of(searched):
        k = _search(n, rare, u, searched)
    expanded = mean >= LEAST_EXPANDED_MEAN
    if any_of(expanded):
        depth = -rough_log(4.0 * u * (1.0 - u))
        score = (2.0 * u - 1.0) * polynomial(depth, SCORE_SERIES)
        quantile, is_sure = expansion(n, rare, score, SCORE_ERROR)
        k = where(expanded, quantile, k)
        in_doubt = expanded & ~(is_sure & (depth < DEEPEST_TAIL))
        if any_of(in_doubt):
            for lane in range(WIDTH):
                if lane_of(in_doubt, lane):
                    one = careful_quantile(lane_of(n, lane), lane_of(rare, lane), lane_of(u, lane))
                    k = with_lane(k, lane, one)
    return where(flipped, n - k, k)


@helper
def _search(n: Vector, p: Vector, u: Vector, going: Vector) -> Vector:
    mass = exp_of_negative(n * log_of_complement(p))
    odds = p / (1.0 - p)
    k = everywhere(0.0)
    passed = 0.0
    while any_of(going):
        u -= mass
        mass *= odds * (n - passed) * (1.0 / (passed + 1.0))
        passed += 1.0
        going &= (u > 0.0) & (mass > NEGLIGIBLE_MASS)
        k = where(going, passed, k)
    return k


@helper
def expansion(n: Vector, p: Vector, score: Vector, score_error: float) -> tuple[Vector, Vector]:
    """Return the quantile at a normal score, and whether it is sure. For p <= 1/2, on floats or vectors.

    The slack bounds the terms left out: the tests hold it against the exact law's every step.
    """
    mean = n * p
    pq = p - p * p
    skew = 1.0 - 2.0 * p
    deviation = math.sqrt(n * pq)
    small = 1.0 / deviation
    square = score * score
    first = (2.0 + 2.0 * p + skew * square) * (1 / 6)
    second = score * (14.0 * pq - 2.0 - (1.0 + 2.0 * pq) * square) * (1 / 72)
    third = skew * (2.0 + pq) * ((3.0 * square + 7.0) * square - 16.0) * (1 / 1620)
    whole = np.floor(mean)  # kept apart, so that a large mean takes no digits from the rest
    rest = (mean - whole) + deviation * score + first + (second + third * small) * small
    left_out = 0.04 + (0.007 + 0.0007 * square) * (square * square)
    slack = left_out * (small * small * small) + score_error * deviation
    steps = np.floor(rest - slack)
    is_sure = (rest + slack < steps + 1.0) & (abs(score) < WIDEST_SCORE * deviation)
    return whole + steps, is_sure


@subroutine
def careful_quantile(n: float, p: float, u: float) -> float:
    """Return a binomial's u-quantile from the normal score in full precision, or failing that from the law."""
    tail = min(u, 1 - u)
    depth = -2 * math.log(2 * tail)
    score = -math.sqrt(max(depth - math.log(1 + depth), 0.0))
    for _ in range(SCORE_REFINEMENTS):  # Halley's method on the log of the tail
        below = 0.5 * math.erfc(-score * math.sqrt(0.5))
        slope = math.exp(-0.5 * score * score) / (math.sqrt(2 * math.pi) * below)
        step = math.log(below / tail) / slope
        score -= step / (1 + 0.5 * step * (score + slope))
    quantile, is_sure = expansion(n, p, score if u < 0.5 else -score, 0.0)
    if is_sure:
        return quantile

    # Masses are relative to the mode's. They are summed inward from u's own tail.
    odds = p / (1 - p)
    total = 1.0
    lowest = highest = np.floor((n + 1) * p)
    lowest_mass = highest_mass = 1.0
    while lowest > 0 and lowest_mass > NEGLIGIBLE_MASS:
        lowest_mass *= lowest / (odds * (n - lowest + 1))
        lowest -= 1
        total += lowest_mass
    while highest < n and highest_mass > NEGLIGIBLE_MASS:
        highest_mass *= odds * (n - highest) / (highest + 1)
        highest += 1
        total += highest_mass
    left = tail * total
    if u < 0.5:
        while left > lowest_mass:
            left -= lowest_mass
            lowest_mass *= odds * (n - lowest) / (lowest + 1)
            lowest += 1
        return lowest
    while left >= highest_mass:
        left -= highest_mass
        highest_mass *= highest / (odds * (n - highest + 1))
        highest -= 1
    return highest
