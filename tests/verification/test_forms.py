"""The 95% intervals of each form of rate cover the truth."""

import numpy as np
import pytest
import xarray as xr
from scipy import special

import cdrate
from numeric_verdict import verdict

STUDIES = 600
N = np.array([100, 400, 1600, 6400, 25600])
P = np.array([2, 8, 32])
H = 2.0 ** -np.arange(7, 2, -1)
WIDTHS = 2.0 ** np.arange(-5, 0.1, 0.5)


def studies(rng, seeds, law=lambda rng, shape: np.sqrt(rng.chisquare(3, shape) / 3), **axes):
    coords = {"study": range(STUDIES), **axes, "seed": range(seeds)}
    return xr.DataArray(law(rng, tuple(map(len, coords.values()))), coords, name="error")


def normal(rng, shape):
    return rng.normal(size=shape)


def uniform(rng, shape):
    return rng.random(shape)


def towards_zero(rng, seeds):
    data = studies(rng, seeds, h=H)
    return cdrate.fit_rate(data * data.h, along="h", bound=1), {"slope": 1}


def bias(rng, seeds):
    """Its noise has the order 1/2, and hides it at the smallest steps."""
    data = studies(rng, seeds, normal, h=H)
    errors = -data.h + data * np.sqrt(data.h * seeds) / 30
    return cdrate.fit_rate(errors, along="h", statistic="bias"), {"slope": 1}


def sd(rng, seeds):
    data = studies(rng, seeds, normal, n=N)
    return cdrate.fit_rate(1 + data / data.n**0.5, statistic="sd"), {"slope": -0.5, "constant": 1}


def joint(rng, seeds):
    data = studies(rng, seeds, n=N, p=P)
    table = cdrate.fit_rate(data * (data.p / data.n) ** 0.5, along=["n", "p"], statistic="rms")
    return table, {"slope": table["along"].map({"n": -0.5, "p": 0.5}), "constant": 1}


def best_over(rng, seeds):
    """Variance and squared bias, as in density estimation. A seed shares half its noise between widths."""
    own, shared = studies(rng, seeds, n=N, h=WIDTHS), studies(rng, seeds, n=N)
    errors = (own**2 + shared**2) / 2 * (1 / (own.n * own.h) + own.h**4)
    table = cdrate.fit_rate(errors, statistic="mean", best_over="h")
    return table, {"slope": -0.8, "best_slope": -0.2}


def log_power(rng, seeds):
    data = studies(rng, seeds, n=N)
    errors = data * np.log(data.n) / data.n
    return cdrate.fit_rate(errors, statistic="rms", log_power=1), {"slope": -1, "constant": 1}


def exponential(rng, seeds):
    data = studies(rng, seeds, n=[5, 10, 20, 30, 40])
    return cdrate.fit_rate(data * np.exp(-0.2 * data.n), form="exponential"), {"slope": -0.2}


def rare_events(rng, seeds):
    """The last sizes have too few events to be used."""
    data = studies(rng, 10 * seeds, uniform, n=[1, 5, 10, 15, 20, 30, 40])
    errors = data < np.exp(-0.2 * data.n)
    return cdrate.fit_rate(errors, statistic="mean", form="exponential"), {"slope": -0.2}


def size_for_an_error(rng, seeds):
    data = studies(rng, seeds, n=N)
    return cdrate.sample_size(data / data.n**0.5, "error", 0.03, statistic="rms"), {
        "size": 0.03**-2
    }


def size_for_power(rng, seeds):
    """A one-sided z-test at 5%, of an effect of 0.05."""
    data = studies(rng, seeds, normal, n=100 * 2 ** np.arange(9))
    rejects = data + 0.05 * data.n**0.5 > special.ndtri(0.95)
    truth = ((special.ndtri(0.95) + special.ndtri(0.8)) / 0.05) ** 2
    return cdrate.sample_size(rejects, "error", 0.8), {"size": truth}


FORMS = (towards_zero, bias, sd, joint, best_over, log_power, exponential, rare_events)


@pytest.mark.parametrize("seeds", [10, 50, 500])
@pytest.mark.parametrize("form", [*FORMS, size_for_an_error, size_for_power])
def test_intervals_cover(form, seeds):
    table, truths = form(np.random.default_rng(seeds), seeds)
    for name, truth in truths.items():
        low, high = table[f"{name}_low"], table[f"{name}_high"]
        given = low.notna() | high.notna()
        assert given.mean() > 0.8
        covers = ~((low > truth) | (high < truth))[given]
        verdict(f"{form.__name__}, {seeds} seeds: coverage of {name}", covers.mean(), 0.92, 1)
