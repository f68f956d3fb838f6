"""A layered Boltzmann machine over one flat vector of parameters. With one hidden layer it is an RBM."""

import itertools
from collections.abc import Sequence

import numpy as np

from cdrate.arrays import Array, Floats, Rng
from cdrate.boltzmann.units import Coins, logistic

Layers = list[Array]  # one (datum, unit) array for each layer, the visible one first


def parameter_count(sizes: Sequence[int]) -> int:
    return sum(below * above for below, above in itertools.pairwise(sizes)) + sum(sizes)


def marginal_logits(data: Array) -> Floats:
    """Half a count on each side keeps a constant pixel finite."""
    ones = data.sum(axis=0, dtype=float) + 0.5
    return np.log(ones / (len(data) + 1 - ones))


class Network:
    """-E = sum_l x_l . b_l + sum_l x_l W_l x_(l+1). The vector holds each W in row order, then each b."""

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

    def inputs(self, layers: Layers, at: int) -> Array:
        """What a layer receives from its neighbours, without its bias."""
        if at == 0:
            return layers[1] @ self.weights[0].T
        total = layers[at - 1] @ self.weights[at - 1]
        if at < self.depth:
            total += layers[at + 1] @ self.weights[at].T
        return total

    def chances(self, layers: Layers, at: int) -> Array:
        return logistic(self.inputs(layers, at), self.biases[at])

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
                chances = self.chances(chains, at)
                chains[at] = coins.toss(chances)
                means[at] = chances if first else chains[at]
        return means

    def mean_field(self, visible: Array, iterations: int) -> Layers:
        """The factorised posterior of the hidden layers. For an RBM one pass is exact."""
        means = [visible.astype(self.vector.dtype, copy=False)]
        from_data = means[0] @ self.weights[0]
        for at in range(1, self.depth + 1):
            # Going up, doubled input stands in for the layer above (Salakhutdinov & Hinton, 2009).
            below = means[-1] @ self.weights[at - 1] if at > 1 else from_data if self.depth == 1 else from_data.copy()
            means.append(logistic(below, self.biases[at], 2.0 if at < self.depth else 1.0))
        for _ in range(iterations if self.depth > 1 else 0):
            means[1] = logistic(from_data + means[2] @ self.weights[1].T, self.biases[1])
            for at in range(2, self.depth + 1):
                means[at] = self.chances(means, at)
        return means

    def statistics(self, layers: Layers, shares: Array | None = None) -> Array:
        """The gradient of -E, summed over rows with these shares (by default, averaged)."""
        if shares is None:
            shares = np.full(len(layers[0]), 1 / len(layers[0]))
        shares, total = shares.astype(self.vector.dtype), Network(self.sizes, np.empty_like(self.vector))
        for below, above, weights in zip(layers, layers[1:], total.weights, strict=False):
            np.matmul(below.T, above * shares[:, None], out=weights)
        for layer, bias in zip(layers, total.biases, strict=True):
            np.matmul(shares, layer, out=bias)
        return total.vector
