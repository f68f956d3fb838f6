"""Whether parts that users' code made may be merged.

The same code can give other results, as after a change to a file that it reads.
"""

from collections.abc import Sequence

import numpy as np

from cdrate.foundation.arrays import Ints
from cdrate.foundation.errors import InputError
from cdrate.foundation.provenance import changes_among
from cdrate.store.code import code_of_rows
from cdrate.store.comparing import differences_between, numbers_given, without
from cdrate.store.layout import Layout
from cdrate.store.revising import StudyInStore
from cdrate.store.staging import NOWHERE

MOST_COMPARED = 1000  # of the cells that two parts share
TRUSTING = "set spot_checks = false in the study, and run each part again to record that"


def refuse_disagreement(sources: Sequence[StudyInStore], layout: Layout) -> None:
    """Compare each part's results with those of the first part that holds the same cells."""
    checked = [each for each in sources if each.store.header.study.get("spot_checks", True)]
    has_code = code_of_rows(layout) != ""
    first_holder = np.full(layout.size, NOWHERE, dtype=np.int32)
    # Parts that were compared, directly or through others, share a group.
    group = np.arange(len(checked))
    shards = []
    for number, source in enumerate(checked):
        cells = np.flatnonzero((source.merit() > 1) & has_code)
        holders = first_holder[cells]
        for other in np.unique(holders[holders != NOWHERE]).tolist():
            _compare(checked[other], source, cells[holders == other])
            group[group == group[other]] = group[number]
        first_holder[cells[holders == NOWHERE]] = number
        if source.store.header.shard_overlaps and len(cells):
            shards.append(number)
    for number in shards:
        if group[number] != group[shards[0]]:
            raise InputError(
                f"{checked[shards[0]].store.folder} and {checked[number].store.folder} have no result "
                "in common, so nothing shows that your code gave both the same; run one study file "
                f"into each to its end, or else {TRUSTING}"
            )


def _compare(earlier: StudyInStore, later: StudyInStore, shared: Ints) -> None:
    first, second, layout = earlier.store, later.store, later.wanted
    cells = shared[:: len(shared) // MOST_COMPARED + 1]
    one, two = earlier.results(cells), later.results(cells)
    for store, own, other in ((first, one, two), (second, two, one)):
        for name, is_given in numbers_given(layout, own).items():
            if name in store.header.added and name in other.values:  # its oldest cells lack it
                own.values[name][~is_given] = other.values[name][~is_given]
    changes = changes_among(first.header.versions, second.header.versions)
    found = differences_between(layout, one, two, is_elsewhere=bool(changes))
    unrepeatable = first.header.unrepeatable | second.header.unrepeatable
    for cell, names in without(layout, found, unrepeatable).items():
        environments = f" Their environments differ: {', '.join(changes)}." if changes else ""
        raise InputError(
            f"{first.folder} and {second.folder} disagree, as at {layout.describe(cell)} in "
            f"{', '.join(names)}, so a file, a library or a value changed between their runs."
            f"{environments} Compute the outdated one again with --redo or --overwrite, or merge without "
            f"it. If you know that only the random numbers changed, {TRUSTING}"
        )
