"""The fit and its verdicts, on curves whose truth is known."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import cdrate
from cdrate.api.analysis import fitted
from cdrate.rates.bootstrap import quantile_interval
from cdrate.rates.statistics import parse_statistic
from synthetic import SIZES, errors


def fit(data, **options):
    return cdrate.fit_rate(data, **{"bound": -1 / 3} | options).iloc[0]


@pytest.mark.parametrize(
    ("curve", "seeds", "verdict"),
    [
        (SIZES**-0.5, 200, "faster-than-bound"),
        (SIZES ** (-1 / 3), 200, "matches-bound"),
        (SIZES**-0.2, 200, "slower-than-bound"),
        (SIZES**-0.5 + 1e-3, 200, "not-a-power-law"),
        (SIZES**-0.5 * (1 + 5 * SIZES**-0.5), 20_000, "faster-than-bound"),
        (SIZES**-0.5 * (1 - 3 * SIZES**-0.5), 20_000, "faster-than-bound"),
        (SIZES**-0.9, 3, "faster-than-bound"),
    ],
)
def test_verdicts(curve, seeds, verdict):
    found = fit(errors(curve, seeds))
    assert found["verdict"] == verdict and not found["convergence_checked"]


def test_a_short_noisy_range_is_inconclusive():
    sizes = np.array([100, 120, 150])
    assert fit(errors(sizes**-0.4, 20, sizes=sizes))["verdict"] == "inconclusive"


def test_a_noiseless_line_and_its_envelope():
    found = fit(errors(7 * SIZES**-0.5, 10, noise=0))
    assert list(found[["slope", "constant", "envelope"]]) == pytest.approx(
        [-0.5, 7, 7 * 100 ** (-1 / 6)]
    )
    assert fit(errors(SIZES ** (-1 / 3), 10, noise=0))["verdict"] == "matches-bound"
    noisy = errors(SIZES**-0.5, 50)
    assert fit(noisy)["envelope_all_runs"] == pytest.approx(
        float((noisy * noisy.n ** (1 / 3)).max())
    )


def test_a_zigzag_is_not_described_as_a_floor():
    zigzag = SIZES**-0.5 * np.array([1.3, 1, 1.2, 0.6, 1.2, 1, 1.4])
    assert fit(errors(zigzag, 2000))["floor_c_low"] > 0
    assert [
        fitted(errors(curve, 2000))[0].levels_off for curve in (zigzag, SIZES**-0.5 + 1e-3)
    ] == [False, True]


def test_the_floor_model_and_local_slopes():
    data = errors(2 * SIZES**-0.5 + 0.004, 2000)
    found, curve = fit(data), cdrate.rate_curve(data)
    assert list(found[["floor_a", "floor_b", "floor_c"]]) == pytest.approx(
        [2, 0.5, 0.004], rel=0.12
    )
    assert found["floor_c_low"] > 0 and found["lack_of_fit_p"] < 1e-6
    assert curve["local_slope"][0] < -0.45 and curve["local_slope"][5] > -0.1
    assert curve["slope_from_here"][1] == pytest.approx(found["slope_without_smallest"])
    assert found["slope_without_smallest"] > found["overall_slope"]


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("median", np.nanmedian),
        (0.9, lambda x: np.nanquantile(x, 0.9)),
        ("mean", np.nanmean),
        ("rms", lambda x: np.nanmean(x**2) ** 0.5),
    ],
)
def test_weighted_statistics_equal_numpys_on_the_resample(name, reference):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(900) < 0.1, np.nan, rng.random(900))
    weights = rng.multinomial(900, np.full(900, 1 / 900), size=20)
    expected = [reference(np.repeat(values, row)) for row in weights]
    np.testing.assert_allclose(
        parse_statistic(name).weighted(values[None], weights.astype(float))[:, 0], expected
    )


def test_the_standard_error_of_a_mean():
    data = errors(SIZES**-0.5, 500)
    np.testing.assert_allclose(
        cdrate.rate_curve(data, statistic="mean")["se"], data.std("seed") / 500**0.5, rtol=0.07
    )


def test_infinite_and_missing_runs_are_counted():
    data = errors(SIZES**-0.5, 100)
    data[0, :60], data[1, :5], data[2, :7] = np.inf, np.inf, np.nan
    found = fit(data)
    assert list(found[["attempted", "used", "infinite", "undetermined", "points"]]) == [
        700,
        628,
        65,
        7,
        6,
    ]
    assert found["slope"] == pytest.approx(-0.5, abs=0.02) and "n = 100 left out" in found["note"]
    assert fit(data * np.nan)["verdict"] == "inconclusive"


def test_another_axis_and_bound_in_any_order():
    data = (
        errors(1 / SIZES, 100)
        .rename(n="M")
        .expand_dims(kind=["a", "b"])
        .isel(M=slice(None, None, -1))
        .T
    )
    table = cdrate.fit_rate(data, along="M", bound=-1)
    assert list(table["kind"]) == ["a", "b"] and set(table["verdict"]) == {"matches-bound"}
    assert set(cdrate.fit_rate(data)["verdict"]) == {"slope-only"}


def test_a_stores_bare_delta_gets_no_verdict(rate_store):
    ds = xr.open_zarr(rate_store).sel(schedule="paper", m=2)
    for part in (ds.delta, xr.open_zarr(rate_store).delta.sel(schedule="tuned")):
        assert fit(part)["verdict"] == "inconclusive" and "fit_rate(ds)" in fit(part)["note"]
    assert cdrate.fit_rate(ds.delta_limit)["verdict"][0] == "faster-than-bound"
    assert list(fit(ds)[["schedule", "m", "verdict", "convergence_checked"]]) == [
        "paper",
        2,
        "not-converged",
        True,
    ]


def test_without_limits_movement_still_shows_who_converged(rate_store):
    ds = cdrate.open(rate_store)
    table = cdrate.fit_rate(ds.assign(delta_limit=ds.delta_limit * np.nan), "delta")
    assert list(table["verdict"]) == ["not-converged"] * 2 + ["faster-than-bound"] * 2
    assert table["note"].str.contains("weaker").all()


def test_runs_with_no_limit_at_any_n_have_not_converged(rate_store):
    ds = cdrate.open(rate_store).sel(schedule="tuned", m=2)
    ds.delta_limit[0] = np.inf
    assert fit(ds)["verdict"] == "faster-than-bound" and "have no finite limit" in fit(ds)["note"]
    ds.delta_limit[:] = np.inf
    assert fit(ds)["verdict"] == "not-converged"


def test_comparisons_are_paired():
    base = errors(SIZES**-0.5, 30)
    ds = xr.concat([base, 2 * base, base * base.n**0.01], xr.Variable("m", [1, 2, 3])).to_dataset(
        name="delta"
    )
    doubled, tilted = (row for _, row in cdrate.compare_rates(ds).iterrows())
    assert list(
        doubled[["constant_ratio_low", "constant_ratio_high", "slope_difference"]]
    ) == pytest.approx([2, 2, 0])
    assert list(tilted[["slope_difference_low", "slope_difference_high"]]) == pytest.approx(
        [0.01, 0.01]
    )


def test_exceedance(rate_store):
    ds = cdrate.open(rate_store).sel(m=2)
    table = cdrate.exceedance(ds, gamma=0.1, K=1.2).set_index(["schedule", "n"])
    over = int((ds.delta.sel(schedule="tuned", n=1000) >= 1.2 * 1000 ** (-0.8 / 3)).sum())
    expected = [over / 40, *stats.binomtest(over, 40).proportion_ci()]
    assert 0 < over < 40 and list(
        table.loc[("tuned", 1000), ["probability", "low", "high"]]
    ) == pytest.approx(expected)
    assert list(table.xs(10**9, level="n")["probability"]) == [1, 0]


@pytest.mark.parametrize(("statistic", "seeds", "needed"), [(0.99, 50, 272), (0.9, 10, 26)])
def test_a_quantile_beyond_the_seeds_takes_its_errors_from_the_residuals(statistic, seeds, needed):
    data = errors(SIZES**-0.5, seeds)
    found = fit(data, statistic=statistic)
    assert found["errors_from"] == "residuals" and found["slope_low"] < -0.5 < found["slope_high"]
    assert cdrate.rate_curve(data, statistic=statistic)["high"].isna().all()
    assert fit(errors(SIZES**-0.5, needed), statistic=statistic)["errors_from"] == "seeds"


def test_the_rms_of_five_seeds_covers():
    sizes, shape = SIZES[:3], (400, 3, 5)
    values = np.abs(np.random.default_rng(0).normal(size=shape)) / np.sqrt(sizes)[:, None]
    fits = fitted(
        xr.DataArray(values, {"study": range(400), "n": sizes, "seed": range(5)}), statistic="rms"
    )
    assert 0.92 <= np.mean([each.slope.side(-0.5) == 0 for each in fits]) < 0.995


@pytest.mark.parametrize(("sizes", "power"), [(SIZES, 2), (SIZES[:4], 2), (SIZES, 0.7)])
def test_a_log_factor_is_named_and_never_called_slower(sizes, power):
    found = fit(errors(sizes**-0.5 * np.log(sizes) ** power, 3000, sizes=sizes))
    assert "one line does not fit" in found["note"] and "(log n)^c" in found["note"]
    assert found["verdict"] != "slower-than-bound"
    for name, value in (("log_b", 0.5), ("log_c", power)):
        assert abs(found[name] - value) < found[f"{name}_high"] - found[f"{name}_low"]


def test_a_point_with_many_undetermined_runs_is_left_out(rate_store):
    ds = cdrate.open(rate_store).sel(schedule="tuned", m=2)
    ds.delta_limit[0, :15] = np.nan
    found = fit(ds, of="delta_limit")
    assert found["points"] == 3 and "undetermined" in found["note"]


@pytest.mark.parametrize("level", [0.1, 0.5, 0.75, 0.9, 0.99])
def test_a_quantiles_interval_has_its_coverage_under_any_law(level):
    fewest = parse_statistic(level).fewest_seeds
    for seeds in range(fewest, fewest + 60):
        low, high = quantile_interval(np.arange(1.0, seeds + 1), level)
        under = stats.binom(seeds, level)  # the runs below the true quantile
        assert 0.93 < under.cdf(high - 1) - under.cdf(low - 1) < 0.997
