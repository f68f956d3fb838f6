"""Each form of a rate, on a problem whose answer is known."""

import re

import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot
from scipy import stats

import cdrate
from synthetic import SIZES, errors

N = np.array([100, 400, 1600, 6400, 25600])


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def noise(seeds=200, law=lambda rng, shape: rng.lognormal(0, 0.3, shape), **axes):
    coords = {**axes, "seed": range(seeds)}
    shape = tuple(map(len, coords.values()))
    return xr.DataArray(law(np.random.default_rng(0), shape), coords, name="error")


def normal(rng, shape):
    return rng.normal(size=shape)


def fit(data, **options):
    return cdrate.fit_rate(data, **options).iloc[0]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_bias_and_the_standard_deviation():
    z = noise(2000, normal, n=N)
    data = -40 / z.n + z / z.n**0.5
    bias, sd = (cdrate.rate_curve(data, statistic=name) for name in ("bias", "sd"))
    np.testing.assert_allclose(bias["value"], abs(data.mean("seed")))
    np.testing.assert_allclose(sd["value"], data.std("seed", ddof=1))
    np.testing.assert_allclose(sd["se"], sd["value"] / 4000**0.5, rtol=0.15)
    assert fit(data, statistic="bias", bound=-1)["verdict"] == "matches-bound"
    assert fit(data, statistic="sd", bound="-1/2")["verdict"] == "matches-bound"
    assert '"bias"' in fit(data, statistic="mean")["note"]


def test_a_bias_that_is_lost_in_its_noise_is_left_out_and_marked():
    z = noise(100, normal, n=N)
    data = xr.where(z.n < 5000, 100 / z.n, 0) + z / z.n**0.5
    curve = cdrate.rate_curve(data, statistic="bias")
    assert list(curve["left_out"] != "") == [False, False, False, True, True]
    assert (
        "n = 6400, 25600 left out of the line: the bias cannot"
        in fit(data, statistic="bias")["note"]
    )
    assert "left out of the line" in legend(cdrate.plot_rate(data, statistic="bias"))
    turning = xr.where(z.n < 1000, 1, -1) * 400 / z.n + z / z.n**0.5
    found = fit(turning, statistic="bias", bound=-1)
    assert found["verdict"] == "inconclusive" and "changes sign" in found["note"]


def test_joint_exponents_are_those_of_one_regression():
    z = noise(n=N, p=[2, 8, 32, 128], method=["a", "b"])
    data = (3 * z * z.p**0.5 / z.n**0.5).where(z.p < z.n)
    table = cdrate.fit_rate(data, along=["n", "p"], bound={"n": "-1/2", "p": 1})
    assert list(zip(table["method"], table["along"], table["verdict"], strict=True))[:2] == [
        ("a", "n", "matches-bound"),
        ("a", "p", "faster-than-bound"),
    ]
    rows = data.sel({"method": "a"}).median("seed").to_dataframe("y").dropna().reset_index()
    design = np.column_stack([np.ones(len(rows)), np.log(rows["n"]), np.log(rows["p"])])
    intercept, *slopes = np.linalg.lstsq(design, np.log(rows["y"]))[0]
    np.testing.assert_allclose(table["slope"][:2], slopes)
    np.testing.assert_allclose(table["constant"][:2], np.exp(intercept))
    assert set(cdrate.fit_rate(data, along=["p", "n"])["verdict"]) == {"slope-only"}
    assert len(cdrate.rate_curve(data, along=["n", "p"])) == 2 * len(rows)
    ax = cdrate.plot_rate(data.sel({"method": "a"}), along=["n", "p"])
    assert "p = 128" in legend(ax) and ax.get_xlabel() == "n$^{-1/2}$ p$^{1/2}$"


def test_a_joint_model_that_fails_or_cannot_be_told_says_so():
    z = noise(n=N, p=N // 50)
    table = cdrate.fit_rate(z * (z.p / z.n + z.n**-0.5), along=["n", "p"])
    assert set(table["verdict"]) == {"not-a-power-law"} and (table["lack_of_fit_p"] < 1e-4).all()
    tied = cdrate.fit_rate(z.where(z.p * 50 == z.n), along=["n", "p"])
    assert (
        tied["slope"].isna().all() and tied["note"].str.contains("do not vary enough apart").all()
    )


def density_errors(widths, seeds=200):
    z = noise(seeds, n=SIZES[:5], h=widths)
    return z * (1 / (z.n * z.h) + z.h**4)


def test_the_best_over_a_setting_and_its_own_rate():
    data = density_errors(2.0 ** np.arange(-6, 0.1, 0.5))
    found = fit(data, best_over="h", bound="-4/5")
    assert found["verdict"] == "matches-bound" and "h" not in found
    assert found["best_slope_low"] < -0.2 < found["best_slope_high"] < -0.18
    curve = cdrate.rate_curve(data, best_over="h")
    np.testing.assert_allclose(curve["value"], data.median("seed").min("h"))
    np.testing.assert_allclose(curve["best"], data.median("seed").idxmin("h"))


def test_each_replicate_chooses_its_own_best():
    """The least of several equal settings varies less than any one of them."""
    data = noise(n=N, method=list("abcdefgh"))
    alone = cdrate.rate_curve(data)["se"].mean()
    assert cdrate.rate_curve(data, best_over="method")["se"].mean() < 0.8 * alone


def test_a_best_at_the_edge_or_on_a_coarse_grid_gets_no_verdict():
    with pytest.warns(
        cdrate.CdrateWarning, match="best h is at the edge of its grid at n = 10000, "
    ):
        found = fit(density_errors([0.125, 0.18, 0.25, 0.35, 0.5]), best_over="h", bound=-0.8)
    assert found["verdict"] == "inconclusive" and "edge" in found["note"]
    coarse = density_errors(8.0 ** np.arange(-3, 1), 2000).isel(n=slice(2, None))
    assert fit(coarse, best_over="h", bound=-0.8)["verdict"] == "inconclusive"


def test_a_stated_log_factor():
    data = errors(np.log(SIZES) ** 2 / SIZES, 500)
    found = fit(data, log_power=2, bound=-1)
    assert found["verdict"] == "matches-bound" and found["log_c_low"] < 2 < found["log_c_high"]
    assert list(found[["slope", "constant", "envelope"]]) == pytest.approx([-1, 1, 1], rel=0.15)
    z = noise(n=N, p=[10, 100, 1000, 10_000])
    lasso = z * (np.log(z.p) / z.n) ** 0.5
    table = cdrate.fit_rate(
        lasso, along=["n", "p"], log_power={"p": 0.5}, bound={"n": -0.5, "p": 0}
    )
    assert set(table["verdict"]) == {"matches-bound"}


def test_exponential_decay_and_the_suggestion_of_it():
    n = np.array([1000, 2000, 4000, 6000, 8000])
    data = errors(5 * np.exp(-n / 1000), 200, sizes=n)
    assert 'try form = "exponential"' in fit(data)["note"]
    found = fit(data, form="exponential")
    assert found["verdict"] == "slope-only"
    assert list(found[["slope", "constant"]]) == pytest.approx([-0.001, 5], rel=0.1)
    verdicts = [fit(data, form="exponential", bound=b)["verdict"] for b in (-5e-4, -1e-3, -2e-3)]
    assert verdicts == ["faster-than-bound", "matches-bound", "slower-than-bound"]
    assert cdrate.plot_rate(data, form="exponential", bound=-1e-3).get_xscale() == "linear"
    power = fit(errors(n**-2.0, 200, sizes=n), form="exponential")
    assert power["verdict"] == "inconclusive" and 'try form = "power"' in power["note"]


def test_the_sample_size_for_an_error_and_for_power():
    z = noise(1000, normal, n=N)
    found = cdrate.sample_size(z / z.n**0.5, "error", 0.03, statistic="rms").iloc[0]
    assert 900 < found["size_low"] < 0.03**-2 < found["size_high"] < 1400
    rejects = z + 0.05 * z.n**0.5 > stats.norm.ppf(0.95)
    found = cdrate.sample_size(rejects, "error", 0.5).iloc[0]
    assert 900 < found["size_low"] < (stats.norm.ppf(0.95) / 0.05) ** 2 < found["size_high"] < 1400
    assert any(
        re.match(r"n = 1\d{3}", text)
        for text in legend(cdrate.plot_sample_size(rejects, "error", 0.5))
    )
    for target, side in ((1e-4, "above"), (1, "below")):
        beyond = cdrate.sample_size(z / z.n**0.5, "error", target, statistic="rms").iloc[0]
        assert np.isnan(beyond["size"]) and f"stays {side} the target" in beyond["note"]


def test_a_share_that_jumps_has_the_whole_step_for_its_interval():
    z = noise(n=N)
    found = cdrate.sample_size((z > 0) & (z.n > 1000), "error", 0.9).iloc[0]
    assert list(found[["size_low", "size_high"]]) == pytest.approx([400, 1600])


def test_the_limit_law_beside_theorys(rate_store):
    ds = cdrate.open(rate_store).sel(schedule="tuned", m=2)
    ax = cdrate.plot_limit_law(ds, "delta_limit")
    *sizes, predicted = (np.median(line.get_xdata()) for line in ax.lines)
    expected = (ds.delta_limit * ds.n**0.5).median("seed")
    np.testing.assert_allclose(sizes, expected, rtol=0.05)
    constant = cdrate.fit_rate(ds, "delta_limit")["predicted_constant"][0]
    assert predicted == pytest.approx(constant, rel=0.03) and "predicted by theory" in legend(ax)
    assert "predicted by theory" not in legend(
        cdrate.plot_limit_law(ds, "delta_limit", exponent="1/3")
    )


def test_a_setting_keeps_a_name_that_a_new_column_wants():
    z = noise(20, n=N, form=["a", "b"], along=["x"], size=[3])
    table = cdrate.fit_rate(z / z.n)
    assert list(table["form"]) == ["a", "b"] and set(table["form_"]) == {"power"}
    assert set(table["along"]) == {"x"} and set(table["along_"]) == {"n"}
    assert set(cdrate.sample_size(z / z.n, "error", 1e-3)["size"]) == {3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"towards": "0"}, "towards: '0' is not known"),
        ({"bound": {"q": 1}}, "bound: 'q' is not an axis of this fit"),
        ({"bound": "fast"}, "is not a slope"),
        ({"best_over": "n"}, "runs over n itself"),
        ({"best_over": "hh"}, "did you mean 'h'"),
        ({"form": "exp"}, "use one of: power, exponential"),
        ({"log_powers": 1}, "did you mean 'log_power'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(cdrate.InputError, match=message):
        cdrate.rate_curve(noise(5, n=N, h=[1, 2]), **options)


def test_shares_that_reach_one_are_fitted_and_their_sizes_drawn_against_a_setting(cli, tmp_path):
    counts = np.array(
        [
            [0, 0, 7, 38, 50, 50, 50],
            [0, 4, 36, 50, 50, 50, 50],
            [0, 0, 37, 50, 50, 50, 50],
            [1, 18, 47, 50, 50, 50, 50],
        ]
    )
    coords = {"signal/noise": [1, 2, 3, 4], "n": 125 * 2 ** np.arange(7), "seed": range(50)}
    hits = xr.DataArray(1.0 * (np.arange(50) < counts[..., None]), coords, name="hit")
    assert (cdrate.fit_rate(hits, statistic="mean")["lack_of_fit_p"] < 0.05).all()
    (ax,) = cdrate.figure(hits, "sample-size-signal/noise", target=0.9).axes
    assert list(ax.lines[1].get_ydata()) == list(cdrate.sample_size(hits, "hit", 0.9)["size"])
    hits.to_dataframe().to_csv("hits.csv")
    cli("plot", "hits.csv", "--values", "hit", "--target", 0.9, "--format", "png")
    assert (tmp_path / "hits/sample-size-signal_noise.png").exists()
