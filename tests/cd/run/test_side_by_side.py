"""Seeds side by side in vector lanes: their draws, their averages, and that none disturbs another."""

import numba
import numpy as np
import pytest
from scipy import special, stats

from builders import PAPER_THETA, blocks_of, experiment_of, settings, study, summary_of, unlumped
from cdrate.cd.references import references_of
from cdrate.cd.run.lane_draws import binomials, expansion
from cdrate.cd.run.paths import LANE_PATHS
from cdrate.cd.run.simulation import run_seeds
from cdrate.cd.schedules import Power
from cdrate.cd.theory.limits import run_limit, run_limits
from cdrate.families import Ergm, Fvbm, Ising, Sampler
from cdrate.foundation.llvm.vectors import WIDTH, everywhere, load, store
from cdrate.foundation.streams import stream
from cdrate.inference.likelihood import maximum_likelihood, maximum_pseudo_likelihood

LAWS = [
    (1, 0.3), (5, 0.01), (19, 0.5), (21, 0.5), (60, 0.8), (110, 0.1), (1000, 0.011), (10**4, 0.3),
    (10**7, 0.999), (10**12, 0.4), (10**12, 3e-13), (10**12, 9e-12), (10**12, 2.5e-11),
    (10**12, 1 - 2**-38),
]  # fmt: skip


@numba.njit
def quantiles(n, p, u):
    drawn = np.empty_like(u)
    for row in range(len(u)):
        store(drawn, row, binomials(everywhere(n), everywhere(p), load(u, row)))
    return drawn.ravel()


@pytest.mark.parametrize(("n", "p"), LAWS)
def test_a_lanes_binomial_is_the_exact_quantile_of_its_uniform(n, p):
    rng = stream(n, p)
    tails = 10 ** rng.uniform(-9, -2, 24)
    u = np.concatenate([rng.random(4000), tails, 1 - tails])
    drawn = quantiles(float(n), p, u.reshape(-1, WIDTH))
    rare, law = (n - drawn, stats.binom(n, 1 - p)) if p > 0.5 else (drawn, stats.binom(n, p))
    # SciPy's own distribution function is good to about this, at the largest n.
    error = 1e-13 + 1e-9 * np.minimum(u, 1 - u)
    assert np.all(law.cdf(rare - 1) < u + error) and np.all(u - error <= law.cdf(rare))


def test_lane_binomials_at_the_edges():
    u = np.full((1, WIDTH), 0.7)
    cases = [(0.0, 0.5), (7.0, 0.0), (7.0, 1.0), (7.0, np.nan)]
    assert [quantiles(n, p, u)[0] for n, p in cases] == [0, 0, 7, 0]


@pytest.mark.parametrize("mean", [10, 13.7, 25, 60, 400, 1e4])
@pytest.mark.parametrize("p", [1e-7, 0.01, 0.1, 0.25, 0.4, 0.5])
def test_the_expansion_is_never_sure_of_a_wrong_quantile(mean, p):
    """It would err first just beside a step of the exact law."""
    n = np.ceil(mean / p)
    law = stats.binom(n, p)
    k = np.arange(law.ppf(1e-15), law.isf(1e-15))
    scores = np.where(k < mean, special.ndtri(law.cdf(k)), -special.ndtri(law.sf(k)))
    for nudge, right in ((-1e-10, k), (1e-10, k + 1)):
        found, is_sure = np.transpose([expansion(n, p, score + nudge, 0.0) for score in scores])
        assert np.array_equal(found[is_sure == 1], right[is_sure == 1])
    between = (scores[1:] + scores[:-1]) / 2
    central = between[np.abs(between) < 2]
    assert all(expansion(n, p, score, 0.0)[1] for score in central)


LATTICE = {"family": "ising", "rows": 2, "cols": 3, "theta": [0.1, 0.5]}
VARIANTS = {
    "few data, so that some estimates do not exist": {"grid__n": [25]},
    "persistent chains": {"cd__method": "persistent"},
    "mini-batches": {"cd__method": "minibatch", "cd__batch": 3000},
    "exact gradients": {"cd__method": "exact"},
    "freezes": {"cd__boundary": "freeze", "cd__radius": 14.0},
    "projections": {"cd__boundary": "project", "cd__radius": 1.0},
    "a sweep": {"cd__kernel": "gibbs-sweep"},
    "overflow": {"grid__n": [50], "schedules": {"wild": {"eta0": 1e308, "power": 0}}},
    "classes": {"model": LATTICE, "schedules": {"slow": {"eta0": 1.0, "offset": 10}}},
}


@pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)
def test_a_seed_has_the_same_bits_alone_in_a_full_batch_and_in_a_ragged_one(changes):
    def batch(seeds):
        experiment = experiment_of(study(**{"grid__n": [10**4], "grid__seeds": 16} | changes))
        row = experiment.layout.point(0)
        del row["seed"]
        assert experiment.row(row).path in LANE_PATHS
        return experiment.compute_seeds(row, seeds).values

    full = batch(range(16))
    for seeds in ([11], [13, 2, 7], list(range(3, 14))):
        for name, values in batch(seeds).items():
            np.testing.assert_array_equal(values, full[name][seeds], err_msg=name)


@pytest.mark.parametrize(
    "changes",
    [
        {"burn_in": 4097, "steps": 9000},
        {"burn_in": 50, "steps": 300, "weighted": False},
        {"steps": 300, "rule": "freeze", "radius": 0.9},
        {"steps": 50, "schedule": Power(eta0=1e308, power=0)},
    ],
)
def test_runs_side_by_side_have_the_summaries_that_they_have_alone(changes):
    model = Fvbm(p=2)
    run = settings(model, **{"schedule": Power(eta0=2, power=0.6)} | changes)
    datasets = [Sampler.choose(model, PAPER_THETA).draw(50, stream(seed)) for seed in range(3)]
    streams = [stream("chain", seed) for seed in range(3)]
    starts = np.zeros((3, 3))
    together = run_seeds(run, "seeds_jump", PAPER_THETA, datasets, starts, streams)
    for seed, found in enumerate(together):
        alone = blocks_of(run, datasets[seed], starts[seed], stream("chain", seed), "seeds_jump")
        for name, value in summary_of(run, PAPER_THETA, alone)._asdict().items():
            np.testing.assert_allclose(getattr(found, name), value, rtol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("model", "theta"),
    [(Fvbm(p=2), PAPER_THETA), (Ising(rows=2, cols=3), [0.2, 0.7]), (Ergm(nodes=4), [-1.0, 1.0])],
)
@pytest.mark.parametrize("n", [4, 15, 10**9])
def test_estimates_found_together_equal_those_of_the_unlumped_solvers(model, theta, n):
    theta, twin = np.array(theta), unlumped(model)
    datasets = [Sampler.choose(model, theta).draw(n, stream(seed)) for seed in range(10)]
    _, mles, mples = zip(*references_of(model, datasets, theta, with_mple=True), strict=True)
    limits = run_limits(settings(model, m=3), datasets, np.tile(theta, (10, 1)), mles, mples)
    for dataset, *found in zip(datasets, mles, mples, limits, strict=True):
        mle = maximum_likelihood(twin, dataset, theta)
        mple = maximum_pseudo_likelihood(twin, dataset, theta)
        limit = run_limit(settings(twin, m=3), dataset, theta, mle, mple)
        for ours, plain in zip(found, (mle, mple, limit), strict=True):
            assert ours.reason == plain.reason
            size = model.dimension
            np.testing.assert_allclose(ours.vector(size), plain.vector(size), atol=1e-8)
