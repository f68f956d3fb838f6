"""Elementary functions and random numbers on vectors, in double precision."""

import math

import numpy as np

from cdrate.foundation.compiling import helper
from cdrate.foundation.llvm.vectors import Vector, polynomial, same_bits, where

LOG_TWO = math.log(2)
# log 2 in two parts. The first has so few bits that whole multiples of it are exact.
LOG_TWO_HEAD = round(LOG_TWO * 2**32) / 2**32
LOG_TWO_REST = -4.2009150726810846e-11
LOWEST_EXPONENT = -708.0
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(14))
# log((1 + s) / (1 - s)) / s, in powers of s^2.
LOG_SERIES = tuple(2 / (2 * power + 1) for power in range(16))
SHORT_LOG_SERIES = LOG_SERIES[:8]

FRACTION_BITS = 52
EXPONENT_BIAS = 1023
WHOLE_NUMBERS = 2.0**FRACTION_BITS  # from here on, a float's last bits count ones
BITS_OF_WHOLE_NUMBERS = np.float64(WHOLE_NUMBERS).view(np.uint64)
BITS_OF_ONE = np.float64(1).view(np.uint64)

# SplitMix64 (Steele, Lea & Flood, 2014).
STRIDE = np.uint64(0x9E3779B97F4A7C15)
FIRST_MIXER = np.uint64(0xBF58476D1CE4E5B9)
SECOND_MIXER = np.uint64(0x94D049BB133111EB)


@helper
def exp_of_negative(x: Vector) -> Vector:
    """exp(x) for x <= 0, within a relative 1e-15. Zero where it would underflow."""
    twos = np.floor(x * (1 / LOG_TWO) + 0.5)
    rest = (x - twos * LOG_TWO_HEAD) - twos * LOG_TWO_REST
    scale = same_bits(same_bits(twos + (WHOLE_NUMBERS + EXPONENT_BIAS)) << FRACTION_BITS)
    return where(x > LOWEST_EXPONENT, polynomial(rest, EXP_SERIES) * scale, 0.0)


@helper
def log_of_complement(p: Vector) -> Vector:
    """log(1 - p) for 0 <= p <= 1/2, within a relative 1e-15."""
    s = p / (p - 2.0)
    return s * polynomial(s * s, LOG_SERIES)


@helper
def rough_log(x: Vector) -> Vector:
    """log x for positive x of ordinary size, within 1e-13."""
    exponent = same_bits(x * math.sqrt(2)) >> FRACTION_BITS
    power_of_two = same_bits(exponent << FRACTION_BITS)
    twos = same_bits(exponent | BITS_OF_WHOLE_NUMBERS) - (WHOLE_NUMBERS + EXPONENT_BIAS)
    s = (x - power_of_two) / (x + power_of_two)
    return twos * LOG_TWO + s * polynomial(s * s, SHORT_LOG_SERIES)


@helper
def random_words(seeds: Vector, position: int) -> Vector:
    """The word at that position of each seed's stream. None need be drawn to reach another."""
    words = seeds + np.uint64(position) * STRIDE
    words = (words ^ (words >> 30)) * FIRST_MIXER
    words = (words ^ (words >> 27)) * SECOND_MIXER
    return words ^ (words >> 31)


@helper
def uniforms(words: Vector) -> Vector:
    """The midpoint of one of 2^52 equal parts of (0, 1)."""
    from_one_to_two = same_bits((words >> (64 - FRACTION_BITS)) | BITS_OF_ONE)
    return from_one_to_two - (1 - 0.5 / WHOLE_NUMBERS)
