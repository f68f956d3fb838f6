"""A layered Boltzmann machine over one flat vector of parameters. With one hidden layer it is an RBM."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from cdrate.boltzmann.backends.contract import Backend, Coins, Factor
from cdrate.boltzmann.backends.cpu import CPU
from cdrate.foundation.arrays import Array, Floats

Layers = list[Array]  # one (datum, unit) array for each layer, the visible one first
SETTLED = 1e-3  # the mean field stops once a sweep moves no mean further than this


def parameter_count(sizes: Sequence[int]) -> int:
    return sum(below * above for below, above in itertools.pairwise(sizes)) + sum(sizes)


def marginal_logits(data: Array) -> Floats:
    """Return the logit of each unit's mean. Half a count on each side keeps a constant pixel finite."""
    ones = data.sum(axis=0, dtype=float) + 0.5
    return np.log(ones / (len(data) + 1 - ones))


class Network:
    """-E = sum_l x_l . b_l + sum_l x_l W_l x_(l+1). The vector holds each W in row order, then each b.

    The weights are laid out for products on first use, so changed parameters need a new Network.
    """

    def __init__(self, sizes: Sequence[int], vector: Array, backend: Backend = CPU) -> None:
        self.sizes = tuple(sizes)
        self.vector = vector
        self.backend = backend
        shapes = list(itertools.pairwise(sizes))
        ends = list(itertools.accumulate([below * above for below, above in shapes] + list(sizes)))
        parts = [vector[start:end] for start, end in itertools.pairwise([0, *ends])]
        self.weights = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]
        self.biases = parts[len(shapes) :]
        self.weight_count = len(vector) - sum(sizes)
        self._upward: dict[int, Factor] = {}
        self._downward: dict[int, Factor] = {}

    def like(self, vector: Array) -> "Network":
        """Return another vector in the same layout, such as a gradient."""
        return Network(self.sizes, vector, self.backend)

    def on_cpu(self) -> "Network":
        return (
            self if self.backend.xp is np else Network(self.sizes, self.backend.numpy(self.vector))
        )

    def array(self, values: Array) -> Array:
        """Return the values on the network's device, in its precision."""
        return self.backend.array(values, self.vector.dtype)

    @property
    def depth(self) -> int:
        return len(self.weights)

    def upward(self, at: int) -> Factor:
        if at not in self._upward:
            self._upward[at] = self.backend.factor(self.weights[at])
        return self._upward[at]

    def downward(self, at: int) -> Factor:
        if at not in self._downward:
            self._downward[at] = self.backend.factor(self.weights[at].T)
        return self._downward[at]

    def for_chains(self, chains: int, sweeps: int) -> "Network":
        """Return the network that training samples from: its products may use weights rounded to 16 bits."""
        rows = chains * sweeps
        rounded = [self.backend.chain_factors(weights, rows) for weights in self.weights]
        if not any(rounded):
            return self
        twin = self.like(self.vector)
        for at, factors in enumerate(rounded):
            if factors:
                twin._upward[at], twin._downward[at] = factors  # noqa: SLF001
        return twin

    def inputs(self, bits: Layers, at: int) -> Array:
        """Return what a layer receives from its neighbours' bits, without its bias."""
        if at == 0:
            return self.downward(0).times(bits[1])
        total = self.upward(at - 1).times(bits[at - 1])
        if at < self.depth:
            total += self.downward(at).times(bits[at + 1])
        return total

    def negative_energy(self, layers: Layers) -> Floats:
        """Return -E = sum_l x_l . b_l + sum_l x_l W_l x_(l+1) for each row."""
        total = layers[0] @ self.biases[0]
        for layer, bias in zip(layers[1:], self.biases[1:], strict=True):
            total = total + layer @ bias
        for below, weights, above in zip(layers, self.weights, layers[1:], strict=False):
            total = total + ((below @ weights) * above).sum(axis=1, dtype=float)
        return total

    def gibbs(self, chains: Layers, sweeps: int, coins: Coins) -> Layers:
        """Sweep by block Gibbs in place, even layers first, and return the state with the odd layers' means."""

        def run(share: tuple[slice, Coins]) -> tuple[Layers, Layers]:
            rows, own_coins = share
            bits = [layer[rows] for layer in chains]
            return bits, self._sweep(bits, sweeps, own_coins)

        shares = coins.shared_out(len(chains[0]))
        bits, means = zip(*self.backend.map(run, shares), strict=True)
        chains[:] = self._stacked(bits)
        return self._stacked(means)

    def _sweep(self, chains: Layers, sweeps: int, coins: Coins) -> Layers:
        means = list(chains)
        for _, first in itertools.product(range(sweeps), (0, 1)):
            for at in range(first, self.depth + 1, 2):
                chances = self.backend.logistic(self.inputs(chains, at), self.biases[at])
                chains[at] = coins.toss(chances)
                means[at] = chances if first else chains[at]
        return means

    def _stacked(self, shares: Sequence[Layers]) -> Layers:
        if len(shares) == 1:
            return shares[0]
        return [self.backend.xp.concatenate(parts) for parts in zip(*shares, strict=True)]

    def mean_field(self, visible: Array, iterations: int) -> Layers:
        """Return the factorised posterior of the hidden layers, after at most so many sweeps.

        For an RBM it is exact, and needs none.
        """
        logistic = self.backend.logistic
        means = [self.array(visible)]
        from_data = self.upward(0).times(means[0])
        if self.depth == 1:
            return [*means, logistic(from_data, self.biases[1])]
        for at in range(1, self.depth + 1):
            below = means[-1] @ self.weights[at - 1] if at > 1 else from_data + 0
            # Going up, doubled input stands in for the layer above (Salakhutdinov & Hinton, 2009).
            means.append(logistic(below, self.biases[at], 2.0 if at < self.depth else 1.0))
        has_settled: Any = False
        for sweep in range(iterations):
            before = list(means)
            for at in range(1, self.depth + 1):
                inputs = means[at - 1] @ self.weights[at - 1] if at > 1 else from_data
                if at < self.depth:
                    inputs = inputs + means[at + 1] @ self.weights[at].T
                means[at] = logistic(inputs, self.biases[at])
            # The first hidden layer cannot move again unless the second has.
            is_still = self._settled(before[2:], means[2:])
            if not self.backend.is_remote and is_still:
                break
            if self.backend.is_remote and sweep:  # the same stop, with no wait for the answer
                hold = functools.partial(self.backend.xp.where, has_settled)
                means[1:] = map(hold, before[1:], means[1:])
            has_settled = is_still | has_settled
        return means

    def _settled(self, before: Layers, after: Layers) -> Any:
        """Return a truth value, which may lie on the device."""
        each = (abs(new - old).max() <= SETTLED for old, new in zip(before, after, strict=True))
        return functools.reduce(operator.and_, each)

    def statistics(
        self, layers: Layers, shares: Array | None = None, visible_bits: bool = True
    ) -> Array:
        """Return the gradient of -E, summed over rows with these shares (by default, averaged)."""
        xp = self.backend.xp
        if shares is None:
            shares = self.backend.full(len(layers[0]), 1 / len(layers[0]))
        shares = self.array(shares)
        total = self.like(xp.empty_like(self.vector))
        for at, weights in enumerate(total.weights):
            above = layers[at + 1] * shares[:, None]
            if at == 0 and visible_bits:
                self.backend.factor(above).times(layers[0].T, out=weights)
            else:
                xp.matmul(layers[at].T, above, out=weights)
        for layer, bias in zip(layers, total.biases, strict=True):
            xp.matmul(layer.T, shares, out=bias)
        return total.vector
