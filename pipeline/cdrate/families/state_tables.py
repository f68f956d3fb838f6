"""Which tables of states a family has: every state, classes of states, or neither."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cdrate.families.abilities import FiniteSites
from cdrate.families.lumping import ClassTable, partition
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Ints, States

MAX_STATES = 2**16
MAX_TABLE_ENTRIES = 2**25
MAX_CLASS_MOVES = 2**19
# Past this many classes, a table is used only where lumping has shrunk it by LEAST_SHRINKING.
MAX_SINGLE_STATES = 2**12
LEAST_SHRINKING = 3


@dataclass(eq=False)
class StateTables:
    """Each table is built on first use. A continuous family has none, and gives no `model`."""

    model: FiniteSites | None
    lumps: bool

    def __getstate__(self) -> dict[str, Any]:
        # The partition can take seconds to find. The tables are cheaper to rebuild than to send.
        kept = ("model", "lumps", "partition")
        return {name: value for name, value in vars(self).items() if name in kept}

    @cached_property
    def state_count(self) -> int | None:
        """The number of states, where they are few enough for a table."""
        model = self.model
        if model is None:
            return None
        count = math.prod(model.levels.tolist())
        moves = model.site_count * int(model.levels.max())
        most = min(MAX_STATES, MAX_TABLE_ENTRIES // max(model.dimension, moves))
        return count if count <= most else None

    @property
    def enumerable(self) -> bool:
        return self.state_count is not None

    @cached_property
    def states(self) -> StateTable:
        """The table of every state, which only an enumerable model has."""
        if self.model is None or not self.enumerable:
            raise TypeError("the states of this model cannot be enumerated")
        return self.model.tabulate(all_states(self.model.levels))

    @cached_property
    def partition(self) -> Ints | None:
        """Each state's class. It is None where classes cannot be found, or would save nothing."""
        if self.model is None or not self.lumps:
            return None
        states = math.prod(self.model.levels.tolist())
        if states > self.model.most_lumped_states:
            return None
        class_of = partition(self.model, self.states if self.enumerable else None)
        if class_of is None:
            return None
        count = int(class_of.max()) + 1
        pays = count <= MAX_SINGLE_STATES or count * LEAST_SHRINKING <= states
        return class_of if pays and _has_room(self.model, count) else None

    @cached_property
    def classes(self) -> ClassTable | None:
        """The states lumped as a random scan allows, where few enough classes are left."""
        if self.model is None or self.partition is None:
            return None
        if self.partition[-1] == len(self.partition) - 1 and self.single_states is not None:
            return self.single_states
        return ClassTable.of(self.model, self.partition)

    @cached_property
    def single_states(self) -> ClassTable | None:
        """A small table in the form of `classes`, in which each state is a class of its own."""
        count = self.state_count
        if self.model is None or not self.lumps or count is None or count > MAX_SINGLE_STATES:
            return None
        if not _has_room(self.model, count):
            return None
        return replace(ClassTable.of(self.model, np.arange(count)), states=self.states.states)

    @property
    def smallest(self) -> StateTable | None:
        """The table for whatever depends on phi alone, as the likelihood does."""
        if self.classes is not None:
            return self.classes
        return self.states if self.enumerable else None


def all_states(levels: Ints) -> States:
    """Return every state in counting order, the first site most significant."""
    return np.indices(levels.tolist(), dtype=np.uint8).reshape(len(levels), -1).T.copy()


def _has_room(model: FiniteSites, classes: int) -> bool:
    moves = classes * model.site_count * int(model.levels.max() - 1)
    return moves <= MAX_CLASS_MOVES and classes * model.dimension <= MAX_TABLE_ENTRIES
