"""The penalised negative log-likelihood as f = g - h.

g is log Z plus l2 |W|^2 / 2, and h is the data's mean of log sum_hidden exp(-E). Both are convex.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from cdrate.boltzmann.backends.contract import Backend, Coins
from cdrate.boltzmann.backends.cpu import CPU
from cdrate.boltzmann.machines.network import Layers, Network
from cdrate.foundation.arrays import Array, Ints, Rng


@dataclass
class Objective:
    sizes: Sequence[int]
    data: Array  # they, the chains and every x are the back end's arrays
    chains: Layers
    coins: Coins
    k: int = 1
    l2: float = 0.0
    mean_field: int = 10
    importance_samples: int = 0
    backend: Backend = CPU

    def network(self, x: Array) -> Network:
        return Network(self.sizes, x, self.backend)

    def of(self, x: Array) -> Array:
        """Unlike `Centred`, it keeps the machine's own coordinates."""
        return x

    back = of

    def shuffled(self, rng: Rng) -> Array:
        """Return the data's row numbers in a random order, on the device."""
        return self.backend.indices(rng.permutation(len(self.data)))

    def _posterior(self, network: Network, visible: Array) -> tuple[Layers, Array]:
        """Return rows and their shares, summing to 1, that stand for p(hidden | visible) over some data."""
        means = network.mean_field(visible, self.mean_field)
        if network.depth == 1 or not self.importance_samples:
            return means, self.backend.full(len(visible), 1 / len(visible))
        # Self-normalised importance sampling, with the mean field as the proposal.
        xp = self.backend.xp
        copies = (1, self.importance_samples)
        proposal = [xp.tile(layer, copies).reshape(-1, layer.shape[1]) for layer in means]
        draws = [proposal[0], *map(self.coins.toss, proposal[1:])]
        log_weights = network.negative_energy(draws)
        for chances, drawn in zip(proposal[1:], draws[1:], strict=True):
            log_weights -= xp.log(xp.where(drawn > 0, chances, 1 - chances)).sum(axis=1)
        by_datum = log_weights.reshape(len(visible), -1)
        return draws, self.backend.softmax(by_datum).ravel() / len(visible)

    def _terms(self, term: Callable[[Array], Array]) -> Iterable[Array]:
        """Return a term for each block of the data."""
        rows = max(1, self.backend.block_rows // max(1, self.importance_samples))
        blocks = (self.data[at : at + rows] for at in range(0, len(self.data), rows))
        if self.importance_samples:  # its draws come from one stream, in order
            return map(term, blocks)
        return self.backend.map(term, blocks)

    def _penalised(self, network: Network, gradient: Array) -> Array:
        if self.l2:
            gradient[: network.weight_count] += self.l2 * network.vector[: network.weight_count]
        return gradient

    def grad_g(self, x: Array) -> Array:
        """Estimate the gradient of g from the persistent chains, after k more sweeps."""
        network = self.network(x).for_chains(len(self.chains[0]), self.k)
        layers = network.gibbs(self.chains, self.k, self.coins)
        return self._penalised(network, network.statistics(layers))

    def grad_h(self, x: Array) -> Array:
        """Return the gradient of h over all the data, which is exact for an RBM."""
        network = self.network(x)

        def of_block(block: Array) -> Array:
            layers, shares = self._posterior(network, block)
            return network.statistics(layers, shares * len(block) / len(self.data))

        total = self.backend.xp.zeros_like(x)
        for term in self._terms(of_block):
            total += term
        return total

    def hessian_diagonal(self, x: Array, grad_h: Array, exact: bool) -> Array:
        """Return the diagonal of h's Hessian: each datum's mean statistic less its square.

        Squaring the averaged gradient instead gives an upper bound.
        """
        if not exact:
            return grad_h - grad_h**2
        diagonal = grad_h
        for term in self.mean_squares(x):
            diagonal = diagonal - term
        return diagonal

    def mean_squares(self, x: Array, offsets: Layers | None = None) -> Iterable[Array]:
        """Return, in terms, the data's mean of the square of each datum's mean statistic.

        With `offsets`, the statistics are those of the units less these.
        """
        network = self.network(x)

        def of_block(block: Array) -> Array:
            means = network.mean_field(block, self.mean_field)
            if offsets:
                means = [layer - offset for layer, offset in zip(means, offsets, strict=True)]
            shares = self.backend.full(len(block), 1 / len(self.data))
            return network.statistics([layer**2 for layer in means], shares, not offsets)

        return self._terms(of_block)

    def batch_gradient(self, x: Array, rows: Ints, persistent: bool) -> Array:
        """Return grad f on a mini-batch, by PCD-k or CD-k. Both phases share one matrix product."""
        network = self.network(x).for_chains(len(rows), self.k)
        positive, shares = self._posterior(network, self.data[rows])
        chains = self.chains if persistent else [positive[0], *map(self.coins.toss, positive[1:])]
        negative = network.gibbs(chains, self.k, self.coins)
        own = self.backend.full(len(negative[0]), 1 / len(negative[0])) if persistent else shares
        pairs = zip(negative, positive, strict=True)
        both = [self.backend.xp.concatenate(pair) for pair in pairs]
        signed = self.backend.xp.concatenate([own, -shares])
        return self._penalised(network, network.statistics(both, signed))
