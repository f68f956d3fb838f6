"""What the families with finitely many states share."""

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import softmax

from cdrate.families.abilities import PairEnergies
from cdrate.families.contract import FamilyModel
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Array, Floats, Ints, Mask, Rng, States
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import draw_rows

if TYPE_CHECKING:
    from cdrate.inputs.data.observations import Observations

MAX_LUMPED_STATES = 2**21


class DiscreteModel(FamilyModel):
    """Sites that each hold one of a few levels.

    From their values and phi alone it has conditionals, samplers and, if it is small, a table.
    """

    @property
    def finite(self) -> Self:
        return self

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

    @property
    def most_lumped_states(self) -> int:
        """Lumping computes phi at every state."""
        return MAX_LUMPED_STATES

    def tabulate(self, states: States) -> StateTable:
        """Return the table of all states, which are given in counting order."""
        phi = np.ascontiguousarray(self.statistics(states), dtype=float)
        return StateTable(self.levels, states, phi, self.log_carrier(states))

    @cached_property
    def _value_table(self) -> Array:
        """(site, level). A site repeats its first value in place of the levels that it lacks."""
        most = int(self.levels.max())
        return np.array([[*each, *each[:1] * (most - len(each))] for each in self.site_values])

    def values(self, states: States) -> Floats:
        """Return the site values that the levels stand for."""
        table = self._value_table
        return table.take(states + np.arange(0, table.size, table.shape[1]))

    def levels_of(self, values: Array) -> tuple[States, Mask]:
        """Return the levels that stand for site values, and which of the values a site can hold."""
        states = np.zeros(values.shape, dtype=np.uint8)
        known = values == self._value_table[:, 0]
        for level, column in enumerate(self._value_table.T[1:], 1):
            matches = (values == column) & ~known
            states += matches * np.uint8(level)
            known |= matches
        return states, known

    def alternatives(self, states: States, sites: Ints) -> tuple[Floats, Floats]:
        """Return phi (datum, level, param) and log c (datum, level) with one site at each level in turn.

        Only differences between levels matter. Levels that a site lacks have log c = -inf.
        """
        rows = np.arange(len(states))
        trial = states.copy()
        phi = []
        log_carrier = []
        for level in range(self.levels.max()):
            exists = level < self.levels[sites]
            trial[rows, sites] = np.where(exists, level, 0)
            phi.append(self.statistics(trial))
            log_carrier.append(np.where(exists, self.log_carrier(trial), -np.inf))
        return np.stack(phi, axis=1), np.stack(log_carrier, axis=1)

    def site_energies(self, theta: Floats, states: States, sites: Ints) -> Floats:
        """Return the unnormalised conditional log-probabilities (datum, level) of each datum's chosen site."""
        phi, log_carrier = self.alternatives(states, sites)
        return phi @ theta + log_carrier

    def __getstate__(self) -> dict[Any, Any]:
        state = super().__getstate__()
        state["__dict__"]["tables"] = self.tables  # for its partition
        return state

    def pair_energies(self, theta: Floats) -> PairEnergies | None:
        """Return the energy as a sum over sites and pairs, if it is one. That allows exact sampling."""
        return None

    def redraw(self, theta: Floats, states: States, sites: Ints, rng: Rng) -> None:
        conditionals = softmax(self.site_energies(theta, states, sites), axis=1)
        drawn = draw_rows(conditionals, rng)
        states[np.arange(len(states)), sites] = np.minimum(drawn, self.levels[sites] - 1)

    def states_of(self, observations: "Observations") -> States:
        states, known = self.levels_of(observations.values)
        first_bad_site = int(known.all(axis=0).argmin())
        observations.refuse(
            ~known, f"is not one of the site's values, {self.site_values[first_bad_site]}"
        )
        impossible = np.isinf(self.log_carrier(states))
        if impossible.any():
            row = observations.rows[int(impossible.argmax())]
            raise InputError(f"{observations.source}: row {row} is impossible: its carrier is zero")
        return states


class BinaryModel(DiscreteModel):
    """Two levels a site."""

    @abstractmethod
    def log_odds(self, theta: Floats, states: States, sites: Ints) -> Floats:
        """Return the log-odds of level 1 against level 0, at each datum's chosen site."""

    def site_energies(self, theta: Floats, states: States, sites: Ints) -> Floats:
        return np.column_stack([np.zeros(len(states)), self.log_odds(theta, states, sites)])

    def redraw(self, theta: Floats, states: States, sites: Ints, rng: Rng) -> None:
        with np.errstate(over="ignore"):
            chance = 1 / (1 + np.exp(-self.log_odds(theta, states, sites)))
        states[np.arange(len(states)), sites] = rng.random(len(states)) < chance

    def states_of(self, observations: "Observations") -> States:
        return observations.binary()
