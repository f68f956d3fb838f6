"""What the families with finitely many states share."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from cdrate.families import lumping
from cdrate.families.abilities import BoundingChains, FiniteSites, PairEnergies, TiltedSweep
from cdrate.families.class_table import ClassTable
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.estimates import TOO_LARGE, Estimate
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Floats, Ints, Rng, States
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import draw_rows
from cdrate.inference import site_choices as pseudo_likelihood
from cdrate.inference.choices import Choices, maximise

if TYPE_CHECKING:
    from cdrate.inputs.data.observations import Observations

MAX_STATES = 2**16
MAX_TABLE_ENTRIES = 2**25
MAX_LUMPED_STATES = 2**21
MAX_CLASS_MOVES = 2**19
# Past this many classes, a table is used only where lumping has shrunk it by LEAST_SHRINKING.
MAX_SINGLE_STATES = 2**12
LEAST_SHRINKING = 3
# From (low, high, site) to the least and greatest log-odds over all states between low and high.
Bounds = Callable[[States, States, int], tuple[Floats, Floats]]


class DiscreteModel(Model):
    """From its sites' values and phi alone it has conditionals, samplers and, if it is small, a table."""

    @property
    @abstractmethod
    def site_values(self) -> list[tuple[float, ...]]:
        """The values of each site. States hold indices into these."""

    @property
    def uniform_at_zero(self) -> bool:
        return type(self).log_carrier is Model.log_carrier

    @property
    def finite(self) -> FiniteSites:
        return self

    @cached_property
    def levels(self) -> Ints:
        return np.array([len(values) for values in self.site_values])

    @property
    def site_count(self) -> int:
        return len(self.levels)

    @cached_property
    def state_count(self) -> int | None:
        count = math.prod(self.levels.tolist())
        moves = self.site_count * int(self.levels.max())
        most = min(MAX_STATES, MAX_TABLE_ENTRIES // max(self.dimension, moves))
        return count if count <= most else None

    def all_states(self) -> States:
        grid = np.indices(self.levels.tolist(), dtype=np.uint8)
        return grid.reshape(self.site_count, -1).T.copy()

    @cached_property
    def table(self) -> StateTable:
        if not self.enumerable:
            return super().table
        states = self.all_states()
        strides = len(states) // np.cumprod(self.levels)
        return StateTable(self.levels, strides, states, *self.tabulate(states))

    @property
    def most_lumped_states(self) -> int:
        """Lumping computes phi at every state."""
        return MAX_LUMPED_STATES

    @cached_property
    def partition(self) -> Ints | None:
        """Each state's class. None where they cannot be found, or would save nothing."""
        states = math.prod(self.levels.tolist())
        if self.numerics == 1 or states > self.most_lumped_states:
            return None
        class_of = lumping.partition(self)
        if class_of is None:
            return None
        count = int(class_of.max()) + 1
        pays = count <= MAX_SINGLE_STATES or count * LEAST_SHRINKING <= states
        return class_of if pays and self._has_room_for(count) else None

    def _has_room_for(self, classes: int) -> bool:
        moves = classes * self.site_count * int(self.levels.max() - 1)
        return moves <= MAX_CLASS_MOVES and classes * self.dimension <= MAX_TABLE_ENTRIES

    @cached_property
    def classes(self) -> ClassTable | None:
        if self.partition is None:
            return None
        if self.partition[-1] == len(self.partition) - 1 and self.single_states is not None:
            return self.single_states
        return ClassTable.of(self, self.partition)

    @cached_property
    def single_states(self) -> ClassTable | None:
        count = self.state_count
        if self.numerics == 1 or count is None or count > MAX_SINGLE_STATES:
            return None
        if not self._has_room_for(count):
            return None
        return replace(ClassTable.of(self, np.arange(count)), states=self.table.states)

    def __getstate__(self) -> dict[Any, Any]:
        state = super().__getstate__()
        if "partition" in vars(self):  # it can take seconds to find
            state["__dict__"]["partition"] = self.partition
        return state

    def tabulate(self, states: States) -> tuple[Floats, Floats]:
        """phi and log c."""
        return np.ascontiguousarray(self.statistics(states), dtype=float), self.log_carrier(states)

    def values(self, states: States) -> Floats:
        sites = enumerate(self.site_values)
        return np.column_stack([np.array(values)[states[:, site]] for site, values in sites])

    def alternatives(self, states: States, sites: Ints) -> tuple[Floats, Floats]:
        """phi (datum, level, param) and log c (datum, level) with one site set to each level in turn.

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
        phi, log_carrier = self.alternatives(states, sites)
        return phi @ theta + log_carrier

    def pair_energies(self, theta: Floats) -> PairEnergies | None:
        """Where the law has that form, a narrow model is sampled exactly whatever its size."""
        return None

    @property
    def tilted_sweep(self) -> TiltedSweep | None:
        """A compiled one, for tempering."""
        return None

    def redraw(self, theta: Floats, states: States, sites: Ints, rng: Rng) -> None:
        conditionals = softmax(self.site_energies(theta, states, sites), axis=1)
        drawn = draw_rows(conditionals, rng)
        states[np.arange(len(states)), sites] = np.minimum(drawn, self.levels[sites] - 1)

    def fisher(self, theta: Floats) -> Floats | None:
        table = self.smallest_table
        return None if table is None else table.fisher(theta)

    @property
    def has_mle(self) -> bool:
        return self.enumerable or self.classes is not None

    def maximum_likelihood(self, dataset: Dataset, start: Floats) -> Estimate:
        table = self.smallest_table
        if table is None:
            return TOO_LARGE
        return maximise(Choices.among_states(table, table.gather(dataset).counts), start)

    def site_choices(self, dataset: Dataset) -> Choices | None:
        return pseudo_likelihood.site_choices(self, dataset)

    def maximum_pseudo_likelihood(self, dataset: Dataset, start: Floats) -> Estimate:
        choices = self.site_choices(dataset)
        return TOO_LARGE if choices is None else maximise(choices, start)

    def states_of(self, observations: "Observations") -> States:
        sites = enumerate(self.site_values)
        matches = [observations.values[:, [site]] == np.array(values) for site, values in sites]
        known = np.column_stack([match.any(axis=1) for match in matches])
        first_bad_site = int(known.all(axis=0).argmin())
        observations.refuse(
            ~known, f"is not one of the site's values, {self.site_values[first_bad_site]}"
        )
        states = np.column_stack([match.argmax(axis=1) for match in matches]).astype(np.uint8)
        impossible = np.isinf(self.log_carrier(states))
        if impossible.any():
            row = observations.rows[int(impossible.argmax())]
            raise InputError(f"{observations.source}: row {row} is impossible: its carrier is zero")
        return states


class BinaryModel(DiscreteModel):
    """Two levels a site, with conditionals that can be bounded: that allows perfect sampling."""

    @abstractmethod
    def log_odds(self, theta: Floats, states: States, sites: Ints) -> Floats:
        """Of level 1 against level 0, at each datum's chosen site."""

    @abstractmethod
    def log_odds_bounds(self, theta: Floats) -> Bounds: ...

    @property
    def bounding_chains(self) -> BoundingChains | None:
        """Compiled ones."""
        return None

    def site_energies(self, theta: Floats, states: States, sites: Ints) -> Floats:
        return np.column_stack([np.zeros(len(states)), self.log_odds(theta, states, sites)])

    def redraw(self, theta: Floats, states: States, sites: Ints, rng: Rng) -> None:
        with np.errstate(over="ignore"):
            chance = 1 / (1 + np.exp(-self.log_odds(theta, states, sites)))
        states[np.arange(len(states)), sites] = rng.random(len(states)) < chance

    def states_of(self, observations: "Observations") -> States:
        return observations.binary()
