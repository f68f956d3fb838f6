"""Greedy layer-wise pre-training of a DBM (Salakhutdinov & Hinton, 2009).

Each pair of layers is trained by CD-k as an RBM, on the features of the pairs below it. A layer that
has two neighbours in the DBM gets its input doubled, which stands in for the absent one.
"""

from cdrate.boltzmann.machines.network import Network
from cdrate.boltzmann.machines.objective import Objective
from cdrate.foundation.arrays import Array, Rng

MOMENTUM = 0.9  # within an epoch
LEAST_CHANCE = 1e-3  # keeps the bias of a constant feature finite
SAMPLE_ROWS = 2048  # data that a feature's mean is taken over


class Stack:
    """The RBMs, kept in the DBM's own vector.

    A middle layer is the hidden layer of one RBM and the visible layer of the next. Its bias as the
    former is in the vector, and as the latter in `spare`, which has the same layout.
    """

    def __init__(self, objective: Objective, vector: Array, spare: Array) -> None:
        self.objective = objective
        self.network = objective.network(vector)
        self.spare = objective.network(spare)

    def _scale(self, layer: int) -> float:
        return 2.0 if 0 < layer < self.network.depth else 1.0

    def _features(self, rows: Array, layer: int) -> Array:
        """Return the chances of a layer's units, going up from some data."""
        network = self.network
        chances = network.array(self.objective.data[rows])
        for at in range(1, layer + 1):
            # Only the data are bits, which have a quicker product.
            weights = network.weights[at - 1]
            inputs = network.upward(0).times(chances) if at == 1 else chances @ weights
            chances = network.backend.logistic(inputs, network.biases[at], self._scale(at))
        return chances

    def begin(self, pair: int, rng: Rng) -> None:
        """Start an upper RBM from its features' marginals."""
        if pair > 0:
            xp = self.network.backend.xp
            rows = self.objective.shuffled(rng)[:SAMPLE_ROWS]
            means = self._features(rows, pair).mean(axis=0).clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
            self.spare.biases[pair][:] = xp.log(means / (1 - means))

    def train(self, pair: int, eta: float, batch: int, rng: Rng) -> None:
        """Train the RBM that joins the layers `pair` and `pair` + 1 for one epoch."""
        network, backend = self.network, self.network.backend
        below = network.biases[0] if pair == 0 else self.spare.biases[pair]
        parts = [network.weights[pair].reshape(-1), below, network.biases[pair + 1]]
        sizes = network.sizes[pair : pair + 2]
        vector = backend.xp.concatenate(parts)
        velocity = backend.xp.zeros_like(vector)
        order = self.objective.shuffled(rng)
        for first in range(0, len(order), batch):
            features = self._features(order[first : first + batch], pair)
            gradient = self._gradient(Network(sizes, vector, backend), features, pair)
            velocity *= MOMENTUM
            velocity -= eta * gradient
            vector += velocity
        trained = Network(sizes, vector, backend)
        for part, value in zip(parts, [trained.weights[0], *trained.biases], strict=True):
            part[:] = value.reshape(-1)

    def _gradient(self, rbm: Network, features: Array, pair: int) -> Array:
        objective, backend = self.objective, rbm.backend
        sampler = rbm.for_chains(len(features), objective.k)

        def chances(bits: Array, at: int) -> Array:
            inputs = sampler.inputs([bits, bits], at)
            return backend.logistic(inputs, rbm.biases[at], self._scale(pair + at))

        data = objective.coins.toss(features)
        data_hidden = hidden = chances(data, 1)
        for _ in range(objective.k):
            visible = objective.coins.toss(chances(objective.coins.toss(hidden), 0))
            hidden = chances(visible, 1)
        both = [backend.xp.concatenate(part) for part in ((visible, data), (hidden, data_hidden))]
        shares = backend.full(len(data), 1 / len(data))
        gradient = rbm.statistics(both, backend.xp.concatenate([shares, -shares]))
        gradient[: rbm.weight_count] += objective.l2 * rbm.vector[: rbm.weight_count]
        return gradient

    def assemble(self, rng: Rng) -> None:
        """Join the RBMs: a middle layer takes the mean of its two biases, and the chains start from the data."""
        objective = self.objective
        for at in range(1, self.network.depth):
            self.network.biases[at][:] = (self.network.biases[at] + self.spare.biases[at]) / 2
        self.spare.vector[:] = 0
        rows = rng.integers(len(objective.data), size=len(objective.chains[0]))
        assembled = objective.network(self.network.vector)
        means = assembled.mean_field(objective.data[rows], objective.mean_field)
        objective.chains[:] = [objective.coins.toss(layer) for layer in means]
