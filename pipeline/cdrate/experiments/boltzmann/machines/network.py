"""A layered Boltzmann machine over one flat vector of parameters. With one hidden layer it is an RBM."""

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cdrate.experiments.boltzmann.machines.products import Factor
from cdrate.experiments.boltzmann.machines.units import Coins, logistic
from cdrate.foundation.arrays import Array, Floats, Rng

Layers = list[Array]  # one (datum, unit) array for each layer, the visible one first


def parameter_count(sizes: Sequence[int]) -> int:
    return sum(below * above for below, above in itertools.pairwise(sizes)) + sum(sizes)


def marginal_logits(data: Array) -> Floats:
    """Half a count on each side keeps a constant pixel finite."""
    ones = data.sum(axis=0, dtype=float) + 0.5
    return np.log(ones / (len(data) + 1 - ones))


class Network:
    """-E = sum_l x_l . b_l + sum_l x_l W_l x_(l+1). The vector holds each W in row order, then each b.

    The weights are laid out for products on first use, so changed parameters need a new Network.
    """

    def __init__(self, sizes: Sequence[int], vector: Array) -> None:
        self.sizes, self.vector = tuple(sizes), vector
        shapes = list(itertools.pairwise(sizes))
        ends = list(itertools.accumulate([below * above for below, above in shapes] + list(sizes)))
        parts = [vector[start:end] for start, end in itertools.pairwise([0, *ends])]
        self.weights = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]
        self.biases = parts[len(shapes) :]
        self.weight_count = len(vector) - sum(sizes)

    @classmethod
    def initial(
        cls, sizes: Sequence[int], visible_bias: Floats | float, rng: Rng, dtype: type = np.float32
    ) -> "Network":
        network = cls(sizes, np.zeros(parameter_count(sizes), dtype=dtype))
        network.vector[: network.weight_count] = rng.normal(0, 0.01, network.weight_count)
        network.biases[0][:] = visible_bias
        return network

    @property
    def depth(self) -> int:
        return len(self.weights)

    @cached_property
    def _upward(self) -> list[Factor]:
        return [Factor(weights) for weights in self.weights]

    @cached_property
    def _downward(self) -> list[Factor]:
        return [Factor(weights.T) for weights in self.weights]

    def inputs(self, bits: Layers, at: int) -> Array:
        """What a layer receives from its neighbours' bits, without its bias."""
        if at == 0:
            return self._downward[0].times(bits[1])
        total = self._upward[at - 1].times(bits[at - 1])
        if at < self.depth:
            total += self._downward[at].times(bits[at + 1])
        return total

    def negative_energy(self, layers: Layers) -> Floats:
        total = sum(layer @ bias for layer, bias in zip(layers, self.biases, strict=True))
        for below, weights, above in zip(layers, self.weights, layers[1:], strict=False):
            total = total + ((below @ weights) * above).sum(axis=1, dtype=float)
        return np.asarray(total)

    def gibbs(self, chains: Layers, sweeps: int, coins: Coins) -> Layers:
        """Block Gibbs in place: even layers, then odd ones. Returns the state with the odd layers' means."""
        means = list(chains)
        for _, first in itertools.product(range(sweeps), (0, 1)):
            for at in range(first, self.depth + 1, 2):
                chances = logistic(self.inputs(chains, at), self.biases[at])
                chains[at] = coins.toss(chances)
                means[at] = chances if first else chains[at]
        return means

    def mean_field(self, visible: Array, iterations: int) -> Layers:
        """The factorised posterior of the hidden layers. For an RBM one pass is exact."""
        means = [visible.astype(self.vector.dtype, copy=False)]
        from_data = self._upward[0].times(means[0])
        for at in range(1, self.depth + 1):
            # Going up, doubled input stands in for the layer above (Salakhutdinov & Hinton, 2009).
            below = (
                means[-1] @ self.weights[at - 1]
                if at > 1
                else from_data
                if self.depth == 1
                else from_data.copy()
            )
            means.append(logistic(below, self.biases[at], 2.0 if at < self.depth else 1.0))
        for _ in range(iterations if self.depth > 1 else 0):
            for at in range(1, self.depth + 1):
                below = means[at - 1] @ self.weights[at - 1] if at > 1 else from_data
                above = means[at + 1] @ self.weights[at].T if at < self.depth else 0
                means[at] = logistic(below + above, self.biases[at])
        return means

    def statistics(
        self, layers: Layers, shares: Array | None = None, visible_bits: bool = True
    ) -> Array:
        """The gradient of -E, summed over rows with these shares (by default, averaged)."""
        if shares is None:
            shares = np.full(len(layers[0]), 1 / len(layers[0]))
        shares, total = (
            shares.astype(self.vector.dtype),
            Network(self.sizes, np.empty_like(self.vector)),
        )
        for at, weights in enumerate(total.weights):
            above = layers[at + 1] * shares[:, None]
            if at == 0 and visible_bits:
                Factor(above).times(layers[0].T, out=weights)
            else:
                np.matmul(layers[at].T, above, out=weights)
        for layer, bias in zip(layers, total.biases, strict=True):
            np.matmul(shares, layer, out=bias)
        return total.vector
