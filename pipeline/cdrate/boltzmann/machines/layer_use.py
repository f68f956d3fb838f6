"""How much each hidden layer knows of the data."""

from typing import NamedTuple

import numpy as np

from cdrate.boltzmann.machines.likelihood import BOUND_ITERATIONS, entropy
from cdrate.boltzmann.machines.network import Network
from cdrate.foundation.arrays import Array, Floats

MOST_ROWS = 2048
ACTIVE_NATS = 0.01  # a unit that holds less than this is idle; no unit can hold more than log 2


class LayerUse(NamedTuple):
    """One entry for each hidden layer."""

    information: Floats  # the sum over its units of the mutual information with the datum, in nats
    active_units: Floats


def layer_use(network: Network, data: Array) -> LayerUse:
    """Measure each hidden layer's use under the mean-field posterior, over an even spread of the data."""
    rows = np.linspace(0, len(data) - 1, min(len(data), MOST_ROWS)).round().astype(int)
    by_unit = []
    for layer in network.mean_field(data[rows], BOUND_ITERATIONS)[1:]:
        means = network.backend.numpy(layer).astype(float)
        by_unit.append((entropy(means.mean(axis=0)) - entropy(means).mean(axis=0)).clip(min=0))
    return LayerUse(
        np.array([units.sum() for units in by_unit]),
        np.array([np.sum(units > ACTIVE_NATS) for units in by_unit], dtype=float),
    )
