"""The measures of Morris, White & Crowther (2019), against the formulas of their Table 6."""

import numpy as np
import pytest
import xarray as xr

import cdrate


def test_every_measure_and_its_monte_carlo_error():
    rng = np.random.default_rng(0)
    estimates, ses = rng.normal(0.55, 0.3, 400), rng.uniform(0.2, 0.3, 400)
    estimates[[3, 7, 50]] = np.nan
    data = xr.Dataset({"b": ("seed", estimates), "s": ("seed", ses)}, {"seed": range(400)})
    found = cdrate.performance(data, "b", 0.5, se="s").iloc[0]
    b, s = (np.delete(each, [3, 7, 50]) for each in (estimates, ses))
    n, z = len(b), 1.959963984540054
    empirical = np.sqrt(np.sum((b - b.mean()) ** 2) / (n - 1))
    mse, model = np.sum((b - 0.5) ** 2) / n, np.sqrt(np.sum(s**2) / n)
    spread = np.var(s**2, ddof=1)
    expected = {
        "bias": (b.mean() - 0.5, empirical / np.sqrt(n)),
        "empirical_se": (empirical, empirical / np.sqrt(2 * (n - 1))),
        "mse": (mse, np.sqrt(np.sum(((b - 0.5) ** 2 - mse) ** 2) / (n * (n - 1)))),
        "model_se": (model, np.sqrt(spread / (4 * n * model**2))),
        "relative_error": (
            100 * (model / empirical - 1),
            100 * model / empirical * np.sqrt(spread / (4 * n * model**4) + 1 / (2 * (n - 1))),
        ),
    }
    for name, hits in (
        ("coverage", (b - z * s <= 0.5) & (b + z * s >= 0.5)),
        ("debiased_coverage", (b - z * s <= b.mean()) & (b.mean() <= b + z * s)),
        ("power", abs(b / s) >= z),
    ):
        expected[name] = (hits.mean(), np.sqrt(hits.mean() * (1 - hits.mean()) / n))
    for name, pair in expected.items():
        assert (found[name], found[f"{name}_mcse"]) == pytest.approx(pair, rel=1e-12)
    assert (found["used"], found["lost"]) == (397, 3)


def test_a_truth_that_is_a_setting_and_runs_that_failed(run_function):
    def mean(rng, n, mu, power):
        data = rng.normal(mu, size=n)
        if data[0] > mu + 1.5:
            raise RuntimeError("no convergence")
        return {"estimate": data[1:].mean(), "se": (n - 1) ** -0.5}

    ds = run_function(mean, {"n": 26, "mu": [0.0, 2.0], "power": [1], "seeds": 500})
    table = cdrate.performance(ds, "estimate", "mu", se="se")
    assert list(table["lost"]) == list((ds.status == 3).sum("seed").values.ravel())
    assert (abs(table["bias"]) < 3 * table["bias_mcse"]).all() and set(table["power"]) == {1}
    assert list(table["power_"]) == pytest.approx([0.05, 1], abs=0.03)
    assert list(table["coverage"]) == pytest.approx([0.95, 0.95], abs=0.04)
    with pytest.raises(cdrate.InputError, match="did you mean 'estimate'"):
        cdrate.performance(ds, "estimat", 0)


def test_each_parameter_of_a_store(rate_store):
    ds = cdrate.open(rate_store).sel(schedule="tuned", m=2)
    table = cdrate.performance(ds, "theta_bar", "theta_true")
    np.testing.assert_allclose(table["bias"], cdrate.bias(ds)["bias"])
    assert "coverage" not in table
