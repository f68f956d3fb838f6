"""What an edit of users' code, or a request to compute cells again, does to a store's cells."""

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cdrate.foundation.arrays import Array, Ints, Mask
from cdrate.foundation.errors import DamagedStoreError
from cdrate.store.attributes import Selection
from cdrate.store.cells import CellStore
from cdrate.store.code import EARLIER_CODE, code_of_rows, has_own_code, with_code_of
from cdrate.store.compatibility import origins, relaid
from cdrate.store.layout import DONE, REASON, SKIPPED, STATUS, Layout, Results


def selected(layout: Layout, selection: Selection) -> Mask:
    """Return which cells have one of the chosen labels of each setting. An empty selection has none."""
    mask = np.full(layout.shape, bool(selection))
    for at, axis in enumerate(layout.axes):
        if axis.name in selection:
            chosen = set(selection[axis.name])
            others = [place for place, label in enumerate(axis.labels) if label not in chosen]
            mask[(slice(None),) * at + (others,)] = False
    return mask


@dataclass(frozen=True, eq=False)
class StudyInStore:
    """A store as it stands, seen from a study that may have more labels, settings and code than it."""

    store: CellStore
    wanted: Layout

    @cached_property
    def edited(self) -> Layout:
        """The store's layout once it has accepted the study's code."""
        edited = with_code_of(self.wanted, self.store.layout)
        return replace(edited, stream_code=self.wanted.stream_code)

    @property
    def is_edited(self) -> bool:
        old = self.store.layout
        return (self.edited.fixed, self.edited.axes) != (old.fixed, old.axes)

    def in_study(self, values: Array) -> Array:
        """Lay out one value for each of the store's cells as the study's are. New cells get zero."""
        return relaid(values, self.edited, self.wanted)

    def skipped_cells(self) -> int:
        """Count the study's cells that its own code has declined."""
        if not has_own_code(self.wanted):
            return 0
        with contextlib.suppress(DamagedStoreError):
            is_skipped = self.store.whole(DONE) & (self.store.whole(STATUS) == SKIPPED)
            return int(self.in_study(is_skipped).sum())
        return 0

    @cached_property
    def marks(self) -> Array:
        """Each cell's EARLIER_CODE."""
        layout = self.store.layout
        if layout.has_variable(EARLIER_CODE.name):
            return self.store.whole(layout.variable(EARLIER_CODE.name))
        return np.broadcast_to(np.array("", dtype=object), layout.shape)

    @cached_property
    def of_other_code(self) -> Mask:
        """Which of the store's cells the study's edit touches."""
        is_changed = code_of_rows(self.store.layout) != code_of_rows(self.edited)
        return is_changed & self.store.whole(DONE)

    def revised_marks(self) -> Array | None:
        """Return each cell's EARLIER_CODE once the store has accepted an edit; None if there is none."""
        if not self.is_edited:
            return None
        made_by = np.where(self.marks == "", code_of_rows(self.store.layout), self.marks)
        return np.where(made_by == code_of_rows(self.edited), "", made_by)

    def results(self, cells: Ints) -> Results:
        """Read some of the study's cells, with those of its variables that the store has."""
        old = self.store.layout
        found = origins(self.wanted, self.edited)
        own = dict(zip(found, np.unravel_index(cells, self.wanted.shape), strict=True))
        places = tuple(found[axis.name][own[axis.name]] for axis in old.axes)
        values = {}
        for variable in (*self.wanted.variables, REASON, STATUS):
            if not old.has_variable(variable.name):
                continue
            stored = old.variable(variable.name)
            taken = self.store.take(stored, places)
            for at, dim in enumerate(variable.dims, start=1):
                sources = old.axis(dim).positions(self.wanted.axis(dim))
                taken = np.moveaxis(taken.take(sources, at), at, 0)
                taken[sources < 0] = stored.fill
                taken = np.moveaxis(taken, 0, at)
            values[variable.name] = taken
        return Results(cells, values)
