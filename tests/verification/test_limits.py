"""The slope's interval covers the slope in the limit, and a promised number of seeds is about right.

u is n over the smallest n. Each curve is a power of n times one of the factors below.
"""

import numpy as np
import pytest
import xarray as xr

from cdrate.api.analysis import fitted
from cdrate.rates.notes import seeds_to_settle
from numeric_verdict import verdict

STUDIES = 800
FACTORS = {
    "clean": lambda rng, u: 1,
    "mild": lambda rng, u: 1 + rng.uniform(-0.3, 0.6) * u ** -rng.uniform(0.5, 1),
    "start-up": lambda rng, u: 1 + rng.uniform(2, 30) * np.exp(-u / u[-1] ** rng.uniform(0, 0.35)),
    "strong": lambda rng, u: 1 + rng.uniform(2, 12) * u ** -rng.uniform(0.5, 1),
}


def errors(rng, n, seeds, curve, is_a_trajectory=False):
    dimension = rng.choice([1, 3, 10])
    noise = rng.normal(size=(len(n), seeds, dimension))
    if is_a_trajectory:  # the running mean of one sequence for each seed
        steps = noise * np.sqrt(np.diff(n, prepend=0))[:, None, None]
        noise = np.cumsum(steps, axis=0) / np.sqrt(n)[:, None, None]
    return xr.DataArray(
        curve[:, None] * np.linalg.norm(noise, axis=2), {"n": n, "seed": range(seeds)}
    )


def study(rng, factor):
    """A third are along trajectories, and a third have fewer seeds at larger n."""
    n = rng.choice([10, 100]) * 10 ** np.linspace(0, rng.uniform(2, 5), rng.integers(3, 16))
    seeds = rng.choice([5, 10, 30, 100, 1000, 5000], p=[0.2, 0.2, 0.2, 0.2, 0.15, 0.05])
    slope = rng.choice([-1 / 3, -1 / 2, -1])
    data = errors(rng, n, seeds, n**slope * factor(rng, n / n[0]), rng.random() < 1 / 3)
    if rng.random() < 1 / 3:
        counts = np.geomspace(seeds, max(5, seeds / rng.choice([10, 100])), len(n)).round()
        data = data.where(data["seed"] < xr.DataArray(counts, {"n": n}))
    (fit,) = fitted(data, statistic=str(rng.choice(["median", "mean", "rms"])))
    return fit, slope


@pytest.mark.parametrize("kind", FACTORS)
def test_the_interval_covers_the_limits_slope(kind):
    rng = np.random.default_rng(list(kind.encode()))
    covered, widths = [], []
    for _ in range(STUDIES):
        fit, slope = study(rng, FACTORS[kind])
        covered.append(fit.slope.side(slope) == 0)
        widths.append([each.high - each.low for each in (fit.slope, fit.curve.overall_slope)])
    verdict(f"{kind}: coverage", np.mean(covered), 0.85 if kind == "strong" else 0.92, 1)
    if kind == "clean":
        ratios = np.divide(*np.transpose(widths))
        verdict("the median width over the plain line's", np.median(ratios), 1, 2.5)
        verdict("the mean of that ratio", np.mean(ratios), 1, 2.5)


@pytest.mark.parametrize("is_a_trajectory", [False, True])
def test_one_noisy_curve_is_covered(is_a_trajectory):
    rng, covered = np.random.default_rng(1), []
    for _ in range(STUDIES // 2):
        n = 10 ** np.linspace(1, rng.uniform(3, 6), rng.integers(4, 40))
        (fit,) = fitted(errors(rng, n, 1, n**-0.5, is_a_trajectory))
        covered.append(fit.curve.judged_slope.side(-0.5) == 0)
    verdict(
        f"one run, along a trajectory or not ({is_a_trajectory}): coverage",
        np.mean(covered),
        0.9,
        1,
    )


def test_a_promised_number_of_seeds_is_about_right():
    rng, settled = np.random.default_rng(2), []
    while len(settled) < 150:
        n = 100 * 10 ** np.linspace(0, rng.uniform(1.2, 3), rng.integers(3, 7))
        curve, state = n ** rng.choice([-1 / 3, -1 / 2, -1 / 6]), rng.integers(2**32)

        def fit_with(seeds, n=n, curve=curve, state=state):
            # The first draw of each generator is the dimension, which stays the same.
            data = errors(np.random.default_rng(state), n, int(seeds), curve)
            return fitted(data, bound="-1/3")[0]

        first = fit_with(rng.choice([20, 50]))
        if first.verdict == "inconclusive" and (seeds := seeds_to_settle(first)):
            settled.append(
                [fit_with(each).verdict != "inconclusive" for each in (seeds, seeds / 3)]
            )
    promised, fewer = np.mean(settled, axis=0)
    verdict("settled by the promised seeds", promised, 0.75, 1)
    verdict("settled by a third of them", fewer, 0, 0.6)
