"""The driver's hold on a store: make it fit the study, say what is left to do, and commit results."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Ints, Mask
from cdrate.foundation.errors import InputError, RunError, warn
from cdrate.foundation.provenance import changes_among, environment
from cdrate.store import additions, staging
from cdrate.store.attributes import Environment, Header, Json, json_text
from cdrate.store.cells import CellStore, revision_of, settled_status
from cdrate.store.code import EARLIER_CODE
from cdrate.store.compatibility import with_variable
from cdrate.store.damage import find_damage, repair, withdraw
from cdrate.store.generations import next_generation
from cdrate.store.layout import DONE, FAULT, NOT_REQUESTED, STATUS, NoDefault, Results, Values
from cdrate.store.location import Folder, storage_errors
from cdrate.store.lock import StoreLock
from cdrate.store.migrations import corrections_of, fault_variable, faults_in, is_retired
from cdrate.store.packing import Packed, Packer
from cdrate.store.request import Request, is_finished, joined, unfinished_cells
from cdrate.store.revising import StudyInStore
from cdrate.store.root import SECOND_COPY
from cdrate.store.staging import StagingPlan


class Piece(NamedTuple):
    """Cells to do that lie in one block, numbered in the study's own layout."""

    cells: Ints
    is_whole: bool = False  # the block holds nothing yet, and will hold just these


@contextlib.contextmanager
def hold(folder: Folder, notify: Callable[[str], None]) -> Iterator["StoreWriter"]:
    with contextlib.ExitStack() as stack:
        with storage_errors(folder):
            staging.check_ours(folder)
            lock = stack.enter_context(StoreLock(folder, notify))
            staging.finish_swap(folder, lock.check)
        yield StoreWriter(folder, lock)


class StoreWriter:
    store: CellStore
    packer: Packer  # once there are cells to do

    def __init__(self, folder: Folder, lock: StoreLock) -> None:
        self.folder = folder
        self.lock = lock
        self.is_mended = False
        self.header_copy: bytes | None = None  # as this driver last left it

    def existing(self) -> CellStore | None:
        with storage_errors(self.folder):
            return CellStore.at(self.folder)

    def prepare(self, request: Request, theory: Callable[[Json], Json], overwrite: bool) -> Mask:
        """Create, repair or grow the store. Returns the cells to compute, in the study's own layout.

        `theory` takes the store's predictions so far to those that it should hold.
        """
        self.header_copy = None
        old = None if overwrite else self.existing()
        with self._writing():
            if old is None:
                self._create(request, theory({}), overwrite)
            elif not self._adapt(old, request, theory(old.header.theory)):
                return np.zeros(request.layout.shape, dtype=bool)
            self.packer = Packer(self.store.header, request.layout)
            return self._mark(request)[np.ix_(*self.packer.positions)]

    def _create(self, request: Request, theory: Json, overwrite: bool) -> None:
        old = None
        with contextlib.suppress(InputError):  # even a store that cannot be read may be replaced
            old = self.existing()
        checked = corrections_of(request.layout)
        wanted = Header(request.layout, request.study, [environment()], theory, corrections=checked)
        wanted = replace(wanted, is_overwriting=overwrite)
        header = next_generation(wanted, old.header if old else None, keeps_cells=False)
        self.replace_with(StagingPlan(header, request.cells(), old=old))

    def replace_with(self, plan: StagingPlan) -> None:
        self.store = staging.build(self.folder, plan, self.lock.check)

    def mend(self, store: CellStore) -> None:
        """Repair the store, once in a hold."""
        if self.is_mended:
            return
        with self._writing():
            damage = find_damage(store)
            if damage.keys:
                cure = "restored from the store's attributes"
                if damage.blocks:
                    cure = "the cells in those chunks are computed again when a study asks"
                warn(f"{store.folder}: {damage.summary()}; {cure}")
            if additions.over(store, damage.overwritten):
                # In one step with the labels, which are the only record of those variables' order.
                requested = store.whole(STATUS, damage.blocks) != NOT_REQUESTED
                sources = [StudyInStore(store, store.layout, damage.blocks)]
                plan = StagingPlan(store.header, requested, sources, store, {}, damage.overwritten)
                self.replace_with(plan)
            else:
                repair(store, damage)
        self.is_mended = True

    def _adapt(self, old: CellStore, request: Request, theory: Json) -> bool:
        """Returns False if the store is left as an older release wrote it, as there is no work."""
        self.mend(old)
        self.store = old
        if is_retired(old.layout):
            joined(old, old.layout, request)
            return False
        seen = StudyInStore(old, request.layout)
        layout = joined(old, seen.edited, request)
        revised = {}
        faults = faults_in(old, has_misplaced_labels=request.has_misplaced_labels)
        if faults is not None:
            layout = with_variable(layout, fault_variable(layout))
            revised[FAULT] = faults
        if seen.is_edited:
            layout = with_variable(layout, EARLIER_CODE)
            revised[EARLIER_CODE.name] = seen.revised_marks()
        checked = tuple(dict.fromkeys([*old.header.corrections, *corrections_of(layout)]))
        is_revised = seen.is_edited or request.redo or checked != old.header.corrections
        is_current = old.codec.is_stamped and json_text(old.layout) == json_text(layout)
        if not is_revised and (is_current or is_finished(old, layout, request)):
            old.update(study=request.study, theory=theory)
            return is_current
        source = StudyInStore(old, layout, revised=revised)
        wanted = replace(
            old.header,
            layout=layout,
            study=request.study,
            theory=theory,
            corrections=checked,
            complete=False,
            added=tuple(source.added),
            redo=request.redo or old.header.redo,
        )
        # A reader from before must not take a cell that is computed again for its old self.
        header = next_generation(wanted, old.header, keeps_cells=not request.redo)
        self.replace_with(
            StagingPlan(header, request.cells_in(layout), [source], old, request.redo)
        )
        return True

    def _mark(self, request: Request) -> Mask:
        store = self.store
        requested = request.cells_in(store.layout)
        todo = unfinished_cells(store, request) & requested
        axes = request.layout.axes
        self._update(
            complete=store.header.complete and not todo.any(),
            shard=str(request.shard) if request.shard else None,
            shard_grid=axes if request.shard else (),
            shard_overlaps=bool(request.shard and request.shard.overlaps),
            unrepeatable=request.unrepeatable,
            defaults=store.header.defaults
            | {axis.name: axis.default for axis in axes if axis.default is not NoDefault.REQUIRED},
        )
        status, done = store.whole(STATUS), store.whole(DONE)
        new_done = done & ~todo
        new_status = settled_status(status, new_done, requested)
        changed = (new_status != status) | (new_done != done)
        faults = faults_in(store) if store.layout.progress else None
        for block in store.grid.blocks():
            region = store.grid.region(block)
            if faults is not None and faults[region][todo[region]].any():
                withdraw(store, block)  # its checkpoint is touched too
            elif changed[region].any():
                store.write_flags(block, new_status[region], new_done[region])
        if todo.any():
            self.note_environment(environment())
        return todo

    def finish(self) -> None:
        self._update(complete=True)

    def conclude(self) -> None:
        """After a run's last round. From now on, the same --redo or --overwrite starts afresh."""
        if self.store.header.redo or self.store.header.is_overwriting:
            self._update(redo=None, is_overwriting=False)

    def note_environment(self, current: Environment) -> None:
        known = self.store.header.versions
        if current in known:
            return
        changes = changes_among(known, [current])
        of_others = [change for change in changes if not change.startswith("cdrate")]
        if of_others:
            warn(
                f"the store's cells come from more than one environment ({', '.join(of_others)}); "
                "they have the same law, but need not repeat bit for bit"
            )
        self._update(versions=[*known, current])

    def _update(self, **changes: object) -> None:
        with self._writing():
            self.store.update(**changes)
            self.header_copy = self.folder.read(SECOND_COPY)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with storage_errors(self.folder):
            self._check_hold()
            try:
                yield
            except FileNotFoundError:
                self._check_hold()  # which may know the cause
                raise

    def _check_hold(self) -> None:
        is_in_place = self.header_copy is None or self.folder.read(SECOND_COPY) == self.header_copy
        if not is_in_place and not self.lock.has_changed_hands():
            raise RunError(
                f"{self.folder} was moved, deleted or rebuilt during the run; committed cells are "
                "safe in it: run the study again, with --store at the place where it is now"
            )
        self.lock.check()

    def chunk_order(self, todo: Mask) -> Iterator[Piece]:
        """The cells to do, a block at a time, so that few chunks are ever half written."""
        store = self.store
        # Along each axis, the study's own positions that lie in each block.
        members = [
            [np.flatnonzero(at // chunk == block) for block in range(count)]
            for at, chunk, count in zip(
                self.packer.positions, store.grid.chunks, store.grid.counts, strict=True
            )
        ]
        for block, own in zip(store.grid.blocks(), itertools.product(*members), strict=True):
            wanted = todo[np.ix_(*own)]
            if not wanted.any():
                continue
            cells = np.ravel_multi_index(np.ix_(*own), todo.shape)[wanted]
            with storage_errors(self.folder):
                done = store.chunk(DONE, block)
            is_empty = revision_of(done) == 0 and not store.codec.values(DONE, block, done).any()
            yield Piece(cells, is_empty and not store.layout.progress)

    def earlier(self, cell: int) -> Values | None:
        """The stored values of a cell that can be continued, if it has begun."""
        part = self.packer.part
        if not part.progress:
            return None
        seen = StudyInStore(self.store, part)
        places = np.unravel_index([cell], part.shape)
        with storage_errors(self.folder):
            if not seen.take(part.progress, places).any():
                return None
            return {each.name: seen.take(each.name, places)[0] for each in part.variables}

    def commit(self, batches: Sequence[Results | Packed]) -> None:
        """Values first and `done` last, each on the disk before the next: a kill leaves no false `done`."""
        blocks = [batch for batch in batches if isinstance(batch, Packed)]
        loose = [batch for batch in batches if isinstance(batch, Results)]
        with self._writing():
            if loose:
                loose.sort(key=lambda batch: batch.cells[0])
                blocks += self.packer.pack(Results.joined(loose), self.store)
            values = [file for block in blocks for file in block.files[:-1]]
            if self.store.layout.progress:  # each variable vouches for those before it
                for file in values:
                    self.folder.write(*file)
            else:
                self.folder.write_all(values)
            self._check_hold()
            self.folder.write_all(block.files[-1] for block in blocks)
