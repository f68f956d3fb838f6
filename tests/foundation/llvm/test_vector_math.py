"""Elementary functions and random numbers on vectors."""

import numba
import numpy as np
from scipy import stats

from builders import within_errors
from cdrate.foundation.llvm.vector_math import exp_of_negative, random_words, rough_log, uniforms
from cdrate.foundation.llvm.vectors import WIDTH, load, store
from cdrate.foundation.streams import stream


def test_exp_and_log_in_lanes_are_within_their_stated_errors():
    @numba.njit
    def both(x):
        exps, logs = np.empty_like(x), np.empty_like(x)
        for row in range(len(x)):
            store(exps, row, exp_of_negative(-load(x, row)))
            store(logs, row, rough_log(load(x, row)))
        return exps, logs

    x = np.geomspace(1e-16, 700, 8000).reshape(-1, WIDTH)
    exps, logs = both(x)
    np.testing.assert_allclose(exps, np.exp(-x), rtol=1e-15)
    np.testing.assert_allclose(logs, np.log(x), atol=1e-13, rtol=0)


def test_uniforms_are_independent_across_lanes_and_positions():
    @numba.njit
    def draw(keys, count):
        drawn = np.empty((count, WIDTH))
        for position in range(count):
            store(drawn, position, uniforms(random_words(load(keys, 0), position)))
        return drawn

    drawn = draw(stream().bit_generator.random_raw((1, WIDTH)), 20_000)
    assert stats.kstest(drawn.ravel(), "uniform").pvalue > 1e-3
    centred = drawn - 0.5
    within_errors(centred[1:] * centred[:-1], 0)
    within_errors(centred[:, 1:] * centred[:, :-1], 0)
