"""Compiled site updates: against the exact law where there is one, and against their plain twin past it."""

import numba
import numpy as np
import pytest
from scipy import stats

from builders import within_errors
from cdrate.families import Ergm, Fvbm, Ising, Potts
from cdrate.families.sample import tallied
from cdrate.families.samplers.annealing import anneal
from cdrate.families.samplers.perfect import PerfectSampling
from cdrate.families.updates.visits import BLOCK, draw_thresholds, fast_log
from cdrate.families.walking import PlainWalker
from cdrate.foundation.llvm.float32 import lane_generators
from cdrate.foundation.streams import stream
from cdrate.kernels import KERNELS

SCANS = ["gibbs-sweep", "gibbs-random", "metropolis"]
ALL_TERMS = ("triangles", "edges", "two-stars")
SMALL = {
    "graphs": (Ergm(nodes=5, terms=ALL_TERMS), [0.7, 0.4, -0.3]),
    "colours": (Potts(rows=2, cols=3, periodic=True), [-0.4, 0.6]),
    "a line of colours that repel": (Potts(rows=1, cols=3, q=7), [0.5, -0.8]),
    "spins": (Ising(rows=3, cols=3), [0.2, -0.35]),
    "a ring of three spins": (Ising(rows=1, cols=3, periodic=True), [-0.3, 0.5]),
    "units": (Fvbm(p=5), stream("units").normal(0, 0.8, 15)),
}
# Wider than a word, wherever words matter.
LARGE = {
    "graphs": (Ergm(nodes=66, terms=ALL_TERMS), [0.08, -0.5, -0.01]),
    "colours": (Potts(rows=17, cols=16, periodic=True, q=7), [0.3, 0.9]),
    "spins": (Ising(rows=17, cols=16, periodic=True), [0.3, 0.4]),
    "units": (Fvbm(p=70), stream("units").normal(0, 0.3, 70 * 71 // 2)),
}


def assert_follows(law, model, states):
    counts = tallied(model, states).counts
    expected = len(states) * law
    assert not counts[law < 1e-14].any()
    common = expected >= 5
    observed = np.append(counts[common], counts[~common].sum())
    expected = np.append(expected[common], max(expected[~common].sum(), 1e-9))
    assert stats.chi2(common.sum()).sf(((observed - expected) ** 2 / expected).sum()) > 1e-4


@pytest.mark.parametrize("name", SCANS)
@pytest.mark.parametrize("family", SMALL)
@pytest.mark.parametrize("scale", [1, 1000])
def test_three_transitions_have_the_exact_law(family, name, scale):
    model, theta = SMALL[family]
    # Off the ties, which single precision would break at the larger scale.
    theta = scale * (theta + stream().normal(0, 0.01, len(theta)))
    kernel, table = KERNELS[name](), model.tables.states
    start = 3 * len(table) // 7
    law = np.eye(1, len(table), start)[0]
    for factor in 3 * kernel.factors(table, theta):
        law = law @ factor
    walker = kernel.walker(model, stream(family, name))
    states = walker.arrange(np.tile(table.states[start], (60_001, 1)))
    change = walker.walk(theta, states, 3)
    np.testing.assert_allclose(change, (model.statistics(states) - table.phi[start]).sum(axis=0))
    assert_follows(law, model, states)


@pytest.mark.parametrize("name", ["gibbs-random", "metropolis"])
@pytest.mark.parametrize("family", LARGE)
def test_a_large_models_steps_have_the_twins_mean_and_covariance(family, name):
    model, theta = LARGE[family]
    theta, kernel, rng = np.array(theta), KERNELS[name](), stream(family, name)
    data = rng.integers(model.levels, size=(19, model.site_count), dtype=np.uint8)
    directions = np.eye(len(theta)) if len(theta) < 4 else rng.normal(size=(len(theta), 3))
    steps, m = 300, 6
    walker = kernel.walker(model, rng, keeps_packed=True)
    packed = walker.arrange(data)
    compiled = np.array([walker.walk(theta, packed.copy(), m) for _ in range(10 * steps)])
    twin = PlainWalker(model, kernel.transition, rng)
    plain = np.array([twin.walk(theta, data.copy(), m) for _ in range(steps)])

    def moments(changes):
        noise = (changes - compiled.mean(axis=0)) @ directions
        return np.hstack([noise, (noise[:, :, None] * noise[:, None]).reshape(len(noise), -1)])

    assert stats.ttest_ind(moments(compiled), moments(plain)).pvalue.min() > 1e-5


@pytest.mark.parametrize("name", SCANS)
@pytest.mark.parametrize("family", LARGE)
def test_packed_and_plain_states_take_the_same_walk(family, name):
    model, theta = LARGE[family]
    theta, kernel = np.array(theta), KERNELS[name]()
    data = stream().integers(model.levels, size=(21, model.site_count), dtype=np.uint8)
    kept = data.copy()
    m = 1 if kernel.scan.sweep else 700
    walker = kernel.walker(model, stream())
    states = walker.arrange(data)
    change = walker.walk(theta, states, m)
    np.testing.assert_allclose(
        change, model.total_features(theta, states) - model.total_features(theta, data)
    )
    assert (states != data).any(axis=0).mean() > 0.9
    packed = kernel.walker(model, stream(), keeps_packed=True)
    np.testing.assert_array_equal(packed.walk(theta, packed.arrange(data), m), change)
    np.testing.assert_array_equal(data, kept)


@pytest.mark.parametrize("count", [1, 63, 64, 65, 128, 129, 320])
def test_a_sweep_counts_its_data_and_no_spare_lane(count):
    model, theta = SMALL["units"]
    data = stream().integers(2, size=(count, model.site_count), dtype=np.uint8)
    walker = KERNELS["gibbs-sweep"]().walker(model, stream())
    states = walker.arrange(data)
    change = walker.walk(theta, states, 2)
    assert change.tolist() == list(
        model.total_features(theta, states) - model.total_features(theta, data)
    )


@pytest.mark.parametrize("nodes", [3, 64, 66])
def test_graph_statistics_are_those_of_the_adjacency_matrix(nodes):
    model = Ergm(nodes=nodes, terms=ALL_TERMS)
    states = (stream().random((20, model.site_count)) < np.linspace(0, 1, 20)[:, None]).astype("u1")
    for state, phi in zip(states, model.statistics(states), strict=True):
        matrix = np.zeros((nodes, nodes))
        matrix[np.triu_indices(nodes, 1)] = state
        matrix += matrix.T
        paths = matrix @ matrix
        assert list(phi) == [np.trace(paths @ matrix) / 6, state.sum(), np.triu(paths, 1).sum()]


@pytest.mark.parametrize("theta", [[0.5, -0.6, 0.1], [-0.7, 0.9, -0.25], [0.6, 0.3, -0.3]])
def test_compiled_perfect_sampling_is_exact_whatever_the_signs(theta):
    model, theta = SMALL["graphs"][0], np.array(theta)
    states = PerfectSampling.prepare(model, theta, stream()).draw(50_000, stream("data")).states
    assert_follows(model.tables.states.probabilities(theta), model, states)


@pytest.mark.parametrize("family", ["graphs", "colours"])
def test_compiled_annealing_weighs_its_particles_exactly(family):
    model, theta = SMALL[family]
    theta, rng = np.array(theta), stream(family)
    references = rng.dirichlet(np.full(model.levels[0], 4.0), size=(2, model.site_count))
    origins = np.arange(40_000) % 2
    particles = anneal(model, theta, references, origins, 3, rng)
    masses = np.exp(model.tables.states.energy(theta))
    weights = np.exp(particles.log_weights) / masses.sum()
    weighted = weights[:, None] * np.c_[np.ones(len(origins)), model.statistics(particles.states)]
    for origin in (0, 1):
        within_errors(
            weighted[origins == origin], [1, *(masses @ model.tables.states.phi / masses.sum())]
        )


def test_the_fast_logarithm_keeps_its_bound():
    x = np.exp(np.linspace(-23, 23, 200_001)).astype(np.float32)
    approximate = numba.njit(lambda xs: np.array([fast_log(each) for each in xs]))(x)
    exact = np.log(x.astype(float))
    assert (np.abs(approximate - exact) <= 2e-7 * np.maximum(np.abs(exact), 1)).all()


@pytest.mark.parametrize(
    ("metropolis", "law"), [(False, stats.logistic), (True, stats.weibull_max(1))]
)
def test_hurdles_follow_their_law_into_the_tails(metropolis, law):
    words, thresholds = lane_generators(stream()), np.empty((4000, BLOCK), dtype=np.float32)
    for block in thresholds:
        draw_thresholds(words, metropolis, block)
    chances = np.array([0, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 0.3, 0.5])
    chances = np.concatenate([chances, 1 - chances[-2::-1]])
    counts, _ = np.histogram(law.cdf(thresholds.ravel()), chances)
    assert stats.chisquare(counts, thresholds.size * np.diff(chances)).pvalue > 1e-4
