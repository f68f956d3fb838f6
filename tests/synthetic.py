"""Made-up studies with a known curve."""

import numpy as np
import xarray as xr

SIZES = 10.0 ** np.arange(2, 9)


def errors(curve, seeds, noise=0.6, sizes=SIZES, seed=0):
    """Log-normal scatter around the curve, which is therefore the median."""
    scatter = np.exp(noise * np.random.default_rng(seed).normal(size=(len(sizes), seeds)))
    return xr.DataArray(curve[:, None] * scatter, coords={"n": sizes, "seed": np.arange(seeds)})
