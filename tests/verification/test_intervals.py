"""Every interval that a fit gives covers the truth, for every statistic and from five seeds up."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from cdrate.api.analysis import fitted
from numeric_verdict import verdict

STUDIES = 500
LEAST_COVERAGE = 0.92
# The error of one parameter, of three, a wider scatter, and a squared loss.
LAWS = {
    "half-normal": stats.halfnorm(),
    "chi-3": stats.chi(3),
    "log-normal": stats.lognorm(0.6),
    "chi-squared-3": stats.chi2(3),
}
SEEDS = {
    "median": (5, 6, 10, 30, 200),
    "mean": (5, 10, 50),
    "rms": (5, 7, 10, 50, 200),
    0.1: (10, 26, 50),
    0.75: (5, 10, 20),
    0.9: (10, 26, 50, 200),
    0.99: (5, 50, 272, 600),
}


def true_value(law, statistic):
    if statistic in ("mean", "rms"):
        return law.mean() if statistic == "mean" else law.moment(2) ** 0.5
    return law.ppf(0.5 if statistic == "median" else statistic)


@pytest.mark.parametrize(
    ("statistic", "seeds"), [(name, count) for name, counts in SEEDS.items() for count in counts]
)
def test_intervals_cover_or_are_withheld(statistic, seeds):
    rng = np.random.default_rng(seeds)
    covered = {"slope": [], "constant": [], "point": []}
    for name, law in LAWS.items():
        sizes = 10.0 ** np.arange(2, 5 if name in ("half-normal", "log-normal") else 7)
        shape = (STUDIES, len(sizes), seeds)
        data = xr.DataArray(
            law.rvs(shape, random_state=rng) / np.sqrt(sizes)[:, None],
            coords={"study": np.arange(STUDIES), "n": sizes, "seed": np.arange(seeds)},
        )
        fits = fitted(data, statistic=statistic)
        if fits[0].curve.errors_from != "seeds":
            assert np.isnan(fits[0].curve.point(0).low)
            print(f"\npass  {statistic}, {seeds} seeds: no interval from the seeds")
            return
        constant = true_value(law, statistic)
        found = {"slope": [], "constant": [], "point": []}
        while fits:
            fit = fits.pop()
            found["slope"].append(fit.slope.side(-0.5) == 0)
            found["constant"].append(fit.curve.constant.side(constant) == 0)
            found["point"] += [
                fit.curve.point(at).side(constant / np.sqrt(n)) == 0 for at, n in enumerate(sizes)
            ]
        for what, hits in found.items():
            covered[what].append(np.mean(hits))
    for what, shares in covered.items():
        verdict(
            f"{statistic}, {seeds} seeds: the {what}'s least coverage",
            min(shares),
            LEAST_COVERAGE,
            1,
        )
