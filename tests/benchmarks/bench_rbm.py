"""A 784x500 PCD-1 step at batch 128 in float32 on one core, beside scikit-learn's BernoulliRBM."""

import numpy as np
from sklearn.neural_network import BernoulliRBM
from timing import best_seconds, report

from cdrate.experiments.boltzmann.machines.network import Network, marginal_logits
from cdrate.experiments.boltzmann.machines.objective import Objective
from cdrate.experiments.boltzmann.machines.units import Coins
from cdrate.experiments.boltzmann.training.methods import Sgd, State
from cdrate.foundation.streams import stream

SIZES, BATCH, STEPS = (784, 500), 128, 100


def compare(density):
    """Our products cost less where fewer bits are on, so both sparse and dense data are timed."""
    rng = stream("benchmark")
    bits = (rng.random((STEPS * BATCH, SIZES[0])) < density).astype(np.uint8)
    floats, vector = (
        bits.astype(np.float32),
        Network.initial(SIZES, marginal_logits(bits), rng).vector,
    )
    objective = Objective(
        SIZES, bits, [np.zeros((BATCH, size), np.float32) for size in SIZES], Coins(rng)
    )
    theirs = BernoulliRBM(SIZES[1], learning_rate=0.01, batch_size=BATCH, n_iter=1, random_state=0)
    seconds = best_seconds(
        {
            "ours": lambda: Sgd(eta=0.01).advance(State(1, vector, vector), objective, BATCH, rng),
            "theirs": lambda: theirs.fit(floats),
        }
    )
    ours, other = (1e3 * value / STEPS for value in seconds.values())
    report(
        f"PCD-1 step, {density:.0%} of pixels on: {ours:.1f} against {other:.1f} ms",
        other / ours,
        at_least=1.7,
        goal=3,
    )


if __name__ == "__main__":
    compare(0.13)  # as MNIST
    compare(0.55)  # as CalTech101 Silhouettes
