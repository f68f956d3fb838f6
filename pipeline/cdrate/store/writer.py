"""The driver's hold on a store: make it fit the study, say what is left to do, and commit results."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdrate.foundation.arrays import Array, Ints, Mask
from cdrate.foundation.errors import warn
from cdrate.foundation.provenance import environment, environment_changes
from cdrate.store import staging
from cdrate.store.cells import CellStore, inner_positions, positions_in, requested_mask, settled_status
from cdrate.store.compatibility import merge
from cdrate.store.damage import find_damage, repair
from cdrate.store.format import ROOT, Block, Header, choose_chunks
from cdrate.store.layout import DONE, FAILED, OK, PENDING, REASON, STATUS, Layout, Results
from cdrate.store.location import Folder, storage_errors
from cdrate.store.lock import StoreLock


@dataclass(frozen=True)
class Request:
    layout: Layout
    study: dict[str, Any]
    goal: int = 0
    retry_failed: bool = False


@contextlib.contextmanager
def hold(folder: Folder, notify: Callable[[str], None]) -> Iterator["StoreWriter"]:
    with contextlib.ExitStack() as stack:
        with storage_errors(folder):
            staging.check_ours(folder)
            lock = stack.enter_context(StoreLock(folder, notify))
            staging.finish_swap(folder)
        yield StoreWriter(folder, lock)


def work_left(store: CellStore, request: Request, skip: list[Block] | None = None) -> tuple[Mask, Array, Mask]:
    """Which cells of the store the request needs computed, and the `status` and `done` stored now."""
    status, done = store.whole(STATUS, skip or []), store.whole(DONE, skip or [])
    unfinished = ~done | ((status == FAILED) & request.retry_failed)
    if store.layout.progress:
        progress = store.whole(store.layout.variable(store.layout.progress), skip or [])
        unfinished |= (status == OK) & (progress < request.goal)
    return unfinished, status, done


class StoreWriter:
    store: CellStore
    part: Layout

    def __init__(self, folder: Folder, lock: StoreLock) -> None:
        self.folder, self.lock = folder, lock

    def existing(self) -> CellStore | None:
        with storage_errors(self.folder):
            root = self.folder.read(ROOT)
        return CellStore(self.folder, root) if root else None

    def check(self, layout: Layout) -> None:
        """Refuse a study that does not belong in the store, without touching it."""
        if old := self.existing():
            merge(old.layout, layout, str(self.folder))

    def prepare(self, request: Request, theory: Callable[[dict[str, Any]], dict[str, Any]], overwrite: bool) -> Mask:
        """Create, repair or grow the store. Returns the cells to compute, in the study's own layout.

        `theory` takes the store's predictions so far to those that it should hold.
        """
        old = None if overwrite else self.existing()
        layout = merge(old.layout, request.layout, str(self.folder)) if old else request.layout
        described: dict[str, Any] = {
            "study": request.study,
            "theory": theory(old.header.theory if old else {}),
        }
        with storage_errors(self.folder):
            self.lock.check()
            if old:
                _mend(old)
            if old and layout.to_json() == old.layout.to_json():
                old.update(**described)
                self.store = old
            else:
                versions = old.header.versions if old else [environment()]
                header = Header(layout, choose_chunks(layout), versions=versions, **described)
                self.store = staging.build(self.folder, header, request.layout, old)
            self.part, self.positions = request.layout, positions_in(layout, request.layout)
            return self._mark(request)[np.ix_(*self.positions)]

    def _mark(self, request: Request) -> Mask:
        store, requested = self.store, requested_mask(self.store.layout, request.layout)
        unfinished, status, done = work_left(store, request)
        todo = unfinished & requested
        store.update(complete=store.header.complete and not todo.any())
        new_done = done & ~todo
        new_status = settled_status(status, new_done, requested)
        for block in store.header.blocks():
            region = store.header.region(block)
            if (new_status[region] != status[region]).any() or (new_done[region] != done[region]).any():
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
            if changes := [c for c in environment_changes(known[-1], current) if not c.startswith("cdrate")]:
                warn(
                    f"the store's cells come from more than one environment ({', '.join(changes)}); "
                    "they have the same law, but need not repeat bit for bit"
                )
            with storage_errors(self.folder):
                self.store.update(versions=[*known, current])

    def chunk_order(self, todo: Mask) -> Iterator[Ints]:
        """The cells to do, a chunk of the store at a time, so that few chunks are ever half written."""
        for block in self.store.header.blocks():
            spans = zip(self.positions, self.store.header.region(block), strict=True)
            own = [np.flatnonzero((at >= span.start) & (at < span.stop)) for at, span in spans]
            if all(map(len, own)):
                grid = np.ix_(*own)
                yield np.ravel_multi_index(grid, todo.shape)[todo[grid]]

    def _placed(self, cells: Ints) -> Iterator[tuple[Block, Ints, tuple[Ints, ...]]]:
        """For each block that holds some of the cells: which ones, and where within it."""
        own = np.unravel_index(cells, self.part.shape)
        at = np.column_stack([positions[index] for positions, index in zip(self.positions, own, strict=True)])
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
            if not layout.progress or not self.store.read(layout.variable(layout.progress), block).any():
                return None
            return {
                v.name: self.store.read(v, block)[within][0][inner_positions(layout, self.part, v)]
                for v in layout.variables
            }

    def commit(self, batches: list[Results]) -> None:
        """Values first and `done` last, each on the disk before the next: a kill never leaves a false `done`."""
        cells = np.concatenate([batch.cells for batch in batches])
        values = {name: np.concatenate([batch.values[name] for batch in batches]) for name in batches[0].values}
        values[DONE.name] = values[STATUS.name] != PENDING
        layout = self.store.layout
        with storage_errors(self.folder):
            self.lock.check()
            for block, rows, within in self._placed(cells):
                keeps_checkpoint = layout.progress and values[STATUS.name][rows[0]] == FAILED
                # A progress variable, the last of its layout, vouches for every other chunk as well.
                for variable in (REASON, *layout.variables, STATUS, DONE):
                    chunk = self.store.read(variable, block)
                    if not (keeps_checkpoint and variable in layout.variables):
                        held = chunk[within]
                        held[(slice(None), *inner_positions(layout, self.part, variable))] = values[variable.name][rows]
                        chunk[within] = held
                    self.store.write(variable, block, chunk)


def _mend(store: CellStore) -> None:
    damage = find_damage(store)
    if damage.blocks:
        warn(f"{store.folder}: {damage.summary()}; the cells in those chunks are computed again when a study asks")
    elif damage.metadata:
        warn(f"{store.folder}: {damage.summary()}; restored from the store's attributes")
    repair(store, damage)
