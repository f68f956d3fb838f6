"""The compiled generators and the approximated exp."""

import numba
import numpy as np
import pytest
from scipy import stats

from cdrate.cd.run.draws import binomial
from cdrate.foundation.streams import stream


@numba.njit
def binomials(rng, n, p, count):
    return np.array([binomial(rng, n, p) for _ in range(count)])


@pytest.mark.parametrize(
    ("n", "p"),
    [(1, 0.3), (19, 0.5), (21, 0.5), (60, 0.8), (1000, 0.011), (10**4, 0.3), (10**12, 0.4),
     (10**12, 3e-13), (10**12, 2.5e-11), (10**12, 1 - 2**-38)],
)  # fmt: skip
def test_binomial_draws_follow_the_exact_law(n, p):
    draws = binomials(stream(n, p), float(n), p, 400_000)
    draws, law = (n - draws, stats.binom(n, 1 - p)) if p > 0.5 else (draws, stats.binom(n, p))
    edges = np.unique(np.floor(law.mean() + law.std() * np.linspace(-3.5, 3.5, 57)))
    edges = edges[(law.cdf(edges) > 1e-4) & (law.sf(edges) > 1e-4)]
    observed = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    assert (
        stats.chisquare(observed, np.diff(np.r_[0, law.cdf(edges), 1]) * len(draws)).pvalue > 1e-4
    )


def test_binomial_draws_at_the_edges():
    cases = [(0.0, 0.5), (7.0, 0.0), (7.0, 1.0), (7.0, np.nan)]
    assert [binomials(stream(), n, p, 1)[0] for n, p in cases] == [0, 0, 7, 0]
