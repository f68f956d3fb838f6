"""Log-likelihoods, by the most exact means that the machine's size allows."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from scipy.special import entr, logsumexp

from cdrate.boltzmann.machines.annealing import annealed_log_partition, temperatures
from cdrate.boltzmann.machines.network import Network
from cdrate.boltzmann.machines.partition import (
    MAX_EXACT_UNITS,
    all_bits,
    bipartite,
    exact_log_partition,
    smaller_side,
)
from cdrate.foundation.arrays import Array, Floats, Rng
from cdrate.inputs.settings import whole

# The position of each is its flag value in a store.
EVALUATIONS = ("none", "exact", "ais", "variational_bound", "variational_bound_ais")
MAX_SUMMED_UNITS = 8  # a DBM's hidden layers are summed exactly, datum by datum, up to this many
BOUND_ITERATIONS = 30
SCORED_ROWS = 1024  # at once
RBM_EFFORT = (100, 14_500)  # particles and temperatures
DBM_EFFORT = (1000, 20_000)

ParticleCount = Annotated[int, whole(2, 10**5)] | None
TemperatureCount = Annotated[int, whole(100, 10**7)] | None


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
        if self.bounds:
            return "variational_bound_ais" if self.anneals else "variational_bound"
        return "ais" if self.anneals else "exact"

    @property
    def effort(self) -> tuple[int, int]:
        particles, count = DBM_EFFORT if self.deep else RBM_EFFORT
        return self.particles or particles, self.temperatures or count

    def log_partition(self, network: Network, base: Floats, rng: Rng) -> tuple[float, float]:
        """Return log Z and its standard error."""
        if not self.anneals:
            return exact_log_partition(network.on_cpu()), 0.0
        particles, count = self.effort
        return annealed_log_partition(network, base, particles, temperatures(count, self.deep), rng)

    def unnormalised(self, network: Network, data: Array) -> Floats:
        """Return log sum_hidden exp(-E) for each datum, or its mean-field lower bound."""
        score = partial(variational_bound, network)
        if not self.bounds:
            score = partial(summed_out, network.on_cpu())
        blocks = [data[at : at + SCORED_ROWS] for at in range(0, len(data), SCORED_ROWS)]
        return np.concatenate(list(network.backend.map(score, blocks)))


def summed_out(network: Network, data: Array) -> Floats:
    """Return log sum_hidden exp(-E) for each datum, exactly."""
    visible = data.astype(network.vector.dtype)
    first = (visible @ network.weights[0]).astype(float)
    own = (visible @ network.biases[0]).astype(float)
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
    """Return each datum's mean-field bound on log sum_hidden exp(-E): the mean of -E plus the entropy."""
    means = network.mean_field(data, BOUND_ITERATIONS)
    numpy = network.backend.numpy
    spread = sum(entropy(numpy(layer)).sum(axis=1, dtype=float) for layer in means[1:])
    return numpy(network.negative_energy(means)) + spread


def entropy(chances: Array) -> Array:
    """Return the entropy of a bit, in nats."""
    return entr(chances) + entr(1 - chances)
