"""Any loss, its bound and its predicted line; and the signed bias."""

import numpy as np
import pytest
from scipy import stats

import cdrate
from builders import PAPER_THETA, run
from cdrate.api.analysis import fitted
from cdrate.families import Fvbm, GaussianMean


def by_hand(name, estimate):
    table = Fvbm(p=2).tables.states
    true_law, law = table.probabilities(PAPER_THETA), table.probabilities(estimate)
    miss = estimate - PAPER_THETA
    return {
        "euclidean": np.sqrt(miss @ miss),
        "sup": np.abs(miss).max(),
        "squared": miss @ miss,
        "kl": stats.entropy(true_law, law),
        "tv": np.abs(true_law - law).sum() / 2,
    }[name]


@pytest.fixture
def tuned(rate_store):
    return cdrate.open(rate_store).sel(schedule="tuned", m=2)


@pytest.mark.parametrize(
    ("loss", "order"), [("euclidean", 1), ("sup", 1), ("squared", 2), ("kl", 2), ("tv", 1)]
)
def test_each_loss_with_its_bound_and_its_line(tuned, loss, order):
    (fit,) = fitted(tuned, "delta", loss=loss)
    np.testing.assert_allclose(
        fit.values[0], [by_hand(loss, row) for row in tuned.theta_bar.values[0]]
    )
    assert (
        fit.bound == -order / 3
        and fit.verdict == "faster-than-bound"
        and fit.slope.side(-order / 2) == 0
    )
    for statistic in ("median", "mean"):
        curve = cdrate.rate_curve(tuned, "delta_limit", loss=loss, statistic=statistic)
        assert (abs(curve["value"] - curve["predicted"]) < 3.5 * curve["se"]).all()


def test_the_mean_kl_of_an_efficient_estimator_is_d_over_2n(tuned):
    fit = cdrate.fit_rate(tuned, "delta_mle", loss="kl", statistic="mean").iloc[0]
    assert (fit["predicted_constant"], fit["predicted_slope"]) == pytest.approx((1.5, -1), rel=1e-3)


def test_the_bound_follows_a_users_function(tuned):
    def bound(loss):
        return cdrate.fit_rate(tuned, "delta", loss=loss)[["bound", "verdict"]].iloc[0].tolist()

    assert bound(lambda estimate, truth: abs(estimate - truth)[0] ** 3) == [-1, "faster-than-bound"]
    assert np.isnan(bound(lambda estimate, truth: 1 + abs(estimate - truth).sum())[0])
    with pytest.raises(cdrate.InputError, match="return one number"):
        bound(lambda estimate, truth: estimate - truth)
    with pytest.raises(cdrate.InputError, match="no estimate behind 'movement'"):
        cdrate.fit_rate(tuned, "movement", loss="sup")
    with pytest.raises(cdrate.InputError, match="all its parameters"):
        cdrate.fit_rate(tuned.isel(param=[0, 1]), loss="kl")


def test_a_missing_estimate_never_has_zero_loss(store, client):
    ds = run(store, client, grid={"n": [8, 20], "m": 1, "seeds": 20}, cd={"steps": 2})
    missing = np.isinf(ds.delta_mle.values).squeeze()
    assert 0 < missing.sum() < missing.size
    for loss in ("squared", "tv", lambda estimate, truth: np.nansum((estimate - truth) ** 2)):
        np.testing.assert_array_equal(
            np.isinf(fitted(ds, "delta_mle", loss=loss)[0].values), missing
        )
    assert list(cdrate.bias(ds, "delta_mle")["missing"][::3]) == list(missing.sum(axis=1))


def test_losses_between_laws_need_only_the_store_of_a_users_family(store, client, cli):
    pair = cdrate.Family(2, [0, 1], lambda x: [x[0], x[0] * x[1], x[1]])
    ds = run(store, client, model={"family": pair, "theta": PAPER_THETA})
    expected = [by_hand("kl", row) for row in ds.theta_bar.values[0, 0, 0]]
    np.testing.assert_allclose(
        fitted(cdrate.open(store), "delta", loss="kl")[0].values[0], expected
    )
    assert "kl" in cli("fit", store, "--loss", "kl", "--format", "csv").stdout.splitlines()[1]


def test_divergences_keep_their_digits_near_the_truth_and_stay_finite_far_away():
    model, step = Fvbm(p=2), np.array([[1e-7, -2e-7, 1e-7]])
    near = model.divergences.kullback_leibler(PAPER_THETA + step, PAPER_THETA)
    assert near == pytest.approx(
        (step @ model.fisher(PAPER_THETA) @ step.T)[0] / 2, rel=1e-5, abs=0
    )
    assert 0.9 < model.divergences.total_variation(np.full((1, 3), -1e4), PAPER_THETA) < 1
    shifted = GaussianMean(rho=0.0).divergences.total_variation(np.array([[1.0, 0]]), np.zeros(2))
    assert shifted == pytest.approx(2 * stats.norm.cdf(0.5) - 1)


def test_the_signed_bias(rate_store):
    ds = cdrate.open(rate_store).sel(m=2)
    table = cdrate.bias(ds).set_index(["schedule", "n", "param"])
    misses = (ds.theta_bar - ds.theta_true).sel(schedule="tuned", n=1000, param="x1x2").values
    row = table.loc["tuned", 1000, "x1x2"]
    assert [row["bias"], row["se"]] == pytest.approx([misses.mean(), stats.sem(misses)])
    assert table.loc["tuned", "z"].abs().max() < 4 < table.loc["paper", "z"].abs().max()
