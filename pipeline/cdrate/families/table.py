"""A law over few enough states to list them all."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Ints, States

# Counts and the like are left alone, and so keep the last bits that stores hold of their estimates.
LEAST_ORDINARY_SPREAD = 0.5
LARGEST_ORDINARY_VALUE = 256


def standard_units(phi: Floats) -> Floats | None:
    """Return the power of two nearest each column's range, or None where all are of ordinary size.

    In these units no solver's steps or tolerances depend on a user's choice, and dividing rounds nothing.
    """
    lowest = phi.min(axis=0)
    highest = phi.max(axis=0)
    spreads = np.where(highest > lowest, highest - lowest, 1.0)
    largest = max(highest.max(), -lowest.min())
    if spreads.min() >= LEAST_ORDINARY_SPREAD and largest <= LARGEST_ORDINARY_VALUE:
        return None
    return 2.0 ** np.round(np.log2(spreads))


class StandardTable(NamedTuple):
    """The same laws with phi in standard units: theta there is theta * units."""

    table: "StateTable"
    units: Floats


@dataclass(frozen=True, eq=False)
class StateTable:
    """Every state in counting order, the first site most significant."""

    levels: Ints
    states: States
    phi: Floats
    log_carrier: Floats

    def __len__(self) -> int:
        return len(self.states)

    @cached_property
    def strides(self) -> Ints:
        return np.prod(self.levels) // np.cumprod(self.levels)

    def index(self, states: States) -> Ints:
        return self.rows_at(states @ self.strides)

    def rows_at(self, numbers: Ints) -> Ints:
        """Return the rows of the states at these places in counting order."""
        return numbers

    def energy(self, theta: Floats) -> Floats:
        """Return unnormalised log-probabilities."""
        return self.phi @ theta + self.log_carrier

    def features(self, theta: Floats) -> Floats:
        """Return the gradient of `energy` in theta."""
        return self.phi

    def state_energy(self, theta: Floats) -> Floats:
        """Return the unnormalised log-probability of the one state that each row shows."""
        return self.energy(theta)

    def gather(self, dataset: Dataset) -> Dataset:
        """Return the dataset on this table's rows, where an enumerable model's datasets already are."""
        return dataset

    def probabilities(self, theta: Floats) -> Floats:
        return softmax(self.energy(theta))

    def fisher(self, theta: Floats) -> Floats:
        """Return the covariance of phi, which is the Hessian of the log-partition function."""
        law = self.probabilities(theta)
        features = self.features(theta)
        centred = features - law @ features
        return centred.T @ (centred * law[:, None])

    @cached_property
    def possible_phi(self) -> Floats:
        possible = np.isfinite(self.log_carrier)
        return self.phi if possible.all() else self.phi[possible]

    @cached_property
    def standard(self) -> StandardTable:
        units = standard_units(self.possible_phi)
        if units is None:
            return StandardTable(self, np.ones(self.phi.shape[1]))
        return StandardTable(replace(self, phi=(self.phi - self.possible_phi[0]) / units), units)
