"""CD on users' own observations: its estimates and errors, against ones worked out another way."""

import json
import tracemalloc

import networkx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.optimize import minimize
from scipy.special import expit, logit, logsumexp

import cdrate
from builders import EXACT
from cdrate.estimation import moments, sandwich, stepping
from cdrate.families import Ergm, Fvbm, GaussianMean, Ising, Sampler
from cdrate.foundation import progress
from cdrate.foundation.streams import stream
from cdrate.inference.drift import TableDrift
from cdrate.inference.gibbs_jacobian import gibbs_jacobian
from cdrate.kernels import KERNELS

pytestmark = pytest.mark.filterwarnings("error::cdrate.CdrateWarning")

FOUR = EXACT["fvbm4_one_dataset"]
STATES = np.repeat(Fvbm(p=4).tables.states.states, FOUR["counts"], axis=0)
EDGES_ONLY = {"family": "ergm", "terms": ["edges"]}


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr("cdrate.estimation.fitting.PRECISE_SECONDS", 0.2)
    monkeypatch.setattr("cdrate.estimation.machine_moments.USUAL_ENTRIES", 1e7)
    monkeypatch.setattr("cdrate.estimation.fitted_law.SWEEP_SECONDS", 2)


@pytest.fixture
def past_enumeration(monkeypatch):
    """Call it, and small models are treated as large ones."""

    def shrink():
        monkeypatch.setattr("cdrate.families.state_tables.MAX_STATES", 4)
        monkeypatch.setattr("cdrate.families.abilities.MAX_LUMPED_STATES", 4)
        monkeypatch.setattr("cdrate.families.custom.MOST_CALLS", 4)

    return shrink


def classes(rows, columns):
    """A mixture, for which no pairwise model is right."""
    rng = stream("classes")
    chances = expit(2 * rng.standard_normal((5, columns))).clip(0.05, 0.95)
    return (rng.random((rows, columns)) < chances[rng.integers(5, size=rows)]).astype(int)


def agree(found, right, estimates=0.3, errors=0.1):
    assert (np.abs(found["estimate"] - right["estimate"]) < estimates * right["se"]).all()
    np.testing.assert_allclose(found["se"], right["se"], rtol=errors)


def test_the_estimate_is_the_reference_limit_beside_the_mle(cli, tmp_path):
    pd.DataFrame(STATES, columns=list("abcd")).to_csv(tmp_path / "data.csv", index=False)
    printed = json.loads(cli("estimate", "data.csv", "--kernel", "metropolis", "--json").stdout)
    table = pd.DataFrame(printed["parameters"])
    assert list(table["parameter"][:2]) == ["a", "a:b"]
    np.testing.assert_allclose(table["mle"], FOUR["mle"], atol=1e-6)
    limit = FOUR["limit_by_kernel_and_m"]["metropolis"]["1"]
    np.testing.assert_allclose(table["estimate"], limit, atol=1e-5)
    assert (
        printed["read"] == "Read 350 rows of 4 columns (a, b, c, d), coded 0/1. Left out: nothing."
    )
    text = cli("estimate", "data.csv", "--exclude", "D", "--out", "t.csv", "--plot", "c.png").stdout
    assert "350 observations" in text and "Left out: column 'd'" in text
    assert len(pd.read_csv("t.csv")) == 6 and (tmp_path / "c.png").read_bytes()[1:4] == b"PNG"
    with pytest.raises(cdrate.InputError, match="this is an input"):
        cli("estimate", "data.csv", "--out", "./data.csv")


def test_counts_give_the_log_odds_ratio_with_woolfs_error():
    table = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "times": [70, 20, 15, 45]})
    fitted = cdrate.estimate(table, weights="times", level=0.9)
    ratio, error = np.log(70 * 45 / (20 * 15)), np.sqrt((1 / table["times"]).sum())
    right = [ratio, error, ratio / error, ratio - 1.644854 * error, ratio + 1.644854 * error]
    np.testing.assert_allclose(
        fitted.loc["a:b", ["estimate", "se", "z", "low", "high"]], right, 1e-6
    )
    assert fitted.attrs["n"] == 150
    assert fitted.equals(
        cdrate.estimate(table.loc[table.index.repeat(table["times"]), ["a", "b"]], level=0.9)
    )
    huge = cdrate.estimate(table[["a", "b"]], weights=table["times"] * 10**10)
    np.testing.assert_allclose(huge["se"], fitted["se"] / 10**5, rtol=1e-5)


def test_spin_coding_is_the_fit_of_a_family_of_spins():
    first, second = np.triu_indices(4)
    spins = cdrate.Family(4, [-1, 1], lambda s: np.where(first == second, 1, s[first]) * s[second])
    fitted = cdrate.estimate(2 * STATES.astype(int) - 1, coding="spin")
    np.testing.assert_allclose(
        fitted, cdrate.estimate(2 * STATES.astype(int) - 1, spins), atol=1e-5
    )
    assert "--coding spin" in cdrate.estimate(2 * STATES.astype(int) - 1).attrs["notes"][0]
    with pytest.raises(cdrate.InputError, match="coding"):
        cdrate.estimate(STATES, {"family": "ising", "rows": 2, "cols": 2}, coding="01")


def test_the_penalty_is_on_couplings_against_the_mean_log_likelihood():
    nested = STATES[STATES[:, 0] >= STATES[:, 1]]
    model, l2 = Fvbm(p=4), 0.02

    def energy(theta, states):
        return model.statistics(states) @ theta

    def likelihood(theta):
        return energy(theta, nested).mean() - logsumexp(energy(theta, model.tables.states.states))

    def pseudo_likelihood(theta):
        flipped = [energy(theta, nested ^ flip) for flip in np.eye(4, dtype=np.uint8)]
        return -np.logaddexp(0, flipped - energy(theta, nested)).sum(axis=0).mean()

    fitted = cdrate.estimate(nested, l2=l2, m=40)
    for column, gain in (("mle", likelihood), ("mple", pseudo_likelihood)):
        best = minimize(
            lambda theta, gain=gain: l2 / 2 * theta**2 @ model.couplings.is_coupling - gain(theta),
            np.zeros(10),
            tol=1e-9,
        )
        np.testing.assert_allclose(fitted[column], best.x, atol=1e-4)
    np.testing.assert_allclose(fitted["estimate"], fitted["mle"], atol=1e-4)
    with pytest.warns(cdrate.CdrateWarning, match="1 constant column"):
        padded = cdrate.estimate(np.insert(nested, 1, 0, axis=1), l2=l2, m=40)
    np.testing.assert_allclose(padded, fitted)
    assert list(padded.index[:2]) == ["x1", "x1x3"]


def test_a_pair_that_was_never_seen_is_not_called_significant():
    rare = np.zeros((400, 2), dtype=int)
    rare[:4, 0] = rare[4:8, 1] = 1
    assert abs(cdrate.estimate(rare, l2=0.01).loc["x1x2", "z"]) < 1


def test_an_error_of_zero_is_not_reported():
    """At theta = 0, two Metropolis steps always restore the parity of two units."""
    with pytest.warns(cdrate.CdrateWarning, match="could not be found"):
        fitted = cdrate.estimate([[0, 0], [0, 1], [1, 0], [1, 1]] * 20, kernel="metropolis", m=2)
    assert np.isnan(fitted.loc["x1x2", "se"])


def test_sandwich_and_bootstrap_errors_agree():
    agree(cdrate.estimate(STATES, errors="bootstrap"), cdrate.estimate(STATES), errors=0.3)


def test_robust_errors_past_enumeration_are_the_stacked_regressions():
    x = classes(1500, 17)
    fitted = cdrate.estimate(x, kernel="gibbs-random")
    positions = Fvbm(p=17).couplings.positions
    designs = np.zeros((17, len(x), len(fitted)))
    for unit in range(17):
        designs[unit][:, positions[unit]] = np.where(np.arange(17) == unit, 1, x)
    chances = expit(designs @ fitted["estimate"].to_numpy())
    scores = np.einsum("un,und->nd", x.T - chances, designs)
    flat = designs.reshape(-1, len(fitted))
    bread = np.linalg.inv((flat.T * (chances * (1 - chances)).ravel()) @ flat)
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=1e-7)
    np.testing.assert_allclose(fitted["se"], np.linalg.norm(scores @ bread, axis=0), rtol=1e-4)


@pytest.mark.parametrize(("kernel", "l2"), [("gibbs-sweep", 0), ("metropolis", 0.02)])
def test_a_simulated_machine_agrees_with_the_exact_one(past_enumeration, kernel, l2):
    options = {"kernel": kernel, "l2": l2, "coding": "spin"}
    exact = cdrate.estimate(classes(1500, 6), **options)
    past_enumeration()
    simulated = cdrate.estimate(classes(1500, 6), **options)
    agree(simulated, exact)
    assert simulated["mle"].isna().all() and "too many states" in simulated.attrs["notes"][0]


def test_the_errors_of_a_wide_table_agree_with_the_dense_ones(monkeypatch):
    options = {"kernel": "gibbs-random", "l2": 0.003, "coding": "spin"}
    dense = cdrate.estimate(classes(600, 18), **options)
    monkeypatch.setattr(sandwich, "MOST_DENSE_UNITS", 0)
    agree(cdrate.estimate(classes(600, 18), **options), dense, errors=0.15)


def test_a_wide_sparse_table_fits_and_says_whose_errors_it_gives():
    fitted = cdrate.estimate(stream().random((600, 70)) < 0.03, l2=0.01)
    assert fitted.attrs["converged"] and np.isfinite(fitted[["estimate", "se"]]).all(axis=None)
    assert "those of the pseudo-likelihood" in fitted.attrs["notes"][-1]


@pytest.mark.parametrize("n", [1, 2000])
def test_a_simulated_lattice_agrees_with_the_exact_one(past_enumeration, n):
    """One lattice has the model's errors. Many, from a mixture, have robust ones."""
    data = [[1, 1, 0, 0, 1, 1, 0, 1, 1, 0, 0, 0]] if n == 1 else classes(n, 12)
    lattice = {"family": "ising", "rows": 3, "cols": 4}
    exact = cdrate.estimate(data, lattice)
    past_enumeration()
    agree(cdrate.estimate(data, lattice), exact)


@pytest.mark.parametrize(("nodes", "copies"), [(5, 1), (5, 2), (5, 40), (12, 1)])
def test_the_error_of_one_networks_density_is_binomial(nodes, copies):
    pairs = nodes * (nodes - 1) // 2
    graph = networkx.gnm_random_graph(nodes, 2 * pairs // 5, seed=1)
    density = networkx.density(graph)
    error = (copies * pairs * density * (1 - density)) ** -0.5
    right = pd.DataFrame({"estimate": logit(density), "se": error}, index=["edges"])
    fitted = cdrate.estimate([graph] * copies, EDGES_ONLY)
    agree(fitted, right, estimates=0.1, errors=1e-5 if nodes == 5 else 0.08)
    assert fitted.attrs["errors"] == "model-based sandwich"


def test_the_parametric_bootstrap_drops_and_counts():
    fitted = cdrate.estimate([1, 0, 0, 0, 0, 0], EDGES_ONLY, errors="bootstrap", resamples=100)
    dropped = int(fitted.attrs["notes"][-1].split()[0])
    assert abs(dropped - 100 * (5 / 6) ** 6) < 4 * 4.7
    assert fitted.attrs["errors"] == "parametric bootstrap" and 0.4 < fitted["se"].item() < 0.8


def test_networks_that_differ_more_than_the_model_allows_widen_the_errors():
    graphs = [networkx.gnm_random_graph(6, edges, seed=0) for edges in (1, 2, 13, 14) * 2]
    with pytest.warns(cdrate.CdrateWarning, match="more than the model allows"):
        assert cdrate.estimate(graphs, EDGES_ONLY)["se"].item() > 2 * (8 * 15 / 4) ** -0.5


def test_degeneracy_is_warned_of_where_it_is_and_only_there():
    assert not cdrate.estimate(networkx.florentine_families_graph(), "ergm").attrs["degenerate"]
    with pytest.warns(cdrate.CdrateWarning) as caught:
        fitted = cdrate.estimate(networkx.karate_club_graph(), "ergm")
    assert fitted.attrs["degenerate"] and "far denser" in str(caught[0].message)


def test_no_estimate_is_claimed_only_with_evidence():
    with pytest.raises(cdrate.InputError, match=r"triangles has its least .* no finite estimate"):
        cdrate.estimate(networkx.path_graph(5), "ergm")
    with pytest.raises(cdrate.InputError, match="MLE may or may not exist"):
        cdrate.estimate(networkx.path_graph(9), "ergm")
    assert cdrate.estimate(networkx.path_graph(5), "ergm", l2=0.1).loc["triangles", "estimate"] < 0
    # Every spin agrees with its neighbours' majority, though the lattice is not uniform.
    halves = np.repeat([[0, 0, 1, 1]], 3, axis=0)
    for kernel in ("gibbs-random", "gibbs-sweep"):
        with pytest.raises(cdrate.InputError, match="MLE exists") as caught:
            cdrate.estimate(halves, "ising", layout="grid", kernel=kernel)
        assert "no finite estimate" not in str(caught.value)
    with pytest.warns(cdrate.CdrateWarning):
        assert not cdrate.estimate(halves, "ising", layout="grid", steps=8).attrs["converged"]


def chain(sizes, offsets):
    def phi(x):
        natural = np.column_stack([x.sum(axis=1), (x[:, 1:] * x[:, :-1]).sum(axis=1), x[:, 0]])
        return (natural + offsets) * sizes

    return cdrate.Family(4, [0, 1], phi, vectorized=True)


UNITS = [([1e-6] * 3, 0), ([1e6] * 3, 0), ([1e-6, 1e6, 1], 0), ([1e5, 1, 1e-4], [1e6, 0, -1e5])]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "gibbs-random"},
        {"kernel": "metropolis", "m": 3},
        {"errors": "bootstrap", "resamples": 4},
        None,
    ],
    ids=str,
)
def test_nothing_depends_on_a_statistics_units(past_enumeration, monkeypatch, options):
    if options is None:
        monkeypatch.setattr(moments, "JACOBIAN_VISITS", 2**14)
        past_enumeration()
    right = cdrate.estimate(STATES, chain(1, 0), **options or {"steps": 100})
    for sizes, offsets in UNITS[2:] if options is None else UNITS:
        fitted = cdrate.estimate(STATES, chain(sizes, offsets), **options or {"steps": 100})
        columns = ["estimate", "se", "mle", "mle_se", "mple"]
        rescaled = fitted[columns].mul(sizes, axis=0)
        np.testing.assert_allclose(rescaled, right[columns], atol=1e-5 if options else 0.01)


def test_the_units_of_a_statistic_too_rare_to_probe(past_enumeration, monkeypatch):
    def family(scale):
        def phi(x):
            return np.column_stack([x.sum(axis=1), scale * x.prod(axis=1)])

        return cdrate.Family(4, [0, 1], phi, vectorized=True)

    rows = [[0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 1, 0], [1, 1, 1, 0], [1, 1, 1, 1]]
    monkeypatch.setattr(moments, "PROBED_CONDITIONALS", 8)
    for limit in ("JACOBIAN_VISITS", "REPEAT_SECONDS", "MOST_SECONDS"):
        monkeypatch.setattr(moments, limit, 1)
    past_enumeration()
    with pytest.warns(cdrate.CdrateWarning):
        right, fitted = (
            cdrate.estimate(rows, family(scale), weights=[300, 80, 20, 4, 3], steps=20)
            for scale in (1, 2.0**-20)
        )
    assert sandwich.ROUGH in fitted.attrs["warnings"]
    agree(fitted[["estimate", "se"]].mul([1, 2.0**-20], axis=0), right, 0.01, 0.01)


def test_a_run_that_is_stuck_or_cut_short_is_not_converged(monkeypatch, past_enumeration):
    data = classes(20_000, 9)
    lattice = {"family": "ising", "rows": 3, "cols": 3}
    past_enumeration()
    assert cdrate.estimate(data, lattice, steps=100).attrs["converged"]
    monkeypatch.setattr(stepping, "FIRST_ETA", 1e-9)
    with pytest.warns(cdrate.CdrateWarning, match="raise steps"):
        stuck = cdrate.estimate(data, lattice, steps=100)
    assert not stuck.attrs["converged"] and stuck.attrs["steps"] == 100


def test_the_gaussian_estimate_is_the_sample_mean_wherever_it_lies():
    states = GaussianMean().sample(np.array([3e9, -1.0]), 400, stream())
    fitted = cdrate.estimate(states, "gaussian")
    np.testing.assert_allclose(fitted["estimate"], states.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(fitted["se"], states.std(axis=0, ddof=1) / 20, rtol=1e-5)


def test_progress_goes_to_standard_error_unless_it_is_turned_off(monkeypatch, capsys):
    monkeypatch.setattr(progress, "FIRST_WORD_SECONDS", 0)
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    for shown in (True, False):
        cdrate.estimate(STATES, errors="bootstrap", resamples=3, progress=shown)
        printed = capsys.readouterr()
        assert not printed.out and ("bootstrap" in printed.err) == shown


def test_the_picture_holds_the_couplings():
    fitted = cdrate.estimate(pd.DataFrame(STATES, columns=["$a", "b$", "c", "d"]))
    ax = cdrate.plot_couplings(fitted)
    ax.figure.canvas.draw()
    matrix = ax.images[0].get_array()
    assert matrix[1, 3] == matrix[3, 1] == fitted.loc["b$:d", "estimate"]
    with pytest.raises(cdrate.InputError, match="sorted or cut"):
        cdrate.plot_couplings(fitted.sort_values("z"), ax=ax)
    draws = Sampler.choose(Ising(rows=2, cols=2), np.array([0.1, 0.3])).draw(200, stream())
    lattice = cdrate.estimate(draws.expanded().reshape(-1, 2, 2), "ising")
    assert [label.get_text() for label in cdrate.plot_couplings(lattice).get_yticklabels()] == list(
        lattice.index
    )
    pyplot.close("all")


def test_a_model_that_has_classes_but_no_table_gets_its_mle(monkeypatch):
    data, lattice = classes(2000, 9), {"family": "ising", "rows": 3, "cols": 3}
    exact = cdrate.estimate(data, lattice, kernel="metropolis", m=4)
    monkeypatch.setattr("cdrate.families.state_tables.MAX_STATES", 4)
    lumped = cdrate.estimate(data, lattice, kernel="metropolis", m=4)
    agree(lumped, exact)
    np.testing.assert_allclose(lumped[["mle", "mle_se"]], exact[["mle", "mle_se"]], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::cdrate.CdrateWarning")
def test_a_penalty_makes_a_lumped_models_fit_finite():
    """A path has no triangle, so its MLE is infinite. Seven nodes have classes, but no table."""
    fitted = cdrate.estimate(networkx.path_graph(7), "ergm", l2=1.0, kernel="gibbs-random", m=400)
    table, mle = Ergm(nodes=7).tables.classes, fitted["mle"].to_numpy()
    np.testing.assert_allclose([6, 0] - table.probabilities(mle) @ table.phi, mle, atol=1e-8)
    assert not fitted.attrs["simulated"]  # as a study's limit on this model is not
    np.testing.assert_allclose(fitted["estimate"], mle, atol=1e-3)  # chains this long have mixed


def test_a_penalty_on_a_family_whose_zero_is_no_law():
    data = stream("pairs").normal(size=(300, 2))
    fitted = cdrate.estimate(data, "precision", l2=1e-3, steps=60)
    exact = np.linalg.inv(data.T @ data / 300)[np.triu_indices(2)]
    np.testing.assert_allclose(fitted["estimate"], exact, atol=0.05)


@pytest.mark.parametrize(
    ("kernel", "m"), [("gibbs-sweep", 1), ("gibbs-sweep", 2), ("gibbs-random", 3)]
)
@pytest.mark.parametrize("model", [Fvbm(p=4), Ergm(nodes=4)], ids=["fvbm", "ergm"])
def test_the_one_pass_jacobian_equals_differences(kernel, m, model):
    rng = np.random.default_rng(0)
    table = model.tables.states
    weights = rng.multinomial(30, np.ones(len(table)) / len(table)) / 30
    drift = TableDrift(table, KERNELS[kernel](), m, weights)
    theta = 0.5 * rng.normal(size=model.dimension)
    jacobian, psi = gibbs_jacobian(drift, theta)
    np.testing.assert_allclose(jacobian, drift.jacobian(theta), atol=1e-7)
    np.testing.assert_allclose(psi, drift.psi(theta)[weights > 0], atol=1e-12)


def test_many_sweeps_do_not_hold_a_law_for_each_visit():
    """Those 12,000 laws would take 200 MB here, and 8 GB on 16 columns."""
    data = classes(500, 12)
    cdrate.estimate(data[:, :3], m=1000)  # compiles
    tracemalloc.start()
    try:
        fitted = cdrate.estimate(data, {"family": "ising", "rows": 1, "cols": 12}, m=1000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6
    np.testing.assert_allclose(fitted["estimate"], fitted["mle"], atol=1e-4)


def test_a_large_networks_errors_are_those_of_a_coin_and_a_degenerate_fit_is_marked(cli, tmp_path):
    graph = networkx.gnp_random_graph(100, 0.05, seed=1)
    fitted = cdrate.estimate(graph, {"family": "ergm", "terms": ["edges"]}, progress=False)
    edges = graph.number_of_edges()
    assert fitted.se.item() == pytest.approx((edges * (1 - edges / 4950)) ** -0.5, rel=0.15)
    assert "degenerate" not in fitted
    networkx.write_gml(networkx.karate_club_graph(), tmp_path / "club.gml")
    with pytest.warns(cdrate.CdrateWarning) as heard:
        shown = cli("estimate", "club.gml", "--family", "ergm", "--out", "club.csv").stdout
    assert not any("raise m" in str(each.message) for each in heard)
    assert "is degenerate" in " ".join(shown.split()) and "degenerate" in pd.read_csv("club.csv")
    with pytest.warns(cdrate.CdrateWarning):
        found = json.loads(cli("estimate", "club.gml", "--family", "ergm", "--json").stdout)
    assert found["degenerate"] and all(row["degenerate"] for row in found["parameters"])
