"""The penalised negative log-likelihood as f = g - h.

g is log Z plus l2 |W|^2 / 2, and h is the data's mean of log sum_hidden exp(-E). Both are convex.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from cdrate.experiments.boltzmann.machines.network import Layers, Network
from cdrate.experiments.boltzmann.machines.units import Coins
from cdrate.foundation.arrays import Array, Ints

BLOCK_ROWS = 2048


@dataclass
class Objective:
    sizes: Sequence[int]
    data: Array
    chains: Layers
    coins: Coins
    k: int = 1
    l2: float = 0.0
    mean_field: int = 10
    importance_samples: int = 0

    def _posterior(self, network: Network, visible: Array) -> tuple[Layers, Array]:
        """Rows and their shares, summing to 1, that stand for p(hidden | visible) over a block of data."""
        means = network.mean_field(visible, self.mean_field)
        if network.depth == 1 or not self.importance_samples:
            return means, np.full(len(visible), 1 / len(visible))
        # Self-normalised importance sampling, with the mean field as the proposal.
        proposal = [np.repeat(layer, self.importance_samples, axis=0) for layer in means]
        draws = [proposal[0], *map(self.coins.toss, proposal[1:])]
        log_weights = network.negative_energy(draws)
        for chances, drawn in zip(proposal[1:], draws[1:], strict=True):
            log_weights -= np.log(np.where(drawn > 0, chances, 1 - chances)).sum(axis=1)
        return draws, softmax(log_weights.reshape(len(visible), -1), axis=1).ravel() / len(visible)

    def _blocks(self) -> Iterator[Array]:
        rows = max(1, BLOCK_ROWS // max(1, self.importance_samples))
        return (self.data[at : at + rows] for at in range(0, len(self.data), rows))

    def _penalised(self, network: Network, gradient: Array) -> Array:
        if self.l2:
            gradient[: network.weight_count] += self.l2 * network.vector[: network.weight_count]
        return gradient

    def grad_g(self, x: Array) -> Array:
        """From the persistent chains, after k more sweeps."""
        network = Network(self.sizes, x)
        return self._penalised(
            network, network.statistics(network.gibbs(self.chains, self.k, self.coins))
        )

    def grad_h(self, x: Array) -> Array:
        """Over all the data: exact for an RBM."""
        network, total = Network(self.sizes, x), np.zeros_like(x)
        for block in self._blocks():
            layers, shares = self._posterior(network, block)
            total += network.statistics(layers, shares * len(block) / len(self.data))
        return total

    def hessian_diagonal(self, x: Array, grad_h: Array, exact: bool) -> Array:
        """Of h: each datum's mean statistic less its square. Squaring the averaged gradient gives an upper bound."""
        if not exact:
            return grad_h - grad_h**2
        network, diagonal = Network(self.sizes, x), grad_h.copy()
        for block in self._blocks():
            squares = [means**2 for means in network.mean_field(block, self.mean_field)]
            diagonal -= network.statistics(squares, np.full(len(block), 1 / len(self.data)))
        return diagonal

    def batch_gradient(self, x: Array, rows: Ints, persistent: bool) -> Array:
        """grad f on a mini-batch, by PCD-k or CD-k. Both phases share one matrix product."""
        network = Network(self.sizes, x)
        positive, shares = self._posterior(network, self.data[rows])
        chains = self.chains if persistent else [positive[0], *map(self.coins.toss, positive[1:])]
        negative = network.gibbs(chains, self.k, self.coins)
        own = np.full(len(negative[0]), 1 / len(negative[0])) if persistent else shares
        both = [np.concatenate(pair) for pair in zip(negative, positive, strict=True)]
        return self._penalised(network, network.statistics(both, np.concatenate([own, -shares])))
