"""The driver's hold on a store: make it fit the study, say what is left to do, and commit results."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cdrate.foundation.arrays import Ints, Mask
from cdrate.foundation.errors import warn
from cdrate.foundation.provenance import environment, environment_changes
from cdrate.store import staging
from cdrate.store.attributes import ROOT, Header, Json
from cdrate.store.cells import (
    CellStore,
    inner_positions,
    positions_in,
    requested_mask,
    settled_status,
)
from cdrate.store.compatibility import merge, with_variable
from cdrate.store.corrections import FAULT, fault_variable, faults_in
from cdrate.store.damage import find_damage, repair, withdraw
from cdrate.store.format import Block, choose_chunks
from cdrate.store.layout import DONE, FAILED, PENDING, REASON, STATUS, Layout, Results
from cdrate.store.location import Folder, storage_errors
from cdrate.store.lock import StoreLock
from cdrate.store.request import Request, standing


@contextlib.contextmanager
def hold(folder: Folder, notify: Callable[[str], None]) -> Iterator["StoreWriter"]:
    with contextlib.ExitStack() as stack:
        with storage_errors(folder):
            staging.check_ours(folder)
            lock = stack.enter_context(StoreLock(folder, notify))
            staging.finish_swap(folder)
        yield StoreWriter(folder, lock)


class StoreWriter:
    store: CellStore
    part: Layout

    def __init__(self, folder: Folder, lock: StoreLock) -> None:
        self.folder, self.lock = folder, lock

    def existing(self) -> CellStore | None:
        with storage_errors(self.folder):
            root = self.folder.read(ROOT)
        return CellStore(self.folder, root) if root else None

    def prepare(self, request: Request, theory: Callable[[Json], Json], overwrite: bool) -> Mask:
        """Create, repair or grow the store. Returns the cells to compute, in the study's own layout.

        `theory` takes the store's predictions so far to those that it should hold.
        """
        old = None if overwrite else self.existing()
        with storage_errors(self.folder):
            self.lock.check()
            if old is None:
                self._create(request, theory({}))
            else:
                self._adapt(old, request, theory(old.header.theory))
            self.part = request.layout
            self.positions = positions_in(self.store.layout, request.layout)
            return self._mark(request)[np.ix_(*self.positions)]

    def _create(self, request: Request, theory: Json) -> None:
        layout = request.layout
        checked = tuple(correction.name for correction in request.corrections)
        header = Header(
            layout,
            choose_chunks(layout),
            request.study,
            [environment()],
            theory,
            corrections=checked,
        )
        self.store = staging.build(self.folder, header, layout, None)

    def _adapt(self, old: CellStore, request: Request, theory: Json) -> None:
        layout = merge(old.layout, request.layout, str(self.folder))
        _mend(old)
        names = [correction.name for correction in request.corrections]
        checked = tuple(dict.fromkeys([*old.header.corrections, *names]))
        faults = faults_in(old, request.corrections)
        if faults is not None:
            layout = with_variable(layout, fault_variable(request.corrections))
        new_names = [
            each.name for each in layout.variables if not old.layout.has_variable(each.name)
        ]
        header = replace(
            old.header, layout=layout, study=request.study, theory=theory, corrections=checked
        )
        if header.generation == old.header.generation and (
            faults is None or checked == old.header.corrections
        ):
            old.update(study=request.study, theory=theory, corrections=checked)
            self.store = old
            return
        header = replace(
            header, chunks=choose_chunks(layout), complete=False, added=(*header.added, *new_names)
        )
        self.store = staging.build(
            self.folder, header, request.layout, old, {} if faults is None else {FAULT: faults}
        )

    def _mark(self, request: Request) -> Mask:
        store = self.store
        requested = requested_mask(store.layout, request.layout)
        unfinished, flagged, status, done = standing(store, request)
        todo = unfinished & requested
        store.update(complete=store.header.complete and not todo.any())
        new_done = done & ~todo
        new_status = settled_status(status, new_done, requested)
        for block in store.grid.blocks():
            region = store.grid.region(block)
            if store.layout.progress and (flagged & todo)[region].any():
                withdraw(store, block)  # its checkpoint is touched too
            elif (new_status[region] != status[region]).any() or (
                new_done[region] != done[region]
            ).any():
                store.write_flags(block, new_status[region], new_done[region])
        self.note_environment(environment(), bool(todo.any()))
        return todo

    def finish(self) -> None:
        with storage_errors(self.folder):
            self.lock.check()
            self.store.update(complete=True)

    def note_environment(self, current: dict[str, str], adds_cells: bool = True) -> None:
        known = self.store.header.versions
        if adds_cells and current not in known:
            if changes := [
                c for c in environment_changes(known[-1], current) if not c.startswith("cdrate")
            ]:
                warn(
                    f"the store's cells come from more than one environment ({', '.join(changes)}); "
                    "they have the same law, but need not repeat bit for bit"
                )
            with storage_errors(self.folder):
                self.store.update(versions=[*known, current])

    def chunk_order(self, todo: Mask) -> Iterator[Ints]:
        """The cells to do, a chunk of the store at a time, so that few chunks are ever half written."""
        for block in self.store.grid.blocks():
            spans = zip(self.positions, self.store.grid.region(block), strict=True)
            own = [np.flatnonzero((at >= span.start) & (at < span.stop)) for at, span in spans]
            if all(map(len, own)):
                grid = np.ix_(*own)
                yield np.ravel_multi_index(grid, todo.shape)[todo[grid]]

    def _placed(self, cells: Ints) -> Iterator[tuple[Block, Ints, tuple[Ints, ...]]]:
        """For each block that holds some of the cells: which ones, and where within it."""
        own = np.unravel_index(cells, self.part.shape)
        at = np.column_stack(
            [positions[index] for positions, index in zip(self.positions, own, strict=True)]
        )
        blocks, within = np.divmod(at, self.store.header.chunks)
        numbers = np.ravel_multi_index(tuple(blocks.T), self.store.layout.shape)
        for number in np.unique(numbers):
            rows = np.flatnonzero(numbers == number)
            yield tuple(blocks[rows[0]].tolist()), rows, tuple(within[rows].T)

    def earlier(self, cell: int) -> dict[str, Any] | None:
        """The stored values of a cell that can be continued, if it has begun."""
        layout = self.store.layout
        ((block, _, within),) = self._placed(np.array([cell]))
        with storage_errors(self.folder):
            if (
                not layout.progress
                or not self.store.read(layout.variable(layout.progress), block).any()
            ):
                return None
            return {
                v.name: self.store.read(layout.variable(v.name), block)[within][0][
                    inner_positions(layout, self.part, v)
                ]
                for v in self.part.variables
            }

    def commit(self, batches: list[Results]) -> None:
        """Values first and `done` last, each on the disk before the next: a kill never leaves a false `done`."""
        cells = np.concatenate([batch.cells for batch in batches])
        values = {
            name: np.concatenate([batch.values[name] for batch in batches])
            for name in batches[0].values
        }
        values[DONE.name] = values[STATUS.name] != PENDING
        layout = self.store.layout
        with storage_errors(self.folder):
            self.lock.check()
            for block, rows, within in self._placed(cells):
                keeps_checkpoint = layout.progress and values[STATUS.name][rows[0]] == FAILED
                # A progress variable, the last of its layout, vouches for every other chunk as well.
                for variable in (REASON, *layout.variables, STATUS, DONE):
                    chunk = self.store.read(variable, block)
                    if variable.name not in values:
                        if (
                            not layout.progress
                        ):  # a continued cell keeps its flag until it starts afresh
                            chunk[within] = variable.fill
                    elif not (keeps_checkpoint and variable in layout.variables):
                        held = chunk[within]
                        held[(slice(None), *inner_positions(layout, self.part, variable))] = values[
                            variable.name
                        ][rows]
                        chunk[within] = held
                    self.store.write(variable, block, chunk)


def _mend(store: CellStore) -> None:
    damage = find_damage(store)
    if damage.blocks:
        warn(
            f"{store.folder}: {damage.summary()}; the cells in those chunks are computed again when a study asks"
        )
    elif damage.metadata:
        warn(f"{store.folder}: {damage.summary()}; restored from the store's attributes")
    repair(store, damage)
