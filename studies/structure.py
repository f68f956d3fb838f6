"""Recovering a graph from spins, by an l1 penalty and a threshold (Vuffray et al., 2016)."""

import networkx
import numpy as np

import cdrate

SPINS = 16
ALL_PAIRS = cdrate.Model(family="spins", p=SPINS)


def recover(rng, n, coupling, estimator):
    graph = networkx.random_regular_graph(3, SPINS, seed=int(rng.integers(2**31)))
    theta = np.r_[np.zeros(SPINS), rng.choice([-coupling, coupling], graph.number_of_edges())]
    sample = cdrate.Model(family="spins", edges=graph).sample(theta, n, rng)
    l1 = 0.5 * np.sqrt(np.log(SPINS) / n)
    couplings = ALL_PAIRS.fit(sample, {"kind": estimator, "l1": l1})[SPINS:]
    is_an_edge = networkx.to_numpy_array(graph, range(SPINS))[np.triu_indices(SPINS, 1)] > 0
    return {"recovered": np.array_equal(np.abs(couplings) > coupling / 2, is_an_edge)}
