"""Verdicts on synthetic studies whose limiting rate is known.

Each study has a true exponent and a bound, both with the sign that makes a fall negative. A floor, and an
error with no finite mean, have the exponent 0. These verdicts count as wrong:

- `faster-than-bound`, unless the true curve over the bound's line tends to zero;
- `slower-than-bound`, unless it tends to infinity;
- `matches-bound`, if the exponent is half the bound or more away from it;
- `not-a-power-law`, if the true curve's slopes between neighbouring sizes differ by 0.1 or less.

`inconclusive` is never wrong, and any other verdict counts as decided.
"""

from collections import Counter

import numpy as np
import xarray as xr

import cdrate
from numeric_verdict import verdict

STUDIES = 6000
FAMILIES = ("power", "second-order", "floor", "log", "heavy-tail", "no-mean", "lost")
SEEDS = (5, 10, 20, 50, 200, 1000, 5000)
# Each bound with the exponents that are tried against it.
EXPONENTS = {
    -1 / 3: (-1 / 2, -0.42, -1 / 3, -1 / 3, -0.25, -1 / 6, 0),
    -1 / 2: (-1, -2 / 3, -1 / 2, -1 / 2, -1 / 3, -1 / 4, 0),
    -1: (-2, -1, -1, -4 / 5, -1 / 2),
}


def study(rng, family):
    bound = rng.choice(list(EXPONENTS))
    exponent = rng.choice([each for each in EXPONENTS[bound] if each or family == "power"])
    seeds, count = rng.choice(SEEDS), rng.integers(3, 9)
    sizes = rng.choice([10, 100]) * 10 ** np.linspace(0, rng.uniform(2, 5), count)
    statistic = rng.choice(["median", "mean", "rms"])
    curve, log_power = sizes**exponent, 0
    dimension = rng.choice([1, 3, 10])
    noise = np.sqrt(rng.chisquare(dimension, (count, seeds)))
    if family == "second-order":
        term = (sizes / sizes[0]) ** -rng.choice([0.5, 1])
        curve = curve * (1 + rng.choice([-0.3, -0.1, 0.1, 0.3, 1]) * term)
    elif family == "floor":  # it has taken over by the largest size
        curve, exponent = curve + rng.uniform(1, 10) * curve[-1], 0
    elif family == "log":
        log_power = rng.choice([-0.5, 0.5, 1])
        curve = curve * np.log(sizes) ** log_power
    elif family == "heavy-tail":
        noise = np.abs(rng.standard_t(rng.choice([2.5, 3, 5]), noise.shape))
    elif family == "no-mean":
        curve, exponent, noise = sizes**0, 0, np.abs(rng.standard_cauchy(noise.shape))
    elif family == "lost":  # at random or the worst ones, and more often at one end
        shares = np.linspace(0, rng.uniform(0.05, 0.5), count)[:: rng.choice([1, -1]), None]
        chance = rng.random(noise.shape)
        if rng.random() < 0.5:
            chance = 1 - (noise.argsort(axis=1).argsort(axis=1) + 0.5) / seeds
        noise[chance < shares] = np.nan
    sign = rng.choice([1, -1])
    errors = (("x", "seed"), curve[:, None] * noise)
    done = (("x", "seed"), np.ones(noise.shape, dtype=bool))
    data = xr.Dataset({"error": errors, "done": done}, {"x": sizes**sign, "seed": range(seeds)})
    found = cdrate.fit_rate(data, "error", along="x", statistic=statistic, bound=sign * bound)
    gap = (exponent - bound) or log_power * 1e-9
    is_wrong = {
        "faster-than-bound": gap >= 0,
        "slower-than-bound": gap <= 0,
        "matches-bound": abs(gap) >= abs(bound) / 2 - 1e-6,
        "not-a-power-law": np.ptp(np.diff(np.log(curve)) / np.diff(np.log(sizes))) <= 0.1,
        "inconclusive": False,
    }
    return seeds, found["verdict"][0], bool(is_wrong[found["verdict"][0]])


def test_verdicts_are_seldom_wrong():
    rng = np.random.default_rng(21)
    runs, decided, wrong, kinds = Counter(), Counter(), Counter(), Counter()
    for at in range(STUDIES):
        family = FAMILIES[at % len(FAMILIES)]
        seeds, said, is_wrong = study(rng, family)
        for key in ("all", family, f"{seeds:4} seeds"):
            runs[key] += 1
            decided[key] += said != "inconclusive"
            wrong[key] += is_wrong
        kinds[f"{family}, {said}"] += is_wrong
    for key in sorted(runs):
        print(f"\n{key}: {wrong[key]} wrong and {decided[key]} decided, of {runs[key]}", end="")
    print(f"\nwrong verdicts: {dict(+kinds)}")
    verdict("the share of wrong verdicts", wrong["all"] / STUDIES, 0, 0.005)
    verdict("the share that is decided", decided["all"] / STUDIES, 0.7, 1)
