"""What the families with finitely many states share."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from cdrate.families.abilities import FiniteSites, PairEnergies
from cdrate.families.contract import FamilyModel
from cdrate.foundation.arrays import Floats, Ints, Rng, States
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import draw_rows

if TYPE_CHECKING:
    from cdrate.inputs.data.observations import Observations


class DiscreteModel(FiniteSites, FamilyModel):
    """From its sites' values and phi alone it has conditionals, samplers and, if it is small, a table."""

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
