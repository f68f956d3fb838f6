"""An RBM's step beside per-datum NumPy, a sparse fit beside scikit-learn, and a large glass."""

import time
from functools import partial

import networkx
import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from timing import best_seconds, report

import cdrate
from builders import settings
from cdrate.cd.run.simulation import run_seeds
from cdrate.families import Rbm, Sampler
from cdrate.foundation.streams import stream
from cdrate.kernels.block_gibbs import TabledBlockGibbs

SEEDS = 64
STEPS = 500
NUMPY_STEPS = 100


def per_datum(data, visible, hidden, weights):
    rng = stream()
    for _ in range(NUMPY_STEPS):
        chances = expit(data @ weights + hidden)
        drawn = (rng.random(chances.shape) < chances).astype(float)
        moved = (rng.random(data.shape) < expit(drawn @ weights.T + visible)).astype(float)
        its_chances = expit(moved @ weights + hidden)
        weights = weights + 0.1 * (data.T @ chances - moved.T @ its_chances) / len(data)
        visible = visible + 0.1 * (data - moved).mean(axis=0)
        hidden = hidden + 0.1 * (chances - its_chances).mean(axis=0)


def hidden_units():
    model = Rbm(visible=6, hidden=2)
    theta = stream("theta").normal(0, 1.5, model.dimension)
    run = settings(model, TabledBlockGibbs(), steps=STEPS)
    sampler = Sampler.choose(model, theta)

    def ours(n):
        datasets = [sampler.draw(n, stream(seed)) for seed in range(SEEDS)]
        rngs = [stream(seed) for seed in range(SEEDS)]
        run_seeds(run, "seeds_hidden", theta, datasets, np.tile(theta, (SEEDS, 1)), rngs)

    data = sampler.draw(10**4, stream()).expanded().astype(float)
    seconds = best_seconds(
        {n: partial(ours, n) for n in (10**4, 10**9)}
        | {"numpy": partial(per_datum, data, *model.layers(theta))},
        3,
    )
    theirs = seconds.pop("numpy") / NUMPY_STEPS
    for n, each in seconds.items():
        step = each / (SEEDS * STEPS)
        report(
            f"NumPy's step at n = 1e+04 over ours, of {1e6 * step:.2f} us at n = {n:.0e}",
            theirs / step,
            at_least=300,
        )


def sparse_fit():
    model, n, l1 = cdrate.Model("spins", p=25), 10_000, 0.04
    adjacency = networkx.to_numpy_array(
        networkx.random_regular_graph(3, 25 - 1, seed=0), nodelist=range(24)
    )
    couplings = 0.4 * np.pad(adjacency, (0, 1))[np.triu_indices(25, 1)]
    states = model.sample(np.r_[np.zeros(25), couplings], n, 0).states

    def theirs():
        # A coupling there is twice ours, and stands in two regressions.
        for unit in range(25):
            regression = LogisticRegression(l1_ratio=1, C=4 / (n * l1), solver="liblinear")
            regression.fit(np.delete(states, unit, axis=1), states[:, unit])

    ours = partial(model.fit, states, {"kind": "pseudo-likelihood", "l1": l1})
    seconds = best_seconds({"ours": ours, "theirs": theirs})
    report(
        f"scikit-learn over our l1 fit of 25 spins, of {seconds['ours']:.3f} s",
        seconds["theirs"] / seconds["ours"],
        at_least=3,
    )


def glass():
    model, rng = cdrate.Model("spins", edges=networkx.grid_2d_graph(10, 10)), stream()
    theta = np.r_[rng.normal(0, 0.1, 100), rng.choice([-0.5, 0.5], 180)]
    started = time.process_time()
    sample = model.sample(theta, 20_000, rng)
    for kind in ("pseudo-likelihood", "probability-flow"):
        assert np.abs(model.fit(sample, kind) - theta).max() < 0.15
    report(
        "CPU seconds to draw a 10 x 10 glass and fit it twice",
        time.process_time() - started,
        at_most=10,
    )


if __name__ == "__main__":
    hidden_units()
    sparse_fit()
    glass()
