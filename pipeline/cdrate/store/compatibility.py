"""Whether a study may add to a store, and the layout that then holds both."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cdrate.foundation.errors import InputError
from cdrate.store.layout import MAX_CELLS, Axis, Layout

ABSENT = object()


def merge(stored: Layout, wanted: Layout, where: str) -> Layout:
    """Raises an InputError that shows the difference if any stored cell would change its meaning."""
    if changes := differences(stored, wanted):
        named = all(change.startswith(("schedule ", "method ", "truth ", "kernel ")) for change in changes)
        more = f"; and {len(changes) - 5} more" if len(changes) > 5 else ""
        raise InputError(
            f"{where} holds results of other settings: {'; '.join(changes[:5])}{more}. "
            + ("Give the changed one a new name, " if named else "Restore the old values, ")
            + "choose another store with --store, or discard these results with --overwrite"
        )
    merged = replace(
        stored,
        axes=tuple(_renamed(stored.axis(new.name), new).union(new) for new in wanted.axes),
        inner=tuple(stored.axis(new.name).union(new) for new in wanted.inner),
    )
    if math.prod(merged.shape) > MAX_CELLS:
        raise InputError(f"{where} would grow past {MAX_CELLS:,} cells; choose another store with --store")
    return merged


def differences(stored: Layout, wanted: Layout) -> list[str]:
    if stored.experiment != wanted.experiment:
        return list(_compare("experiment", stored.experiment, wanted.experiment))
    changes = list(_compare("the version of the numerics", stored.numerics, wanted.numerics))
    if changes:
        return changes
    changes += _compare("", stored.fixed, wanted.fixed)
    for new in wanted.axes:
        old = stored.axis(new.name)
        both_fixed = not (old.shown or new.shown)
        if both_fixed or None in (old.labels[0], new.labels[0]):
            key = "model.theta" if new.name == "truth" else new.name
            changes += _compare(key, _meaning(old), _meaning(new))
        else:
            for label in old.definitions.keys() & new.definitions.keys():
                changes += _compare(f"{new.name} {label}", old.definitions[label], new.definitions[label])
    for new in wanted.inner:
        if not new.numeric and not changes:
            changes += _compare(f"the labels of {new.name}", stored.axis(new.name).labels, new.labels)
    return changes


def _renamed(old: Axis, new: Axis) -> Axis:
    """A fixed setting that becomes a dimension takes the name which the study now gives its value."""
    if not old.shown and new.shown:
        for label, definition in new.definitions.items():
            if definition == _meaning(old):
                return replace(old, labels=[label], definitions={label: definition})
    return old


def origins(merged: Layout, stored: Layout) -> list[Any]:
    """For each axis of the merged layout, where its labels stand in the stored one; -1 for new labels."""
    return [_renamed(stored.axis(axis.name), axis).positions(axis) for axis in merged.axes]


def _meaning(axis: Axis) -> Any:
    return axis.definitions.get(axis.labels[0], axis.labels[0])


def _compare(key: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _compare(f"{key}.{name}".lstrip("."), old.get(name, ABSENT), new.get(name, ABSENT))
    elif isinstance(old, list) and isinstance(new, list | tuple) and len(old) == len(new) > 8:
        for at, pair in enumerate(zip(old, new, strict=True)):
            yield from _compare(f"{key}[{at}]", *pair)
    elif _text(old) != _text(new):
        yield f"{key} was {_text(old)[:80]} and is now {_text(new)[:80]}"


def _text(value: Any) -> str:
    return "not set" if value is ABSENT or value is None else json.dumps(value, sort_keys=True)
