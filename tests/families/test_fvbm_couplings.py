"""The path scores that only `estimate` uses, against exact transition laws."""

import numpy as np
import pytest

from cdrate.families import Fvbm
from cdrate.foundation.streams import stream
from cdrate.inference.drift import TableDrift
from cdrate.inference.equation import drift_jacobian
from cdrate.kernels import KERNELS

SCANS = ["gibbs-sweep", "gibbs-random", "metropolis"]
CHAINS = 40_000


@pytest.mark.parametrize("name", SCANS)
def test_path_scores_give_the_drifts_jacobian(name):
    model, kernel = Fvbm(p=3), KERNELS[name]()
    theta = np.array([-0.6, 1.0, -0.7, 0.3, 0.8, -0.2])
    states = np.repeat(model.tables.states.states, CHAINS // 2, axis=0)
    change, scores = model.couplings.scored_walk(theta, states, kernel.scan, 2, stream(name))
    exact = drift_jacobian(
        TableDrift(model.tables.states, kernel, 2, np.full(8, 1 / 8)).means, theta, 1e-6
    )
    terms = change[:, None] * scores
    assert (np.abs(terms.mean(axis=2) - exact) < 4.5 * terms.std(axis=2) / len(states) ** 0.5).all()
