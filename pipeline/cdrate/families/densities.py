"""The built-in continuous families, one datum at a time, for compiled code."""

from typing import NamedTuple

from cdrate.foundation.arrays import Floats
from cdrate.foundation.compiling import helper

PRECISION, POLYNOMIAL, LOCATION = range(3)


class Density(NamedTuple):
    form: int
    low: float
    high: float
    matrix: Floats  # the known precision of a location family; empty otherwise


@helper
def log_density(form: int, matrix: Floats, theta: Floats, x: Floats, gradient: Floats) -> float:
    """Return log p(x) up to a constant, and fill in its gradient in x."""
    sites = len(x)
    if form == POLYNOMIAL:
        value = 0.0
        slope = 0.0
        for j in range(len(theta) - 1, -1, -1):
            value = (value + theta[j]) * x[0]
            slope = slope * x[0] + (j + 1) * theta[j]
        gradient[0] = slope
        return value
    for j in range(sites):
        gradient[j] = 0.0
    at = 0
    for j in range(sites):
        if form == LOCATION:
            for k in range(sites):
                gradient[j] += matrix[j, k] * (theta[k] - x[k])
        else:
            for k in range(j, sites):
                gradient[j] -= theta[at] * x[k]
                if k > j:
                    gradient[k] -= theta[at] * x[j]
                at += 1
    value = 0.0
    for j in range(sites):
        centre = theta[j] if form == LOCATION else 0.0
        value += gradient[j] * (x[j] - centre) / 2
    return value


@helper
def add_statistics(form: int, matrix: Floats, x: Floats, weight: float, total: Floats) -> None:
    """Add weight * phi(x) to the total."""
    if form == POLYNOMIAL:
        power = weight
        for j in range(len(total)):
            power *= x[0]
            total[j] += power
        return
    at = 0
    for j in range(len(x)):
        if form == LOCATION:
            for k in range(len(x)):
                total[j] += weight * matrix[j, k] * x[k]
        else:
            for k in range(j, len(x)):
                total[at] -= weight * x[j] * x[k] * (0.5 if k == j else 1.0)
                at += 1
