"""The slope in the limit, and the questions that go with it, on curves whose truth is known."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import cdrate
from synthetic import SIZES, errors

STARTING = SIZES**-0.5 * (1 + 30 * np.exp(-SIZES / 1000))
STEPS = 2.0 ** -np.arange(1, 15)


def fit(data, **options):
    return cdrate.fit_rate(data, **options).iloc[0]


def one_run(values, **axis):
    return xr.DataArray(np.asarray(values)[:, None], {**axis, "seed": [0]}, name="error")


def runge_kutta(h):
    """Its error at time 1 for y' = y."""
    y = 1.0
    for _ in range(round(1 / h)):
        y += y * (h + h**2 / 2 + h**3 / 6 + h**4 / 24)
    return abs(y - np.e)


def test_a_start_up_is_left_behind_and_a_window_gives_the_plain_line():
    data = errors(STARTING, 300)
    limit, plain, late = (fit(data, window=each) for each in ("auto", "all", [1e4, np.inf]))
    assert limit["slope_low"] < -0.5 < limit["slope_high"] and plain["slope_high"] < -0.6
    logs = np.log(SIZES), np.log(data.median("seed").values)
    assert limit["overall_slope"] == late["overall_slope"] == pytest.approx(np.polyfit(*logs, 1)[0])
    assert plain["slope"] == pytest.approx(limit["overall_slope"])
    assert late["slope"] == pytest.approx(np.polyfit(logs[0][2:], logs[1][2:], 1)[0])
    assert limit["constant"] * SIZES[-1] ** limit["slope"] == pytest.approx(1e-4, rel=0.1)
    weights = cdrate.rate_curve(data)["weight"]
    assert weights[0] < 0.01 and weights.iloc[-1] == pytest.approx(1)


def test_comparisons_follow_the_limit():
    both = xr.concat(
        [errors(SIZES**-0.5, 300), errors(2 * STARTING, 300, seed=1)], xr.Variable("m", [1, 2])
    )
    found = cdrate.compare_rates(both.to_dataset(name="error")).iloc[0]
    assert found["slope_difference_low"] < 0 < found["slope_difference_high"]
    assert 1.7 < found["constant_ratio_low"] < 2 < found["constant_ratio_high"] < 2.3


@pytest.mark.parametrize(("sizes", "seeds"), [(12, 10), (7, 5), (9, 1)])
def test_a_floor_is_found_with_few_seeds(sizes, seeds):
    n = np.geomspace(10, 1e7, sizes)
    found = fit(errors(n**-0.5 + 0.01, seeds, noise=0.05, sizes=n))
    assert found["verdict"] == "not-a-power-law" and found["floor_c"] == pytest.approx(
        0.01, rel=0.1
    )


def test_a_curve_that_levels_off_is_given_no_slope():
    n = np.geomspace(10, 1e7, 12)
    curves = [errors(n**-0.5 + floor, 50, noise=0.05, sizes=n) for floor in (0, 0.01)]
    both = xr.concat(curves, "floor").assign_coords(floor=["none", "some"])
    falling, level = (row for _, row in cdrate.fit_rate(both).iterrows())
    line = ["slope", "slope_low", "slope_high", "slope_se", "constant", "constant_high"]
    assert falling[line].notna().all() and level[line].isna().all()
    assert level["overall_slope"] < 0 and level["floor_b"] == pytest.approx(0.5, abs=0.05)
    compared = cdrate.compare_rates(both, across="floor").iloc[0]
    assert np.isnan(compared["slope_difference"]) and compared["constant_ratio"] > 20


@pytest.mark.parametrize("noise", [0.01, 0])
def test_a_floor_is_found_at_any_order(noise):
    found = fit(errors(STEPS[:11] ** 4 + 1e-9, 30, noise, STEPS[:11]), bound=4)
    assert found["verdict"] == "not-a-power-law"
    assert list(found[["floor_b", "floor_c"]]) == pytest.approx([4, 1e-9], rel=0.02)


@pytest.mark.parametrize("count", [6, 14])
def test_a_deterministic_scheme_gets_its_order_and_no_interval(count):
    data = one_run([runge_kutta(h) for h in STEPS[:count]], h=STEPS[:count])
    found = fit(data, bound=4)
    assert found["verdict"] == "matches-bound" and found["slope"] == pytest.approx(4, abs=0.03)
    assert np.isnan(found["slope_low"]) and found["errors_from"] == "deterministic"
    assert ("rounding errors" in found["note"]) == (count == 14)
    assert found["envelope"] < 2 * found["constant"]
    assert [fit(data, bound=each)["verdict"] for each in (3, 5)] == [
        "faster-than-bound",
        "slower-than-bound",
    ]
    assert "interval" not in cdrate.findings(data, bound=4).sentences[0]


def test_a_difference_quotient_is_cut_where_rounding_takes_over():
    h = 10.0 ** -np.arange(1, 15)
    found = fit(one_run(np.abs((np.sin(1 + h) - np.sin(1)) / h - np.cos(1)), h=h), bound=1)
    assert found["verdict"] == "matches-bound" and found["slope"] == pytest.approx(1, abs=0.01)


def test_one_noisy_curve_takes_its_errors_from_its_residuals():
    t = np.arange(1, 2001)
    noise = np.random.default_rng(0).lognormal(0, 0.3, (20, len(t), 1))
    table = cdrate.fit_rate(
        xr.DataArray(
            noise / t[:, None] ** 0.3, {"run": list("abcdefghijklmnopqrst"), "t": t, "seed": [0]}
        )
    )
    assert set(table["errors_from"]) == {"residuals"} and set(table["verdict"]) == {"slope-only"}
    assert ((table["slope_low"] < -0.3) & (table["slope_high"] > -0.3)).sum() >= 18
    assert (table["slope_high"] - table["slope_low"]).median() < 0.15


def test_defaults_do_not_mislead():
    assert np.isnan(fit(errors(SIZES**-0.2, 50))["bound"])
    cost = errors(STEPS[:5] ** -3, 200, noise=0.1, sizes=STEPS[:5])
    assert list(fit(cost, bound=-2)[["towards", "verdict"]]) == ["zero", "slower-than-bound"]
    assert "grows more quickly than n^(-2)" in cdrate.findings(cost, bound=-2).sentences[0]
    assert "grows more slowly" in cdrate.findings(errors(SIZES**0.25, 50), bound=0.5).sentences[0]
    misses = errors(SIZES**-0.1, 2000) > 0.5
    assert fit(misses)["statistic"] == "mean"
    median = fit(misses + 1, statistic="median", bound=-0.5)
    assert median["verdict"] == "inconclusive" and "only two values" in median["note"]


def test_inconclusive_says_why():
    for data in (
        errors(SIZES[:2], 50, sizes=SIZES[:2]),
        errors(SIZES * np.nan, 50),
        errors(SIZES**-0.5, 5, noise=4),
    ):
        found = fit(data, bound=-0.5)
        assert found["verdict"] == "inconclusive" and found["note"]


def test_any_function_is_a_statistic():
    """A sum of n exponentials is 1/(3 sqrt(2 pi n)) from normal in Kolmogorov's distance."""
    n = np.array([1, 2, 4, 8])
    sums = np.random.default_rng(0).gamma(n[:, None], size=(4, 1500))
    data = xr.DataArray((sums - n[:, None]) / n[:, None] ** 0.5, {"n": n, "seed": range(1500)})

    def kolmogorov(values):
        return np.abs(stats.norm.cdf(np.sort(values)) - np.arange(len(values)) / len(values)).max()

    found = fit(data, statistic=kolmogorov, window="all")
    assert found["statistic"] == "kolmogorov" and found["slope_low"] < -0.5 < found["slope_high"]
    with pytest.raises(cdrate.InputError, match="one number"):
        fit(data, statistic=np.sort)


def test_a_square_doubles_a_default_bound(rate_store):
    ds = cdrate.open(rate_store).sel(schedule="tuned", m=2)
    rms, mse = (fit(ds, of="delta_limit", statistic=each) for each in ("rms", "mse"))
    assert mse["bound"] == 2 * rms["bound"] and mse["slope"] == pytest.approx(
        2 * rms["slope"], abs=1e-3
    )
    assert mse["predicted_constant"] == pytest.approx(rms["predicted_constant"] ** 2)
    curve = cdrate.rate_curve(ds, "delta", statistic="var")
    np.testing.assert_allclose(curve["value"], ds.delta.var("seed", ddof=1))


def test_the_error_against_a_cost_or_a_coordinate():
    h = STEPS[:6]
    error, seconds = errors(h**2, 200, sizes=h), errors(1e-6 / h**3, 200, sizes=h, seed=1)
    ds = xr.Dataset({"error": error, "seconds": seconds}, {"unknowns": ("n", h**-2)}).rename(n="h")
    for against, slope in (("seconds", -2 / 3), ("unknowns", -1)):
        found = fit(ds, of="error", against=against, bound=slope)
        assert list(found[["along", "towards", "verdict"]]) == [
            against,
            "infinity",
            "matches-bound",
        ]
        assert found["slope_low"] < slope < found["slope_high"]
    curve = cdrate.rate_curve(ds, "error", against="seconds").set_index("h")
    np.testing.assert_allclose(curve["seconds"][h], seconds.mean("seed"))
    assert cdrate.plot_rate(ds, "error", against="seconds").get_xlabel() == "seconds"


def test_a_bound_for_each_group():
    data = xr.concat(
        [errors(SIZES ** (-1 / d), 200) for d in (2, 5, 7)], xr.Variable("d", [2, 5, 7])
    )
    table = cdrate.fit_rate(data, bound={"d=2": "-1/2", "d = 5.0": "-1/5"})
    assert list(table["verdict"]) == ["matches-bound", "matches-bound", "slope-only"]
    with pytest.raises(cdrate.InputError, match="'d=3' is not"):
        cdrate.fit_rate(data, bound={"d=3": -1})


def test_the_best_over_several_settings_lists_its_ties():
    factors = xr.DataArray([[1, 1.01], [3, 2]], {"m": [1, 4], "rule": ["a", "b"]})
    noise = xr.concat([errors(SIZES**-0.5, 200, seed=at) for at in (0, 1)], factors["rule"])
    curve = cdrate.rate_curve(factors * noise, best_over=["m", "rule"])
    assert set(curve["best"]) | set(curve["tied"]) <= {"m = 1, rule = a", "m = 1, rule = b", ""}
    assert (curve["tied"] != "").mean() > 0.7


def test_a_selection_or_a_window_cuts_every_output(run_function):
    def descent(rng):
        t = pd.Index([1, 10, 100, 1000, 10_000], name="t")
        error = pd.Series(abs(30 / t + rng.normal(size=5) / t**0.5), t)
        return {"last": error, "best": error}

    ds = run_function(descent, {"seeds": 20})
    for data, window in ((ds.sel(t=slice(100, None)), "all"), (ds, [100, 1e4])):
        table = cdrate.fit_rate(data, ["last", "best"], along="t", window=window)
        assert list(table["points"]) == [3, 3] and table["slope"].nunique() == 1


def test_seeds_may_follow_n(store):
    grid = {"n": [100, 400, 1600], "seeds": {"times": 400, "n_power": -0.5}}
    study = cdrate.Study(experiment="function", function=lambda rng, n: rng.random() / n, grid=grid)
    assert cdrate.plan(study, store)["total"] == 70
    ds = cdrate.run(study, store, workers=0)
    assert (
        ds.done.sum("seed").values.tolist() == [40, 20, 10] and cdrate.status(store)["pending"] == 0
    )
    assert fit(ds)["attempted"] == 70 and study.to_dict()["grid"]["seeds"] == grid["seeds"]


@pytest.mark.parametrize(
    ("n", "seeds", "warning"),
    [
        ([10, 1000], 50, "three values"),
        ([100, 110, 120], 50, "spans less"),
        ([1, 10, 100], [1000, 300, 100], "single seeds"),
    ],
)
def test_plan_warns_of_a_grid_that_cannot_show_a_rate(n, seeds, warning):
    study = cdrate.Study(
        experiment="function",
        function=lambda rng, n: 1 / n,
        grid={"n": n, "seeds": seeds},
        fit={"bound": -1},
    )
    assert warning in cdrate.plan(study)["warnings"][0]


def test_an_exponential_rate_needs_no_wide_grid():
    study = cdrate.Study(
        experiment="function",
        function=lambda rng, n: 2.0**-n,
        grid={"n": [1, 2, 3, 4], "seeds": 50},
        fit={"of": "value", "form": "exponential"},
    )
    assert not cdrate.plan(study)["warnings"]


def test_a_notebook_shows_the_answer():
    for count in (0, 3, 8):
        data = errors(SIZES**-0.5, 20).expand_dims({f"s{at}": [0] for at in range(count)})
        with pd.option_context("display.max_columns", 20):
            page = cdrate.fit_rate(data)._repr_html_()
        assert all(
            f"<th>{name}</th>" in page for name in ("slope", "slope_high", "verdict", "note")
        )
