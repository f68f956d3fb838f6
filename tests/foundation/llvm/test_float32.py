"""The generators in lanes, and the approximated exp."""

import numba
import numpy as np
from scipy import stats

from builders import within_errors
from cdrate.foundation.llvm.float32 import LANES, fast_exp, lane_generators, next_uniform
from cdrate.foundation.streams import stream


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
