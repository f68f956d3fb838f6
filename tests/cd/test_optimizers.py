"""The contract of a step rule: with `step` alone it runs on every path."""

from dataclasses import replace

import numpy as np
import pytest

from builders import settings
from cdrate.cd.run.paths import step_costs
from cdrate.cd.run.side_by_side import run_seeds
from cdrate.cd.run.simulation import simulate
from cdrate.cd.schedules.built_in import Power
from cdrate.families import Ising, Sampler
from cdrate.foundation.streams import stream
from cdrate.inference.drift import drift_on
from outsiders import Momentum

MODEL = Ising(rows=2, cols=2)
THETA = np.array([0.2, 0.3])
SCHEDULE = Power(eta0=0.05, power=0.0)


def iterates(run, dataset, path):
    return np.concatenate(
        [block.iterates for block in simulate(run, dataset, 0 * THETA, stream(), path)]
    )


@pytest.mark.parametrize("path", [*step_costs(settings(MODEL), 200), "numpy"])
@pytest.mark.parametrize("method", ["cd", "persistent", "minibatch"])
def test_momentum_without_decay_is_the_plain_step(path, method):
    dataset = Sampler.choose(MODEL, THETA, 2).draw(200, stream("data"))
    plain = settings(
        MODEL, steps=20, schedule=SCHEDULE, rule="project", radius=0.2, method=method, batch=9
    )
    own = replace(plain, optimizer=Momentum(decay=0.0))
    np.testing.assert_allclose(
        iterates(own, dataset, path), iterates(plain, dataset, path), atol=1e-12
    )


def test_on_very_many_data_momentum_follows_its_noiseless_recursion():
    dataset = Sampler.choose(MODEL, THETA, 2).draw(10**12, stream("data"))
    run = settings(MODEL, steps=30, schedule=SCHEDULE, optimizer=Momentum(decay=0.9))
    drift = drift_on(MODEL, run.kernel, 1, dataset)
    theta, velocity = np.zeros((2, 2))
    for _ in range(30):
        velocity = 0.9 * velocity + drift.means(theta[None])[0]
        theta = theta + 0.05 * velocity
    (summary,) = run_seeds(run, "seeds_jump", THETA, [dataset], 0 * THETA[None], [stream()], [[]])
    np.testing.assert_allclose(summary.theta_last, theta, atol=1e-5)
