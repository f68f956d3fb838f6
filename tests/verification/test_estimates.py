"""Slow checks of `estimate`'s standard errors. Each prints its number beside the range that passes."""

import numpy as np
import pytest
from scipy.special import expit

import cdrate
from cdrate.estimation import machine_moments
from cdrate.families import Sampler
from cdrate.families.reading import parse_model
from cdrate.foundation.streams import stream
from numeric_verdict import verdict

ERGM = {"family": "ergm"}
# The model, its theta, how many observations a dataset has, and how many datasets there are.
FEW_OBSERVATIONS = {
    "one network of 6 nodes": (ERGM | {"nodes": 6}, [-0.3, 0.1], 1, 150),
    "one network of 16 nodes": (ERGM | {"nodes": 16}, [-1.4, 0.2], 1, 100),
    "one network of 30 nodes, three terms": (
        ERGM | {"nodes": 30, "terms": ["edges", "two-stars", "triangles"]},
        [-1.0, -0.08, 0.3],
        1,
        100,
    ),
    "five networks of 10 nodes": (ERGM | {"nodes": 10}, [-1.0, 0.2], 5, 100),
    "one Ising lattice of 16x16": (
        {"family": "ising", "rows": 16, "cols": 16},
        [0.05, 0.3],
        1,
        100,
    ),
    "one Potts lattice of 12x12": ({"family": "potts", "rows": 12, "cols": 12}, [0.2, 0.5], 1, 100),
}


def coverage(table, theta, n, datasets, **options):
    """Of each parameter, among the datasets that have an estimate, and how many those are."""
    model = parse_model(table, None)
    drawn = Sampler.choose(model, np.array(theta)).draw(n * datasets, stream("truth")).expanded()
    covered = []
    for seed, states in enumerate(np.split(stream("order").permutation(drawn), datasets)):
        try:
            fitted = cdrate.estimate(
                states, table, layout="rows", seed=seed, progress=False, **options
            )
        except cdrate.InputError:
            continue
        covered.append((fitted["low"] <= theta) & (theta <= fitted["high"]))
    return np.mean(covered, axis=0), len(covered)


@pytest.mark.parametrize("name", FEW_OBSERVATIONS)
def test_intervals_from_the_model_cover_the_truth(name):
    table, theta, n, datasets = FEW_OBSERVATIONS[name]
    shares, fitted = coverage(table, theta, n, datasets)
    what = f"least coverage of a 95% interval, {name}, {fitted} of {datasets} with an estimate"
    assert fitted > datasets / 2
    verdict(f"{what} {shares.round(3).tolist()}", shares.min(), 0.90, 1)


def test_the_parametric_bootstrap_covers_the_truth():
    options = {"errors": "bootstrap", "resamples": 30, "kernel": "gibbs-random"}
    shares, fitted = coverage(ERGM | {"nodes": 10}, [-1.0, 0.2], 1, 100, **options)
    what = f"least coverage by the parametric bootstrap, one network of 10 nodes, {fitted} of 100"
    verdict(f"{what} {shares.round(3).tolist()}", shares.min(), 0.90, 1)


def latent_classes(columns, rows, rng):
    """No pairwise model is right for these."""
    chances = expit(2 * stream("classes").standard_normal((6, columns)) - 1).clip(0.03, 0.97)
    return rng.random((rows, columns)) < chances[rng.integers(6, size=rows)]


def fit_classes(seed):
    return cdrate.estimate(latent_classes(24, 3000, stream(seed)), steps=100, progress=False)


def test_errors_past_enumeration_match_the_spread_under_a_wrong_model():
    fits = [fit_classes(seed) for seed in range(30)]
    spread = np.std([fit["estimate"] for fit in fits], axis=0, ddof=1)
    stated = np.mean([fit["se"] for fit in fits], axis=0)
    what = "median stated error over the spread of 30 datasets, 24 columns, wrong model"
    verdict(what, np.median(stated / spread), 0.93, 1.07)


def test_the_pseudo_likelihoods_errors_are_near_the_sweeps_own(monkeypatch):
    own = fit_classes(0)
    monkeypatch.setattr(machine_moments, "MOST_SCORED_UNITS", 0)
    gaps = np.abs(fit_classes(0)["se"] / own["se"] - 1)
    verdict("95th percentile of the gap between the two, 24 columns", gaps.quantile(0.95), 0, 0.15)
