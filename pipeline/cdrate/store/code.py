"""Which version of users' code made each cell. A store holds hashes of that code, never the code."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Array, Mask
from cdrate.foundation.streams import digest
from cdrate.foundation.wording import counted
from cdrate.store.attributes import Description
from cdrate.store.layout import DONE, Layout, Variable

KEY = "code"  # under which a layout's fixed values and definitions hold a hash
SHOWN_DIGITS = 16
# Only stores whose code was edited have it. No user's variable may start with two underscores.
EARLIER_CODE = Variable(
    "__earlier_code",
    "hash of the code that made the cell, where that is not the store's present code",
    dtype="str",
    repeatable=False,
)


class CodeVersion(NamedTuple):
    code: str
    cells: int
    is_present: bool

    def __str__(self) -> str:
        which = "The present" if self.is_present else "Earlier"
        return f"{which} code, {self.code}, made {counted(self.cells, 'cell')}"


def _is_a_hash(key: str, value: object) -> bool:
    return key == KEY and isinstance(value, str | dict)


def hashes_in(settings: object) -> Iterator[Any]:
    """Yield the hashes of users' code, at any depth of some settings."""
    for key, value in sorted(settings.items()) if isinstance(settings, dict) else ():
        yield from [value] if _is_a_hash(key, value) else hashes_in(value)


def has_own_code(layout: Layout) -> bool:
    definitions = (each for axis in layout.axes for each in axis.definitions.values())
    return any(any(hashes_in(each)) for each in (layout.fixed, *definitions))


def code_of_rows(layout: Layout) -> Array:
    """Return one hash of all the users' code behind each cell, or "". It broadcasts over the cells."""
    by_axis = []
    for axis in layout.axes:
        has_code = any(any(hashes_in(each)) for each in axis.definitions.values())
        labels = axis.labels if has_code else axis.labels[:1]
        by_axis.append([list(hashes_in(axis.meaning(label))) for label in labels])
    shared = list(hashes_in(layout.fixed))
    hashes = [_joined(list(itertools.chain(shared, *own))) for own in itertools.product(*by_axis)]
    return np.array(hashes, dtype=object).reshape([len(each) for each in by_axis])


def _joined(hashes: list[Any]) -> str:
    is_plain = all(isinstance(each, str) and len(each) == SHOWN_DIGITS for each in hashes)
    return "".join(hashes) if is_plain and len(hashes) < 2 else digest(*hashes)[:SHOWN_DIGITS]


def code_versions(layout: Layout, earlier: Array | None, counted_cells: Mask) -> list[CodeVersion]:
    """Count some cells by the code that made them. `earlier` holds their EARLIER_CODE."""
    if not has_own_code(layout):
        return []
    present = np.broadcast_to(code_of_rows(layout), layout.shape)[counted_cells]
    if earlier is None:
        earlier = layout.blank(EARLIER_CODE, layout.shape)
    marks = earlier[counted_cells]
    return [
        CodeVersion(code, cells, is_present)
        for is_present, codes in ((True, present[marks == ""]), (False, marks))
        for code, cells in Counter(codes.tolist()).most_common()
        if code and isinstance(code, str)  # xarray leaves NaN in cells that were masked out
    ]


def code_versions_of(dataset: xr.Dataset) -> list[CodeVersion]:
    """The same for a Dataset, which may be a selection from its store."""
    layout = Description.of(dataset.attrs).layout
    if layout is None or DONE.name not in dataset or not set(layout.dims) <= set(dataset.indexes):
        return []
    for name in layout.dims:
        layout = layout.with_labels(name, dataset.indexes[name].tolist())
    cells = dataset[[name for name in (DONE.name, EARLIER_CODE.name) if name in dataset]]
    if set(cells.dims) != set(layout.dims):
        return []
    values = {
        name: each.transpose(*layout.dims).values.reshape(layout.shape)
        for name, each in cells.items()
    }
    return code_versions(layout, values.get(EARLIER_CODE.name), values[DONE.name])


def with_code_of(wanted: Layout, stored: Layout) -> Layout:
    """Return the stored layout, with the study's hashes in place of its own."""
    axes = []
    for axis in stored.axes:
        new = wanted.axis(axis.name).definitions if wanted.has_axis(axis.name) else {}
        definitions = {
            label: _with_hashes(new.get(label), each) for label, each in axis.definitions.items()
        }
        axes.append(replace(axis, definitions=definitions))
    return replace(stored, fixed=_with_hashes(wanted.fixed, stored.fixed), axes=tuple(axes))


def _with_hashes(new: object, old: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return old
    return {
        key: new.get(key, value) if _is_a_hash(key, value) else _with_hashes(new.get(key), value)
        for key, value in old.items()
    }


def stream_code(stored: Layout, wanted: Layout, redone: dict[str, list[Any]]) -> dict[str, str]:
    """Return the hashes that key the streams of edited code, so that its kept cells repeat.

    A label all of whose cells are computed again takes the streams that a fresh store would have.
    """
    edited = with_code_of(wanted, stored)
    pairs = [(stored.fixed, edited.fixed)]
    for old, new in zip(stored.axes, edited.axes, strict=True):
        whole = redone.get(old.name, ()) if len(redone) == 1 else ()
        kept = (label for label in old.definitions if label not in whole)
        pairs += [(old.definitions[label], new.definitions[label]) for label in kept]
    first = {
        now: stored.stream_code.get(before, before)
        for old_settings, new_settings in pairs
        for before, now in zip(hashes_in(old_settings), hashes_in(new_settings), strict=True)
        if isinstance(now, str)
    }
    return {now: before for now, before in first.items() if now != before}


def keyed_as_stored(settings: Any, stream_code: dict[str, str]) -> Any:
    """Return settings with the hashes that key their streams."""
    if not (stream_code and isinstance(settings, dict)):
        return settings
    return {
        key: stream_code.get(value, value) if key == KEY else keyed_as_stored(value, stream_code)
        for key, value in settings.items()
    }
