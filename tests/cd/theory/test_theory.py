"""`cdrate.theory` against the reference values, and against runs."""

import json

import numpy as np
import pytest
from scipy import special, stats

import cdrate
from builders import EXACT, PAPER_THETA, run, settings, study
from cdrate.cd.schedules import Logarithmic, Power
from cdrate.cd.theory.constants import kernel_slope, kernel_slope_bound, operator_norm
from cdrate.cd.theory.horizon import Clock
from cdrate.cd.theory.response import LinearRun
from cdrate.families import Fvbm, Ising
from cdrate.foundation.normal import GaussianNorm
from cdrate.inference.drift import population_drift
from cdrate.inference.equation import drift_jacobian
from cdrate.kernels import KERNELS
from members import DISCRETE, SITE_KERNELS

TWO = EXACT["fvbm2"]
PAPER = {"schedules": {"paper": {"eta0": 1.0}}, "cd": {"steps": 1000, "burn_in": 50}}


def groups(**changes):
    return cdrate.theory(study(**changes))["groups"]


def holds(group):
    return {item["assumption"]: item["holds"] for item in group["assumptions"]}


def test_the_papers_model():
    table = Fvbm(p=2).tables.states
    np.testing.assert_allclose(table.probabilities(PAPER_THETA), TWO["probabilities"], atol=1e-7)
    assert special.logsumexp(table.energy(PAPER_THETA)) == pytest.approx(TWO["log_partition"])
    np.testing.assert_allclose(
        np.linalg.eigvalsh(table.fisher(PAPER_THETA)), TWO["fisher_eigenvalues"], atol=1e-7
    )
    for group in groups(grid__m=[1, 2, 4]):
        rates = TWO["drift_eigenvalues_by_m"][str(group["key"]["m"])]
        np.testing.assert_allclose(group["sandwich"]["drift_rates"], rates, atol=1e-7)
        assert group["constants"]["scope"] == "local"
        assert group["constants"]["alpha"] == pytest.approx(TWO["alpha_at_theta"])
        for name, value in TWO["sqrt_n_delta_limit"].items():
            assert group["sandwich"]["sqrt_n_delta"][name] == pytest.approx(value, abs=0.015)


@pytest.mark.parametrize(
    ("name", "model"),
    [("fvbm2", {"family": "fvbm", "p": 2}), ("ising_3x3_open", {"family": "ising", "rows": 3, "cols": 3}),
     ("ergm_4_nodes", {"family": "ergm", "nodes": 4})],
)  # fmt: skip
def test_sandwich_traces(name, model):
    exact = EXACT[name]
    traces = {int(m): trace for m, trace in exact["trace_sandwich_by_m"].items()}
    for group in groups(model=model | {"theta": exact["theta"]}, grid__m=list(traces)):
        assert group["sandwich"]["trace"] == pytest.approx(traces[group["key"]["m"]], abs=1e-5)
        assert group["sandwich"]["trace_inverse_fisher"] == pytest.approx(
            exact["trace_inverse_fisher"], abs=1e-5
        )


@pytest.mark.parametrize("kernel", SITE_KERNELS)
def test_the_jacobian_is_the_drifts_derivative(kernel):
    model, theta = DISCRETE["ergm"]
    drift = population_drift(model, KERNELS[kernel](), 2, theta)
    numerical = drift_jacobian(drift.means, theta, 1e-6)
    np.testing.assert_allclose(drift.at_the_truth(theta).jacobian, numerical, atol=1e-6)


@pytest.mark.parametrize("radius", ["1.5", "2.0"])
def test_the_theorems_constants(radius):
    exact = TWO["theorem_constants_by_radius"][radius]
    below, least = groups(
        cd__radius=float(radius),
        cd__boundary="freeze",
        grid__m=[exact["m_min"] - 1, exact["m_min"]],
    )
    constants = least["constants"]
    assert {name: constants[name] for name in exact} == pytest.approx(exact, rel=1e-3)
    assert (
        all(holds(least).values()) and not holds(below)["m"] and below["constants"]["K_m"] is None
    )
    mixing = np.sqrt(3) * constants["L"] * constants["alpha"] ** exact["m_min"]
    assert constants["K_m"] == pytest.approx(
        (1 + mixing) / (constants["lambda"] - mixing) + float(radius) / 2**0.5
    )
    assert constants["K_direct"] == pytest.approx(1 + (1 + mixing) / (constants["lambda"] - mixing))
    assert least["by_n"][0]["b_nm"] == pytest.approx((1 + mixing) * 100**-0.25)


@pytest.mark.parametrize("kernel", SITE_KERNELS)
def test_sparse_alpha_and_the_bound_on_zeta(kernel, monkeypatch):
    table, theta = Ising(rows=2, cols=4).tables.states, np.array([0.1, 0.3])
    sparse = operator_norm(table, KERNELS[kernel](), theta)
    monkeypatch.setattr("cdrate.cd.theory.constants.DENSE_STATES", 256)
    assert sparse == pytest.approx(operator_norm(table, KERNELS[kernel](), theta))
    model, theta = DISCRETE["fvbm"]
    assert (
        0
        < kernel_slope(model.tables.states, KERNELS[kernel](), theta)
        <= kernel_slope_bound(model.tables.states, KERNELS[kernel]().scan)
    )


def test_zeta_of_one_unit_is_twice_the_logistic_slope():
    assert kernel_slope(
        Fvbm(p=1).tables.states, KERNELS["gibbs-random"](), np.zeros(1)
    ) == pytest.approx(0.5)


def test_failing_assumptions_are_named():
    assert not holds(groups(cd__kernel="metropolis", cd__radius=2.0)[0])["A5"]
    assert not holds(groups(cd__radius=0.5)[0])["A2"]
    assert not holds(groups(schedules={"log": {"kind": "log", "eta0": 1.0}})[0])["A6"]
    gaussian = groups(
        model={"family": "gaussian", "theta": [0, 1]}, schedules={"auto": {"auto": True}}
    )[0]
    assert not holds(gaussian)["A1"] and gaussian["sandwich"]["trace"] == pytest.approx(2)


@pytest.mark.parametrize("d", [1, 3, 150])
def test_quantiles_of_a_norm(d):
    norm = GaussianNorm(4 * np.eye(d))
    assert [norm.quantile(0.1), norm.quantile(0.9)] == pytest.approx(
        2 * stats.chi(d).ppf([0.1, 0.9]), rel=1e-5
    )
    assert norm.mean() == pytest.approx(2 * stats.chi(d).mean())


def test_the_clock():
    assert Clock(Power(eta0=1)).log10_steps(5000) == pytest.approx(
        (5000 - np.euler_gamma) / np.log(10), rel=1e-5
    )
    assert Clock(Power(eta0=0.1, power=0)).log10_steps(1e5) == pytest.approx(6, abs=1e-3)
    assert (
        Clock(Power(eta0=1, power=2)).log10_steps(2)
        == Clock(Logarithmic(eta0=1)).log10_steps(50)
        == np.inf
    )


@pytest.mark.parametrize("recursion_seconds", [0.5, 0])
def test_the_papers_floor_and_horizon(recursion_seconds, monkeypatch):
    monkeypatch.setattr("cdrate.cd.theory.outlook.MAX_RECURSION_SECONDS", recursion_seconds)
    for group in groups(**PAPER, grid__m=[2, 4]):
        entry, exact = (
            group["by_n"][-1],
            TWO["paper_run_at_infinite_n_by_m"][str(group["key"]["m"])],
        )
        assert entry["floor"] == pytest.approx(
            exact["delta"], rel=1e-6 if recursion_seconds else 0.15
        )
        assert (
            not entry["converges"]
            and entry["log10_steps_needed"] > 50
            and entry["log10_steps_suggested"] < 3
        )


def test_run_warns_first_and_measures_the_predicted_floor(store, client):
    with pytest.warns(cdrate.CdrateWarning) as caught:
        ds = run(store, client, **PAPER, grid__n=[10**8])
    assert any("level off near 0.227" in str(warning.message) for warning in caught)
    split = cdrate.split_error(ds).iloc[0]
    assert split["delta"] == pytest.approx(split["predicted_floor"], rel=1e-3)
    assert split["optimisation"] > 100 * split["sampling"] > 1e4 * split["cd_against_mle"]


@pytest.mark.parametrize(
    "model",
    [
        {"family": "ising", "rows": 2, "cols": 3, "theta": [0.1, 0.5]},
        {"family": "ising", "rows": 5, "cols": 5, "theta": [0.1, 0.2]},
    ],
)
def test_the_automatic_schedule_converges_and_is_recorded(store, client, model):
    grid = {"n": [500], "m": [1], "seeds": 6}
    ds = run(
        store,
        client,
        model=model,
        grid=grid,
        schedules={"auto": {"auto": True}},
        cd={"steps": 3000, "burn_in": 1000},
    )
    assert (
        np.linalg.norm(ds.theta_bar - ds.theta_limit, axis=-1).mean() < 0.25 * ds.delta_limit.mean()
    )
    recorded = json.loads(ds.attrs["theory"])["groups"][0]["schedule"]
    explicit = {"auto": {"eta0": recorded["eta0"], "offset": recorded["offset"]}}
    again = run(
        store.with_name("explicit.zarr"),
        client,
        model=model,
        grid=grid,
        schedules=explicit,
        cd={"steps": 3000, "burn_in": 1000},
    )
    assert (again.delta == ds.delta).all()


def test_the_proofs_inequalities_hold_where_the_theorem_applies(store, client):
    ds = run(
        store,
        client,
        grid={"n": [100, 10**12], "m": [2, 40], "seeds": 3},
        schedules={"gentle": {"eta0": 200.0, "offset": 1500}},
        cd={"steps": 3000, "boundary": "freeze", "radius": 1.5},
        theory={"diagnose": True},
    )
    slack = (
        cdrate.proof_slack(ds)
        .assign(check=lambda table: table["check"].str[:4])
        .set_index(["m", "n", "check"])
    )
    covered = slack.loc[40, 10**12]
    assert (
        covered.loc[["(12)", "(13)", "(14)", "(15)", "(22)", "(23)", "(18)", "(19)"], "holds"] == 1
    ).all()
    assert covered.loc["(14)", "vacuous"] == "" and 0 < covered.loc["(20)", "observed"] < 1
    assert slack.loc[(40, 100, "(12)"), "holds"] < 1
    assert (
        "covers all" in slack.loc[(40, 100, "(20)"), "vacuous"]
        and "a_m" in slack.loc[(2, 100, "(20)"), "vacuous"]
    )
    # At this n a step has no noise, so the exact drift must be the change that the trajectory shows.
    cell = {"m": 40, "n": 10**12, "seed": 0}
    path, stored = cdrate.replay(store, cell, trajectory=True)["trajectory"], ds.sel(cell).squeeze()
    squares = ((path.filter(like="theta[").to_numpy() - stored.theta_mle.values) ** 2).sum(axis=1)
    assert squares[9] - squares[8] == pytest.approx(float(stored.drift.sel(t=10)), rel=1e-3)


@pytest.mark.parametrize("averaged", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_the_linear_response_is_the_recursions(weighted, averaged):
    jacobian, noise = np.array([[0.3, 0.2], [-0.1, 0.05]]), np.array([[1.0, 0.3], [0.3, 2.0]])
    schedule = Power(eta0=2, offset=3, power=0.7)
    run = settings(Fvbm(p=1), steps=3000, burn_in=700, schedule=schedule, weighted=weighted)
    etas = schedule.rates(np.arange(1.0, 3001))
    weights = (np.arange(1, 3001) >= 700) * (etas if weighted else 1.0)
    weights = weights / weights.sum() if averaged else np.arange(3000) == 2999
    carried, expected = np.zeros((2, 2)), np.zeros((2, 2))
    for eta, weight in zip(etas[::-1], weights[::-1], strict=True):
        carried = carried + weight * np.eye(2)
        expected += eta**2 * carried @ noise @ carried.T
        carried = carried @ (np.eye(2) - eta * jacobian)
    found = LinearRun(jacobian).noise_covariance(run, noise, 3000, averaged)
    np.testing.assert_allclose(found, expected, rtol=0.02)
