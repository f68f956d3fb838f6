"""A store's cells as a study sees them: by its own labels, and after any edit of its code."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import filterfalse

import numpy as np

from cdrate.foundation.arrays import Array, Ints, Mask
from cdrate.foundation.errors import DamagedStoreError
from cdrate.store.attributes import Selection
from cdrate.store.cells import CellStore
from cdrate.store.code import EARLIER_CODE, code_of_rows, has_own_code, with_code_of
from cdrate.store.compatibility import origins, relaid
from cdrate.store.grid import Block, Places
from cdrate.store.layout import DONE, FAILED, FAULT, REASON, SKIPPED, STATUS, Layout, Results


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
    damaged: Collection[Block] = ()
    revised: dict[str, Array] = field(default_factory=dict)  # in place of these stored variables

    @cached_property
    def edited(self) -> Layout:
        """The store's layout once it has accepted the study's code."""
        edited = with_code_of(self.wanted, self.store.layout)
        return replace(edited, stream_code=self.wanted.stream_code)

    @property
    def is_edited(self) -> bool:
        old = self.store.layout
        return (self.edited.fixed, self.edited.axes) != (old.fixed, old.axes)

    @property
    def added(self) -> list[str]:
        """The variables that the store's oldest cells lack."""
        new = [each.name for each in self.wanted.variables]
        return [*self.store.header.added, *filterfalse(self.store.layout.has_variable, new)]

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

    def revised_marks(self) -> Array:
        """Return each cell's EARLIER_CODE once the store has accepted the edit."""
        made_by = np.where(self.marks == "", code_of_rows(self.store.layout), self.marks)
        return np.where(made_by == code_of_rows(self.edited), "", made_by)

    def merit(self) -> Ints:
        """Return how much each of the study's cells is worth keeping; zero where there is nothing to keep.

        A sound result beats a flagged one, then comes the longer run, and a failure comes last.
        """
        store = self.store
        done = store.whole(DONE, self.damaged)
        succeeded = done & (store.whole(STATUS, self.damaged) != FAILED)
        merit = done.astype(np.int64) + succeeded
        if store.layout.progress:
            progress = store.whole(store.layout.variable(store.layout.progress), self.damaged)
            merit += 3 * progress.astype(np.int64)
        if FAULT in self.revised:
            merit[(merit > 0) & (self.revised[FAULT] > 0)] = 1
        return self.in_study(merit)

    @cached_property
    def _origins(self) -> dict[str, Ints]:
        return origins(self.wanted, self.edited)

    def holds(self, name: str) -> bool:
        return name in self.revised or self.store.layout.has_variable(name)

    def take(self, name: str, own: Places) -> Array:
        """Read a variable of some of the study's cells. Labels within a cell that the store lacks get the fill."""
        old = self.store.layout
        by_axis = dict(zip(self._origins, own, strict=True))
        places = tuple(self._origins[axis.name][by_axis[axis.name]] for axis in old.axes)
        if name in self.revised:
            return self.revised[name][places]
        stored = old.variable(name)
        taken = self.store.take(stored, places)
        for at, dim in enumerate(stored.dims, start=1):
            if old.axis(dim).labels != self.wanted.axis(dim).labels:
                sources = old.axis(dim).positions(self.wanted.axis(dim))
                taken = taken.take(sources, at)
                np.moveaxis(taken, at, 0)[sources < 0] = stored.fill
        return taken

    def results(self, cells: Ints) -> Results:
        """Read some of the study's cells, with those of its variables that the store has."""
        own = np.unravel_index(cells, self.wanted.shape)
        names = [each.name for each in (*self.wanted.variables, REASON, STATUS)]
        return Results(cells, {name: self.take(name, own) for name in names if self.holds(name)})
