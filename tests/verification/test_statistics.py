"""Slow checks of the statistics. Each prints its number beside the range that passes."""

import numpy as np
import pytest

import cdrate
from builders import EXACT, run
from cdrate.families import Ising, Sampler
from cdrate.foundation.streams import stream
from numeric_verdict import verdict
from synthetic import SIZES, errors

STUDIES = 1000


def fits(curve, seeds, studies=STUDIES, **options):
    return [
        cdrate.fit_rate(errors(curve, seeds, seed=seed), bound="-1/3", **options).iloc[0]
        for seed in range(studies)
    ]


@pytest.mark.parametrize(
    ("statistic", "seeds"), [("median", 200), ("median", 30), ("rms", 200), (0.9, 200)]
)
def test_the_slopes_interval_covers_the_truth(statistic, seeds):
    found = fits(SIZES**-0.5, seeds, statistic=statistic)
    covered = np.mean([fit["slope_low"] <= -0.5 <= fit["slope_high"] for fit in found])
    verdict(f"coverage in {STUDIES} studies, {statistic}, {seeds} seeds", covered, 0.92, 0.995)
    verdict(
        "power laws called not-a-power-law",
        np.mean([f["verdict"] == "not-a-power-law" for f in found]),
        0,
        0.01,
    )


@pytest.mark.parametrize("seeds", [50, 200])
def test_floor_mixtures_that_average_a_third_are_flagged(seeds):
    found = fits(SIZES**-0.5 + 1e-3, seeds, studies=500)
    verdict("their mean slope", np.mean([fit["overall_slope"] for fit in found]), -0.35, -0.31)
    verdict(
        f"flagged, {seeds} seeds",
        np.mean([fit["verdict"] == "not-a-power-law" for fit in found]),
        0.98,
        1,
    )


def test_a_true_third_is_recognised():
    """The margin absorbs the 5% of intervals that miss the bound, so nearly all must match."""
    found = fits(SIZES ** (-1 / 3), 200, studies=500)
    verdict(
        "n^(-1/3) called matches-bound",
        np.mean([f["verdict"] == "matches-bound" for f in found]),
        0.98,
        1,
    )


@pytest.mark.parametrize(("m", "variable", "n", "seeds", "steps"), [
    *((m, "limit", 10**6, 2000, 2) for m in (1, 4, 16, 64)),
    *((m, "bar", 1000, 300, steps) for m, steps in ((1, 6000), (4, 3000), (16, 1500), (64, 800))),
])  # fmt: skip
def test_n_times_the_squared_error_is_the_sandwich_trace(
    store, client, m, variable, n, seeds, steps
):
    exact = EXACT["ising_3x3_open"]
    ds = run(
        store,
        client,
        model={"family": "ising", "rows": 3, "cols": 3, "theta": exact["theta"]},
        grid={"n": n, "m": m, "seeds": seeds},
        schedules={"auto": {"auto": True}},
        cd={"steps": steps, "burn_in": steps // 3},
    )
    scaled = n * ((ds[f"theta_{variable}"] - ds.theta_true) ** 2).sum("param").values.ravel()
    trace, margin = exact["trace_sandwich_by_m"][str(m)], 3 * scaled.std(ddof=1) / np.sqrt(seeds)
    verdict(
        f"Ising, m = {m}: n E|theta_{variable} - theta*|^2",
        scaled.mean(),
        trace - margin,
        trace + margin,
    )


@pytest.mark.parametrize("m", [2, 4])
def test_the_papers_floor_is_the_predicted_one(store, client, m):
    paper = {"schedules": {"paper": {"eta0": 1.0}}, "cd": {"steps": 1000, "burn_in": 50}}
    split = cdrate.split_error(
        run(store, client, **paper, grid={"n": 10**8, "m": m, "seeds": 200})
    ).iloc[0]
    floor = split["predicted_floor"]
    verdict(f"the paper's delta at n = 10^8, m = {m}", split["delta"], 0.999 * floor, 1.001 * floor)


def test_standard_errors_on_data_cover_the_truth():
    theta, lattice, covered = np.array([0.1, 0.3]), {"family": "ising", "rows": 2, "cols": 2}, []
    for seed in range(400):
        states = Sampler.choose(Ising(rows=2, cols=2), theta).draw(500, stream(seed)).expanded()
        fitted = cdrate.estimate(states, lattice, seed=seed)
        covered.append(np.abs(fitted["estimate"] - theta) <= 1.96 * fitted["se"])
    verdict("coverage of estimate +- 1.96 se in 400 datasets", np.mean(covered), 0.92, 0.98)
