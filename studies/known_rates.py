"""Problems whose rates are in the textbooks."""

import numpy as np
import pandas as pd
from scipy import ndimage, stats


def density(rng, n, h):
    """The integrated squared error of a Gaussian kernel estimate of N(0, 1), from finely binned data."""
    edges, step = np.linspace(-7, 7, 2801, retstep=True)
    masses = np.diff(stats.norm.cdf(edges))
    estimate = ndimage.gaussian_filter1d(rng.multinomial(n, masses) / n, h / step, truncate=6)
    return np.sum((estimate - masses) ** 2) / step


def least_squares(rng, n, p):
    """The length of the error in p coefficients, all of them zero, under a Gaussian design."""
    return np.linalg.norm(np.linalg.lstsq(rng.normal(size=(n, p)), rng.normal(size=n))[0])


def euler(rng, h):
    """The signed error of Euler's scheme at time 1, for dX = X dt + X dW / 2 from X = 1."""
    noise = rng.normal(size=round(1 / h)) * h**0.5
    return np.prod(1 + h + noise / 2) - np.exp(7 / 8 + noise.sum() / 2)


def polyak_ruppert(rng):
    """The error of averaged SGD for the mean of N(0, 1), from a start at 3 with steps t^(-2/3) / 2."""
    logged = np.unique(np.geomspace(1, 100_000, 26).round().astype(int))
    etas = 0.5 * np.arange(1, logged[-1] + 1) ** (-2 / 3)
    # x_t = (1 - eta_t) x_(t-1) + eta_t z_t, solved through the products of 1 - eta.
    kept = np.cumprod(1 - etas)
    iterates = kept * (3 + np.cumsum(etas * rng.normal(size=len(etas)) / kept))
    return pd.Series(np.cumsum(iterates)[logged - 1] / logged, pd.Index(logged, name="t"))


def runge_kutta(rng, h):
    """The error of the classical Runge-Kutta scheme at time 1, for y' = y cos t from y = 1."""
    y = 1.0
    for t in h * np.arange(round(1 / h)):
        first = y * np.cos(t)
        second = (y + h / 2 * first) * np.cos(t + h / 2)
        third = (y + h / 2 * second) * np.cos(t + h / 2)
        fourth = (y + h * third) * np.cos(t + h)
        y += h / 6 * (first + 2 * second + 2 * third + fourth)
    return abs(y - np.exp(np.sin(1)))
