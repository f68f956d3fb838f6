"""Looking into a store: `status`."""

from collections import Counter
from typing import TypedDict

import numpy as np

from cdrate.foundation.arrays import Mask
from cdrate.foundation.errors import DamagedStoreError, InputError, RunError
from cdrate.foundation.folders import PathLike
from cdrate.rates.completeness import count_cells
from cdrate.store.cells import CellStore
from cdrate.store.code import EARLIER_CODE, code_versions
from cdrate.store.damage import find_damage
from cdrate.store.layout import DONE, FAILED, REASON, SKIPPED, STATUS
from cdrate.store.location import storage_errors
from cdrate.store.lock import holder
from cdrate.store.migrations import faults_in, flagged_cells, is_retired
from cdrate.store.reader import open_cells

MOST_REASONS = 10


class Failure(TypedDict):
    reason: str
    cells: int
    example: str


class Flagged(TypedDict):
    fault: str
    cells: int


class MadeBy(TypedDict):
    code: str
    cells: int
    is_present: bool


class Status(TypedDict):
    name: str
    experiment: str
    numerics: int
    dimensions: dict[str, int]
    total: int
    done: int
    pending: int
    ok: int
    diverged: int
    failed: int
    not_requested: int
    skipped: int
    code: list[MadeBy]
    failures: list[Failure]
    flagged: list[Flagged]
    damaged: list[str]
    driver: str | None


def status(store: PathLike) -> Status:
    """Count a store's cells, and check every chunk. It works during a run.

    Args:
        store: A folder that `run` wrote, or an s3:// address.

    Returns:
        Counts of cells by their outcome, and by the version of your "code" that made them; the commonest
        "failures"; the cells "flagged" as wrong by an older release's fault; the "damaged" chunks; and
        the "driver" at work, if any.
    """
    while True:
        cells = open_cells(store)
        try:
            with storage_errors(cells.folder, InputError):
                found = _status(cells)
        except (RunError, DamagedStoreError):
            if not _has_grown(cells, store):
                raise
        else:
            if not _has_grown(cells, store):
                return found


def _has_grown(opened: CellStore, store: PathLike) -> bool:
    return open_cells(store).header.generation != opened.header.generation


def _status(store: CellStore) -> Status:
    layout = store.layout
    damage = find_damage(store)
    done = store.whole(DONE, damage.blocks)
    codes = store.whole(STATUS, damage.blocks)
    faults = faults_in(store, damage.blocks)
    flagged = {} if faults is None else flagged_cells(faults, layout)
    if faults is not None and not is_retired(layout):
        done &= faults == 0
    skipped = done & (codes == SKIPPED)
    has_marks = layout.has_variable(EARLIER_CODE.name)
    marks = store.whole(EARLIER_CODE, damage.blocks) if has_marks else None
    versions = code_versions(layout, marks, done & ~skipped)
    return Status(
        name=store.header.study["name"],
        experiment=layout.experiment,
        numerics=layout.numerics,
        dimensions={name: len(layout.axis(name)) for name in layout.dims},
        **count_cells(codes, done)._asdict(),  # type: ignore[typeddict-item]
        skipped=int(skipped.sum()),
        code=[MadeBy(code=code, cells=cells, is_present=now) for code, cells, now in versions],
        failures=_failures(store, done & (codes == FAILED)),
        flagged=[Flagged(fault=fault, cells=cells) for fault, cells in flagged.items()],
        damaged=damage.keys,
        driver=holder(store.folder),
    )


def _failures(store: CellStore, failed: Mask) -> list[Failure]:
    reasons = store.take(REASON, np.nonzero(failed))
    cells = np.flatnonzero(failed)
    failures = []
    for reason, count in Counter(reasons).most_common(MOST_REASONS):
        example = store.layout.describe(int(cells[reasons == reason][0]))
        failures.append(Failure(reason=reason, cells=count, example=example))
    return failures
