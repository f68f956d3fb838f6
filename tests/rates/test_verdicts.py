"""Verdicts that a simpler rule gets wrong, on curves whose truth is known."""

import numpy as np
import pytest
import xarray as xr

import cdrate
from cdrate.api.outputs import view_of
from synthetic import SIZES, errors

STEPS = 2.0 ** -np.arange(9, 2, -1)


def fit(data, **options):
    return cdrate.fit_rate(data, **{"bound": -1 / 3} | options).iloc[0]


def headline(data, **options):
    return " ".join(view_of(data.to_dataset(name="error"), "error", **options).headline())


def many(values, n):
    studies, _, seeds = values.shape
    return xr.DataArray(values, {"study": range(studies), "n": n, "seed": range(seeds)})


@pytest.mark.parametrize(
    ("order", "bound", "verdict"),
    [(1, 0.5, "faster-than-bound"), (0.5, 1, "slower-than-bound"), (1, 1, "matches-bound")],
)
def test_a_step_size_runs_towards_zero(order, bound, verdict):
    data = errors(STEPS**order, 1000, sizes=STEPS).rename(n="h")
    found = fit(data, along="h", bound=bound)
    assert (found["verdict"], found["towards"]) == (verdict, "zero")
    assert "falls as h goes to zero" in headline(data, along="h", bound=bound)
    coarse = data.assign_coords(h=data.h * 100)
    assert fit(coarse, along="h", bound=bound, towards="zero")["verdict"] == verdict
    assert "error grows as h grows" in headline(coarse, along="h", bound=bound)


def test_a_floor_is_found_towards_zero_too():
    data = errors(STEPS + 0.01, 2000, sizes=STEPS)
    found = fit(data, bound=0.5)
    assert found["verdict"] == "not-a-power-law"
    assert list(found[["floor_b", "floor_c"]]) == pytest.approx([1, 0.01], rel=0.15)


def test_a_mean_that_does_not_exist_gets_no_rate_and_says_why():
    n = [50, 100, 200, 400]
    data = many(abs(np.random.default_rng(0).standard_cauchy((60, 4, 200))), n)
    means = cdrate.fit_rate(data, statistic="mean", bound=-0.5)
    assert set(means["verdict"]) <= {"inconclusive", "slower-than-bound"}
    assert means["note"].str.contains("heavy tail").mean() > 0.85
    medians = cdrate.fit_rate(data, bound=-0.5)
    assert medians["note"].str.contains("does not fall").mean() > 0.9
    light = many(abs(np.random.default_rng(0).normal(size=(60, 4, 200))), n)
    assert not cdrate.fit_rate(light, statistic="rms")["note"].str.contains("heavy").any()


def test_a_match_excludes_half_the_bound():
    sizes = np.array([100, 200, 400])
    table = cdrate.fit_rate(
        many(np.random.default_rng(1).lognormal(size=(200, 3, 30)), sizes), bound=-0.5
    )
    assert (table["slope_low"] < -0.47).sum() > 50 and "matches-bound" not in set(table["verdict"])


@pytest.mark.parametrize("seeds", [200, 2000, 20_000])
def test_more_seeds_do_not_turn_a_second_order_term_into_a_rate(seeds):
    n = np.array([10, 100, 1000, 10_000])
    data = many(np.random.default_rng(0).beta(1, n[:, None], size=(10, 4, seeds)), n)
    verdicts = list(cdrate.fit_rate(data, statistic="mean", bound=-1)["verdict"])
    # The test of fit has a level of 1%, and may fail in one study.
    assert verdicts.count("matches-bound") >= 9 and "slower-than-bound" not in verdicts
    shifted = fit(errors(1 / (n + 10), seeds, sizes=n), bound=-1)
    assert shifted["overall_slope"] > -0.95 and shifted["verdict"] == "matches-bound"


@pytest.mark.parametrize(
    ("slope", "verdict"), [(-0.42, "faster-than-bound"), (-0.25, "slower-than-bound")]
)
def test_near_rates_are_still_told_apart(slope, verdict):
    assert fit(errors(SIZES[:5] ** slope, 2000, sizes=SIZES[:5]))["verdict"] == verdict


def test_only_a_theorems_bound_is_called_so(rate_store):
    ds = cdrate.open(rate_store).sel(schedule="tuned")
    assert "is not tight" in " ".join(view_of(ds).headline()) and "Jiang" in view_of(ds).methods()
    own = view_of(ds, bound=-0.25)
    assert "faster than n^(-1/4)" in " ".join(own.headline()) and "tight" not in " ".join(
        own.headline()
    )
    assert "bound of n^(-1/3)" not in own.methods()
    bare = errors(SIZES**-0.5, 200)
    assert "tight" not in headline(bare)
    for data, options, is_named in (
        (ds, {}, True),
        (ds, {"bound": -0.25}, False),
        (bare, {}, False),
    ):
        texts = cdrate.plot_rate(data, **options).get_legend().get_texts()
        assert any("theorem" in text.get_text() for text in texts) == is_named


@pytest.mark.parametrize("floor", [1e-5, 1e-4])
def test_a_flattening_curve_is_not_said_to_beat_its_bound(floor):
    """A density estimate with a fixed bandwidth has such a curve."""
    n = SIZES[:4]
    data = errors(1 / n + floor, 5000, sizes=n)
    assert fit(data, bound="-4/5")["verdict"] == "not-a-power-law"
    assert "levels off" in headline(data, bound="-4/5")


def test_lost_runs_count_alike(run_function):
    def capped(rng, n, how):
        error = rng.normal() / n**0.5
        if abs(error) > 0.1 and how == "raise":
            raise RuntimeError("no convergence")
        return error if abs(error) <= 0.1 else np.nan

    grid = {"n": [10, 40, 640, 2560, 10240], "how": ["raise", "nan"], "seeds": 100}
    ds = run_function(capped, grid, paired=["how"])
    lost = int(ds.value.sel(how="nan").isnull().sum())
    for data in (ds, ds.value):
        table = cdrate.fit_rate(data, statistic="rms", bound=-0.5)
        assert list(table["points"]) == [3, 3] and table["slope"].nunique() == 1
    assert (
        cdrate.fit_rate(ds)["note"].str.contains(f"gave no value ({lost} runs)", regex=False).all()
    )


def test_sizes_with_fewer_seeds_have_lost_none():
    data = errors(SIZES**-0.5, 200)
    data[-2:, 20:] = np.nan
    assert list(fit(data)[["points", "note"]]) == [7, ""]


def test_losing_the_worst_runs_does_not_buy_a_faster_rate():
    n = SIZES[:3]
    data = errors(n**-0.5, 5000, noise=1, sizes=n)
    for at, share in enumerate([0, 0.1, 0.24]):
        data[at] = data[at].where(data[at] <= data[at].quantile(1 - share))
    found = fit(data, statistic="mean", bound=-0.5)
    assert found["slope_high"] < -0.53 and found["verdict"] == "inconclusive"
    assert "if the lost runs were the worst" in found["note"]
