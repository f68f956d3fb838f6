"""log Z by annealed importance sampling (AIS; Neal, 2001)."""

import itertools
import math

import numpy as np

from cdrate.boltzmann.backends.contract import Coins
from cdrate.boltzmann.machines.network import Network
from cdrate.foundation.arrays import Floats, Rng


def temperatures(count: int, deep: bool) -> Floats:
    """Return Nitanda & Suzuki's temperatures, which are even for a DBM.

    For an RBM, 1, 8 and 20 parts in 29 lie on [0, 0.5], [0.5, 0.9] and [0.9, 1].
    """
    even = np.linspace(0, 1, count + 1)
    return even if deep else np.interp(even, [0, 1 / 29, 9 / 29, 1], [0, 0.5, 0.9, 1])


def annealed_log_partition(
    network: Network, base: Floats, particles: int, betas: Floats, rng: Rng
) -> tuple[float, float]:
    """Return log Z and its standard error, starting from independent visible units with logits `base`.

    The error is the weights' own, so it misses modes that no particle found.
    """
    backend = network.backend
    groups = math.ceil(particles / (backend.most_particles or particles))
    counts = [len(group) for group in np.array_split(range(particles), groups)]
    work = [(count, backend.coins(rng)) for count in counts]
    annealed = backend.map(lambda group: _log_weights(network, base, betas, *group), work)
    log_weights = np.concatenate(list(annealed))
    weights = np.exp(log_weights - log_weights.max())
    error = weights.std(ddof=1) / weights.mean() / math.sqrt(particles)
    return float(log_weights.max() + math.log(weights.mean())), float(error)


def _log_weights(
    network: Network, base: Floats, betas: Floats, particles: int, coins: Coins
) -> Floats:
    """Return each particle's estimate of log Z. The odd layers are summed out."""
    backend = network.backend
    xp, logistic = backend.xp, backend.logistic
    start = [network.array(bias) for bias in (base, *map(np.zeros, network.sizes[1:]))]
    layers = [
        coins.toss(logistic(network.array(np.zeros((particles, len(bias)))), bias))
        for bias in start
    ]
    log_start = sum(np.logaddexp(0, backend.numpy(bias).astype(float)).sum() for bias in start)
    log_weights = backend.array(np.full(particles, log_start), xp.float64)
    even = range(0, network.depth + 1, 2)
    odd = range(1, network.depth + 1, 2)
    for before, beta in itertools.pairwise(betas.tolist()):
        for at in even:
            log_weights += (beta - before) * (layers[at] @ (network.biases[at] - start[at]))
        for at in odd:
            inputs = network.inputs(layers, at) + network.biases[at]
            back = xp.expm1((before - beta) * inputs)
            chances = logistic(inputs, start[at], beta)
            # softplus(beta a) - softplus(before a), without subtracting near-equal numbers
            log_weights -= xp.log1p(chances * back).sum(axis=1, dtype=float)
            layers[at] = coins.toss(chances)
        for at in even:
            bias = beta * network.biases[at] + (1 - beta) * start[at]
            layers[at] = coins.toss(logistic(network.inputs(layers, at), bias, beta))
    return backend.numpy(log_weights)
