"""The compiled chains and path scores that only `estimate` uses, against exact transition laws."""

import numpy as np
import pytest

from cdrate.experiments.cd.theory.drift import apply_kernel, drift_jacobian, table_drift
from cdrate.families import Ergm, Fvbm, Potts
from cdrate.foundation.streams import stream
from cdrate.kernels import KERNELS

SCANS = ["gibbs-sweep", "gibbs-random", "metropolis"]
CHAINS = 40_000


@pytest.mark.parametrize("name", SCANS)
@pytest.mark.parametrize(
    ("model", "theta"),
    [
        (Ergm(nodes=5, terms=("triangles", "edges", "two-stars")), [0.7, 0.4, -0.3]),
        (Potts(rows=2, cols=3, periodic=True), [-0.4, 0.6]),
    ],
    ids=["ergm", "potts"],
)
def test_chains_have_the_kernels_exact_mean(model, theta, name):
    kernel, table, theta = KERNELS[name](), model.table, np.array(theta)
    start = 3 * len(table) // 7
    walker = model.single_chains.walker(kernel.scan, stream(name))
    states = walker.arrange(np.tile(table.states[start], (CHAINS, 1)))
    change = walker.walk(theta, states, 3)
    phi = model.statistics(states)
    np.testing.assert_allclose(change, (phi - table.phi[start]).sum(axis=0))
    exact = apply_kernel(table, kernel, 3, theta, table.phi)[start]
    assert (np.abs(phi.mean(axis=0) - exact) < 4 * phi.std(axis=0) / CHAINS**0.5).all()


def test_a_graph_wider_than_a_word_keeps_its_counts():
    model = Ergm(nodes=70, terms=("edges", "two-stars", "triangles"))
    states = (stream().random((2, model.site_count)) < 0.3).astype(np.uint8)
    before = model.total_statistics(states)
    walker = model.single_chains.walker(KERNELS["gibbs-sweep"]().scan, stream())
    change = walker.walk(np.array([-0.5, -0.01, 0.05]), states, 1)
    np.testing.assert_allclose(change, model.total_statistics(states) - before)


@pytest.mark.parametrize("name", SCANS)
def test_path_scores_give_the_drifts_jacobian(name):
    model, kernel = Fvbm(p=3), KERNELS[name]()
    theta = np.array([-0.6, 1.0, -0.7, 0.3, 0.8, -0.2])
    states = np.repeat(model.table.states, CHAINS // 2, axis=0)
    change, scores = model.couplings.scored_walk(theta, states, kernel.scan, 2, stream(name))
    exact = drift_jacobian(table_drift(model.table, kernel, 2, np.full(8, 1 / 8)), theta, 1e-6)
    terms = change[:, None] * scores
    assert (np.abs(terms.mean(axis=2) - exact) < 4.5 * terms.std(axis=2) / len(states) ** 0.5).all()
