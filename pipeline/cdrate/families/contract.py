"""What every family provides, and what the discrete ones share."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from cdrate.foundation.arrays import Floats, Ints, Rng, States
from cdrate.inputs.settings import Section

MAX_STATES = 2**16
MAX_TABLE_ENTRIES = 2**25
# From (low, high, site) to the least and greatest log-odds over all states between low and high.
Bounds = Callable[[States, States, int], tuple[Floats, Floats]]


class Model(Section):
    """A family without its parameter. Its fields are the keys of a study's [model] table."""

    family: ClassVar[str]

    @property
    @abstractmethod
    def site_count(self) -> int: ...

    @property
    @abstractmethod
    def param_names(self) -> list[str]: ...

    @property
    @abstractmethod
    def statistic_bound(self) -> float:
        """C of (A1): the largest |phi_j(x)|. NaN where it is not known."""

    @abstractmethod
    def statistics(self, states: States) -> Floats:
        """phi, one row a datum."""

    @abstractmethod
    def redraw(self, theta: Floats, states: States, sites: Ints, rng: Rng) -> None:
        """Replace site `sites[i]` of datum i by a draw from its conditional."""

    @cached_property
    def dimension(self) -> int:
        return len(self.param_names)

    @property
    def enumerable(self) -> bool:
        return False

    @cached_property
    def norm_weights(self) -> Floats:
        """Theta is the ball sum(norm_weights * theta**2) <= radius**2. No weight exceeds 1."""
        return np.ones(self.dimension)

    def total_statistics(self, states: States) -> Floats:
        """The sum of phi over data, in bounded memory."""
        rows = max(1, 2**21 // (self.dimension + self.site_count))
        parts = [self.statistics(states[at : at + rows]).sum(axis=0) for at in range(0, len(states), rows)]
        return np.sum(parts, axis=0)

    def identity(self) -> dict[str, Any]:
        return {"family": self.family, **self.model_dump(mode="json")}


@dataclass(frozen=True, eq=False)
class StateTable:
    """Every state in counting order, the first site most significant."""

    levels: Ints
    strides: Ints
    states: States
    phi: Floats
    log_carrier: Floats

    def __len__(self) -> int:
        return len(self.states)

    def index(self, states: States) -> Ints:
        return states @ self.strides

    def energy(self, theta: Floats) -> Floats:
        """Unnormalised log-probabilities."""
        return self.phi @ theta + self.log_carrier

    def probabilities(self, theta: Floats) -> Floats:
        return softmax(self.energy(theta))

    def fisher(self, theta: Floats) -> Floats:
        """The covariance of phi, which is the Hessian of the log-partition function."""
        law = self.probabilities(theta)
        centred = self.phi - law @ self.phi
        return centred.T @ (centred * law[:, None])


class DiscreteModel(Model):
    @property
    @abstractmethod
    def site_values(self) -> list[tuple[float, ...]]:
        """The values of each site. States hold indices into these."""

    @cached_property
    def levels(self) -> Ints:
        return np.array([len(values) for values in self.site_values])

    @property
    def site_count(self) -> int:
        return len(self.levels)

    @cached_property
    def state_count(self) -> int:
        return math.prod(self.levels.tolist())

    @property
    def enumerable(self) -> bool:
        moves = self.site_count * int(self.levels.max())
        return self.state_count <= min(MAX_STATES, MAX_TABLE_ENTRIES // max(self.dimension, moves))

    def all_states(self) -> States:
        return np.indices(self.levels.tolist(), dtype=np.uint8).reshape(self.site_count, -1).T.copy()

    @cached_property
    def table(self) -> StateTable:
        states = self.all_states()
        strides = self.state_count // np.cumprod(self.levels)
        return StateTable(self.levels, strides, states, *self.tabulate(states))

    def tabulate(self, states: States) -> tuple[Floats, Floats]:
        return np.ascontiguousarray(self.statistics(states), dtype=float), self.log_carrier(states)

    def log_carrier(self, states: States) -> Floats:
        return np.zeros(len(states))

    def values(self, states: States) -> Floats:
        return np.column_stack([np.array(v)[states[:, j]] for j, v in enumerate(self.site_values)])

    def alternatives(self, states: States, sites: Ints) -> tuple[Floats, Floats]:
        """phi (datum, level, param) and log c (datum, level) with one site set to each level in turn.

        Only differences between levels matter. Levels that a site lacks have log c = -inf.
        """
        rows, trial = np.arange(len(states)), states.copy()
        phi, log_carrier = [], []
        for level in range(self.levels.max()):
            exists = level < self.levels[sites]
            trial[rows, sites] = np.where(exists, level, 0)
            phi.append(self.statistics(trial))
            log_carrier.append(np.where(exists, self.log_carrier(trial), -np.inf))
        return np.stack(phi, axis=1), np.stack(log_carrier, axis=1)

    def site_energies(self, theta: Floats, states: States, sites: Ints) -> Floats:
        """Unnormalised conditional log-probabilities (datum, level) of each datum's chosen site."""
        phi, log_carrier = self.alternatives(states, sites)
        return phi @ theta + log_carrier

    def redraw(self, theta: Floats, states: States, sites: Ints, rng: Rng) -> None:
        below = np.cumsum(softmax(self.site_energies(theta, states, sites), axis=1)[:, :-1], axis=1)
        drawn = (rng.random((len(states), 1)) >= below).sum(axis=1)
        states[np.arange(len(states)), sites] = np.minimum(drawn, self.levels[sites] - 1)


class BinaryModel(DiscreteModel):
    """Two levels a site, with conditionals that can be bounded: that allows perfect sampling."""

    @abstractmethod
    def log_odds(self, theta: Floats, states: States, sites: Ints) -> Floats:
        """Of level 1 against level 0, at each datum's chosen site."""

    @abstractmethod
    def log_odds_bounds(self, theta: Floats) -> Bounds: ...

    def site_energies(self, theta: Floats, states: States, sites: Ints) -> Floats:
        return np.column_stack([np.zeros(len(states)), self.log_odds(theta, states, sites)])

    def redraw(self, theta: Floats, states: States, sites: Ints, rng: Rng) -> None:
        with np.errstate(over="ignore"):
            chance = 1 / (1 + np.exp(-self.log_odds(theta, states, sites)))
        states[np.arange(len(states)), sites] = rng.random(len(states)) < chance
