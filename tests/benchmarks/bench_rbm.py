"""Training on one core: a PCD-1 step beside scikit-learn's, and a DBM's epoch beside plain NumPy's."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from sklearn.neural_network import BernoulliRBM
from timing import best_seconds, report

from cdrate.boltzmann.backends.cpu import CPU, Cpu
from cdrate.boltzmann.machines.network import Network, marginal_logits
from cdrate.boltzmann.methods import AdaSpd, Sgd
from cdrate.boltzmann.run import Run, fresh_start
from cdrate.foundation.streams import stream

BATCH = 128


class PlainNumPy(Cpu):
    """Matrix products by BLAS, and draws from NumPy's generator."""

    def factor(self, matrix):
        return SimpleNamespace(times=lambda bits, out=None: np.matmul(bits, matrix, out=out))

    def chain_factors(self, matrix, rows):
        return None

    def logistic(self, inputs, bias, scale=1.0):
        return 1 / (1 + np.exp(-(scale * inputs + bias)))

    def coins(self, rng):
        coins = SimpleNamespace(
            toss=lambda chances: (rng.random(chances.shape, "f") < chances).astype("f"),
            shared_out=lambda rows: [(slice(None), coins)],
        )
        return coins


def pixels(batches, density):
    return (stream("pixels").random((batches * BATCH, 784)) < density).astype(np.uint8)


def rbm_step(density, steps=100):
    sizes, bits, rng = (784, 500), pixels(steps, density), stream("benchmark")
    start = fresh_start(sizes, marginal_logits(bits), BATCH, rng)
    run = Run(sizes, Sgd(eta=0.01), *start, k=1, l2=0, mean_field=0)
    theirs = BernoulliRBM(sizes[1], learning_rate=0.01, batch_size=BATCH, n_iter=1, random_state=0)
    seconds = best_seconds(
        {
            "ours": partial(run.epoch, bits, CPU, rng),
            "theirs": partial(theirs.fit, bits.astype(np.float32)),
        }
    )
    ours, other = (1e3 * value / steps for value in seconds.values())
    what = f"784x500 PCD-1 step, {density:.0%} of pixels on: {ours:.1f} against {other:.1f} ms"
    report(what, other / ours, at_least=2, goal=3)


def dbm_epoch(spread, at_least):
    """With Nitanda & Suzuki's settings, on 16 batches."""
    sizes, bits = (784, 500, 500, 1000), pixels(16, 0.13)

    def epoch(backend):
        rng = stream("benchmark")
        state, chains = fresh_start(sizes, marginal_logits(bits), BATCH, rng)
        for weights in Network(sizes, state.parameters).weights:
            weights *= spread / weights.std()
        method = AdaSpd(eta=0.01, mu=1e-4, metric="hessian")
        Run(sizes, method, state, chains, k=10, l2=3e-4, mean_field=10).epoch(bits, backend, rng)

    contestants = {"ours": partial(epoch, CPU), "plain": partial(epoch, PlainNumPy())}
    ours, plain = best_seconds(contestants, rounds=3).values()
    what = f"DBM epoch, weights of spread {spread}: {ours:.2f} against NumPy's {plain:.2f} s"
    report(what, plain / ours, at_least=at_least)


if __name__ == "__main__":
    rbm_step(0.13)  # as MNIST
    rbm_step(0.55)  # as CalTech101 Silhouettes
    dbm_epoch(0.01, at_least=1.5)  # as in the paper's runs, where the mean field settles early
    dbm_epoch(0.2, at_least=1)  # it never settles, so only the chains are quicker
