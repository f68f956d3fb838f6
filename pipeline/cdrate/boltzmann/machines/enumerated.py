"""A small RBM's g and h with exact gradients, in double precision."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from cdrate.boltzmann.machines.likelihood import summed_out
from cdrate.boltzmann.machines.network import Network
from cdrate.boltzmann.machines.partition import all_bits, exact_log_partition
from cdrate.foundation.arrays import Floats

MAX_HIDDEN_UNITS = 12


@dataclass(frozen=True, eq=False)
class ExactRbm:
    sizes: tuple[int, ...]
    data: Floats
    l2: float = 0.0

    @cached_property
    def hidden(self) -> Floats:
        return all_bits(self.sizes[1])

    def g(self, x: Floats) -> float:
        network = Network(self.sizes, x)
        return exact_log_partition(network) + self.l2 * float(np.sum(network.weights[0] ** 2)) / 2

    def h(self, x: Floats) -> float:
        return float(summed_out(Network(self.sizes, x), self.data).mean())

    def grad_g(self, x: Floats) -> Floats:
        network = Network(self.sizes, x)
        inputs = self.hidden @ network.weights[0].T + network.biases[0]
        energy = np.logaddexp(0, inputs).sum(axis=1) + self.hidden @ network.biases[1]
        law = np.exp(energy - energy.max())
        gradient = network.statistics(
            [expit(inputs), self.hidden], law / law.sum(), visible_bits=False
        )
        gradient[: network.weight_count] += self.l2 * x[: network.weight_count]
        return gradient

    def grad_h(self, x: Floats) -> Floats:
        network = Network(self.sizes, x)
        return network.statistics(network.mean_field(self.data, 0))
