"""Log-likelihoods, by the most exact means that the machine's size allows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, logsumexp

from cdrate.experiments.boltzmann.machines.network import Network
from cdrate.experiments.boltzmann.machines.partition import (
    MAX_EXACT_UNITS,
    all_bits,
    annealed_log_partition,
    bipartite,
    exact_log_partition,
    smaller_side,
    temperatures,
)
from cdrate.foundation.arrays import Array, Floats, Rng

# The position of each is its flag value in a store.
EVALUATIONS = ("none", "exact", "ais", "variational_bound", "variational_bound_ais")
MAX_SUMMED_UNITS = 8  # a DBM's hidden layers are summed exactly, datum by datum, up to this many
BOUND_ITERATIONS = 30


@dataclass(frozen=True)
class Evaluator:
    """`particles` and `temperatures` default to Nitanda & Suzuki's."""

    sizes: tuple[int, ...]
    exact: bool = True
    particles: int | None = None
    temperatures: int | None = None

    @property
    def deep(self) -> bool:
        return len(self.sizes) > 2

    @property
    def anneals(self) -> bool:
        return not self.exact or smaller_side(self.sizes) > MAX_EXACT_UNITS

    @property
    def bounds(self) -> bool:
        return self.deep and (self.anneals or sum(self.sizes[2::2]) > MAX_SUMMED_UNITS)

    @property
    def name(self) -> str:
        return EVALUATIONS[1 + self.anneals + 2 * self.bounds]

    @property
    def effort(self) -> tuple[int, int]:
        return self.particles or (1000 if self.deep else 100), self.temperatures or (
            20_000 if self.deep else 14_500
        )

    def log_partition(self, network: Network, base: Floats, rng: Rng) -> tuple[float, float]:
        """log Z and its standard error."""
        if not self.anneals:
            return exact_log_partition(network), 0.0
        particles, count = self.effort
        return annealed_log_partition(network, base, particles, temperatures(count, self.deep), rng)

    def unnormalised(self, network: Network, data: Array) -> Floats:
        """log sum_hidden exp(-E) for each datum, or its mean-field lower bound."""
        score = variational_bound if self.bounds else summed_out
        return np.concatenate(
            [score(network, data[at : at + 1024]) for at in range(0, len(data), 1024)]
        )


def summed_out(network: Network, data: Array) -> Floats:
    visible = data.astype(network.vector.dtype)
    first, own = (
        (visible @ network.weights[0]).astype(float),
        (visible @ network.biases[0]).astype(float),
    )
    if network.depth == 1:
        return own + np.logaddexp(0, first + network.biases[1]).sum(axis=1)
    weights, odd_bias, even_bias = bipartite(network, lowest=1)
    inputs = np.pad(first, ((0, 0), (0, len(odd_bias) - first.shape[1]))) + odd_bias
    terms = [
        np.logaddexp(0, inputs + weights @ even).sum(axis=1) + even @ even_bias
        for even in all_bits(len(even_bias))
    ]
    return own + logsumexp(terms, axis=0)


def variational_bound(network: Network, data: Array) -> Floats:
    means = network.mean_field(data, BOUND_ITERATIONS)
    entropy = sum((entr(layer) + entr(1 - layer)).sum(axis=1, dtype=float) for layer in means[1:])
    return network.negative_energy(means) + entropy
