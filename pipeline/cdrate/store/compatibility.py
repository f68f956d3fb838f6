"""Whether a study may add to a store, and the layout that then holds both.

The store may come from an older release. A setting that it lacks had its default there, and a variable that it
lacks is missing for its cells.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cdrate.foundation.arrays import Array, Ints
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import some_of
from cdrate.store.attributes import Json, json_text
from cdrate.store.layout import MAX_CELLS, Axis, Layout, NoDefault, Point, Variable

ABSENT = object()
MOST_CHANGES = 5
LONGEST_VALUE = 80
SHORT_LIST = 8  # longer ones are compared entry by entry


class Change(NamedTuple):
    text: str
    renamable: bool = False  # it is the definition of a label, which a new name would keep apart
    fix: str = ""  # the line that restores it, where it may be a default that has changed


def merge(stored: Layout, wanted: Layout, where: str) -> Layout:
    """Raises an InputError that shows the difference if any stored cell would change its meaning."""
    changes = differences(stored, wanted)
    if changes:
        raise InputError(_refusal(changes, where))
    axes = tuple(
        replace(_aligned(stored, new).union(new), default=new.default) for new in wanted.axes
    )
    inner = [
        axis.union(wanted.axis(axis.name)) if wanted.has_axis(axis.name) else axis
        for axis in stored.inner
    ]
    inner += [axis for axis in wanted.inner if not stored.has_axis(axis.name)]
    merged = replace(
        stored,
        axes=axes,
        inner=tuple(inner),
        spelled_out=wanted.spelled_out | stored.spelled_out,
        stream_code=stored.stream_code | wanted.stream_code,
        choices=stored.choices | wanted.choices,
    )
    if len(axes) > len(stored.axes):  # what comes with a new setting is fixed from now on
        merged = replace(merged, fixed=_with_defaults(stored.fixed, wanted.fixed_defaults))
    for variable in wanted.variables:
        is_new = not stored.has_variable(variable.name)
        merged = with_variable(merged, _missable(variable) if is_new else variable)
    if merged.size > MAX_CELLS:
        raise InputError(
            f"{where} would grow past {MAX_CELLS:,} cells; choose another store with --store"
        )
    return merged


def changed_dims(old: Layout, new: Layout) -> set[str]:
    """Return the axes that both have, with other labels or another order."""
    shared = (axis for axis in (*new.axes, *new.inner) if old.has_axis(axis.name))
    return {axis.name for axis in shared if axis.labels != old.axis(axis.name).labels}


def new_names(stored: Layout, wanted: Layout) -> list[Point]:
    """Return each name or switch that the store lacks, under its setting. It may pick new code."""
    named = [axis for axis in wanted.axes if isinstance(axis.labels[0], str | bool)]
    known = {axis.name: set(_as_stored(stored, axis).labels) for axis in named}
    return [
        {axis.name: label}
        for axis in named
        for label in axis.labels
        if label not in known[axis.name]
    ]


def with_variable(layout: Layout, new: Variable) -> Layout:
    """The layout with one more variable, or with the further flags of one that it has."""
    if not layout.has_variable(new.name):
        return replace(layout, variables=(new, *layout.variables))  # in front: progress stays last
    old = layout.variable(new.name)
    extended = replace(old, long_name=new.long_name, flags=max(old.flags, new.flags, key=len))
    return replace(
        layout, variables=tuple(extended if each is old else each for each in layout.variables)
    )


def _missable(variable: Variable) -> Variable:
    """Old cells must read as missing, and a whole number has no such value."""
    if variable.flags[:1] == ("none",):  # its fill value already says so
        return variable
    return replace(variable, dtype="float64") if variable.memory_dtype.kind in "biu" else variable


def differences(stored: Layout, wanted: Layout) -> list[Change]:
    for what, old, new in (
        ("experiment", stored.experiment, wanted.experiment),
        ("the version of the numerics", stored.numerics, wanted.numerics),
    ):
        if old != new:
            return list(_compare(what, old, new))
    fixed = [_with_defaults(layout.fixed, wanted.fixed_defaults) for layout in (stored, wanted)]
    changes = list(_compare("", *fixed))
    shared = [axis.name for axis in wanted.axes if stored.has_axis(axis.name)]
    changes += _compare("the list of settings", [axis.name for axis in stored.axes], shared)
    for axis in wanted.axes:
        changes += _axis_changes(stored, axis)
    for key in stored.choices.keys() & wanted.choices.keys():
        changes += _compare("a chosen run", stored.choices[key], wanted.choices[key])
    if changes:
        return changes
    for axis in wanted.inner:
        if stored.has_axis(axis.name) and not axis.numeric:
            changes += _compare(
                f"the labels of {axis.name}", stored.axis(axis.name).labels, axis.labels
            )
    for variable in wanted.variables:
        if stored.has_variable(variable.name):
            old_dims = stored.variable(variable.name).dims
            changes += _compare(f"the dimensions of {variable.name}", old_dims, variable.dims)
    return changes


def origins(merged: Layout, stored: Layout) -> dict[str, Ints]:
    """For each axis of the merged layout, where its labels stand in the stored one; -1 for new labels."""
    return {axis.name: _aligned(stored, axis).positions(axis) for axis in merged.axes}


def relaid(values: Array, old: Layout, new: Layout) -> Array:
    """One value for each cell of `old`, placed by label in `new`. Other cells get zero."""
    found = origins(new, old)
    names = [axis.name for axis in old.axes]
    order = [names.index(name) for name in found if name in names]
    sizes = [len(old.axis(name)) if name in names else 1 for name in found]
    known = [np.flatnonzero(at >= 0) for at in found.values()]
    sources = [at[at >= 0] for at in found.values()]
    result = np.zeros(new.shape, dtype=values.dtype)
    result[np.ix_(*known)] = values.transpose(order).reshape(sizes)[np.ix_(*sources)]
    return result


def _as_stored(stored: Layout, new: Axis) -> Axis:
    if stored.has_axis(new.name):
        return stored.axis(new.name)
    return replace(new, labels=[new.default], shown=False, definitions={})


def _aligned(stored: Layout, new: Axis) -> Axis:
    """The stored axis. A fixed setting takes the name which the study now gives its value."""
    old = _as_stored(stored, new)
    if not old.shown:
        value = old.meaning(old.labels[0])
        for label in new.labels:
            if new.meaning(label) == value:
                definitions = {label: value} if label in new.definitions else {}
                return replace(old, labels=[label], definitions=definitions)
    return old


def _axis_changes(stored: Layout, new: Axis) -> Iterator[Change]:
    key = new.key or new.name
    if not stored.has_axis(new.name) and new.default is NoDefault.REQUIRED:
        yield from _compare(key, ABSENT, new.meaning(new.labels[0]))
        return
    old = _as_stored(stored, new)
    for whole, others in ((old, new), (new, old)):
        if isinstance(others.labels[0], float) and isinstance(whole.labels[0], int):
            inexact = (label for label in whole.labels if float(label) != label)
            yield from (
                Change(f"{key} has {label}, which a float beside it would round")
                for label in inexact
            )
    both_fixed = not (old.shown or new.shown)
    if both_fixed or None in (old.labels[0], new.labels[0]) or old.numeric != new.numeric:
        yield from _compare(key, old.meaning(old.labels[0]), new.meaning(new.labels[0]))
        return
    for label, definition in old.definitions.items():
        if label in new.definitions:
            changes = _compare(f"{new.name} {label}", definition, new.definitions[label])
            yield from (change._replace(renamable=True) for change in changes)


def _with_defaults(values: Json, defaults: Json) -> Json:
    filled = defaults | values
    for key, default in defaults.items():
        if isinstance(default, dict):
            filled[key] = _with_defaults(filled[key], default)
    return filled


def _compare(key: str, old: Any, new: Any) -> Iterator[Change]:
    are_lists = isinstance(old, list) and isinstance(new, list | tuple)
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            path = f"{key}.{name}".lstrip(".")
            yield from _compare(path, old.get(name, ABSENT), new.get(name, ABSENT))
    elif are_lists and len(old) == len(new) > SHORT_LIST:
        for at, pair in enumerate(zip(old, new, strict=True)):
            yield from _compare(f"{key}[{at}]", *pair)
    elif _text(old) != _text(new):
        was = _text(old)[:LONGEST_VALUE]
        now = _text(new)[:LONGEST_VALUE]
        yield Change(f"{key} was {was} and is now {now}", fix=f"{key} = {was}" * (new == "auto"))


def _text(value: Any) -> str:
    return "not set" if value is ABSENT or value is None else json_text(value)


def listed(changes: list[Change]) -> str:
    return some_of([change.text for change in changes], MOST_CHANGES, "; ")


def _refusal(changes: list[Change], where: str) -> str:
    renamable = all(change.renamable for change in changes)
    fix = "Give the changed one a new name" if renamable else "Restore the old values"
    if len(changes) == 1 and changes[0].fix:
        fix = f"Write {changes[0].fix} to go on with it"
    return (
        f"{where} holds results of other settings: {listed(changes)}. "
        f"{fix}, choose another store with --store, or discard these results with --overwrite"
    )
