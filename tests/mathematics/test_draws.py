"""The compiled generators and the approximated exp."""

import numba
import numpy as np
import pytest
from scipy import stats

from builders import within_errors
from cdrate.cd.run.draws import binomial
from cdrate.foundation.llvm.float32 import LANES, fast_exp, lane_generators, next_uniform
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


def test_the_approximated_exp_is_within_its_stated_error():
    approximate = numba.njit(lambda xs: np.array([fast_exp(x) for x in xs]))
    x = np.linspace(-20, 20, 400_001, dtype=np.float32)
    assert np.abs(approximate(x) / np.exp(x.astype(float)) - 1).max() < 2e-6
    np.testing.assert_allclose(
        approximate(np.float32([-np.inf, -1e9, 1e9])), np.exp([-60, -60, 60]), rtol=1e-5
    )


def test_lanes_are_uniform_and_independent():
    draw = numba.njit(
        lambda words, count: np.array([next_uniform(words, at % LANES) for at in range(count)])
    )
    uniforms = draw(lane_generators(stream()), 2000 * LANES).astype(float)
    assert stats.kstest(uniforms, "uniform").pvalue > 1e-3
    for lag in (1, LANES):
        within_errors((uniforms[lag:] - 0.5) * (uniforms[:-lag] - 0.5), 0)
