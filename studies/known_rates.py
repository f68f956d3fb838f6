"""Three problems whose rates are in the textbooks."""

import numpy as np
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
