"""Labels of a study's settings, as users type them."""

import json
from collections.abc import Mapping
from typing import Any

from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import some_of
from cdrate.inputs.settings import show
from cdrate.inputs.settings.values import is_list, suggestion
from cdrate.store.attributes import Selection
from cdrate.store.format import aliases
from cdrate.store.layout import Axis, Layout, Point


def point_of(layout: Layout, given: Mapping[str, Any], owner: str) -> Point:
    """Return the cell that has these labels. `owner` is "store" or "study", for messages."""
    cell = _by_dimension(layout, given, owner)
    for axis in layout.axes:
        if axis.name not in cell and len(axis) > 1:
            example = f"{axis.name}={axis.labels[0]} (one of {some_of(axis.labels)})"
            raise InputError(f"name the cell's {axis.name}, as in {example}")
    return {
        axis.name: _label(axis, cell.get(axis.name, axis.labels[0]), owner) for axis in layout.axes
    }


def selection_of(layout: Layout, given: object) -> Selection:
    """Read a mapping from settings to a label, or to a list of them."""
    if not isinstance(given, Mapping):
        raise InputError(f'{show(given)} names no labels; write it as {{"method": "huber"}}')
    selection = {}
    for name, labels in _by_dimension(layout, given, "study").items():
        axis = layout.axis(name)
        if isinstance(labels, str) and labels not in axis.labels:
            labels = [each.strip() for each in labels.split(",")]
        chosen = {_label(axis, each, "study") for each in (labels if is_list(labels) else [labels])}
        if not chosen:
            raise InputError(f"it lists no {name}; give one or more of {some_of(axis.labels)}")
        selection[name] = [label for label in axis.labels if label in chosen]
    return selection


def _by_dimension(layout: Layout, given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    first_names = {alias.variable.name: alias.variable.dims[0] for alias in aliases(layout)}
    renamed = {first_names.get(name, name): label for name, label in given.items()}
    for name in renamed:
        if name not in (axis.name for axis in layout.axes):
            raise InputError(
                f"the {owner} has no dimension {show(name)}; {suggestion(name, layout.dims)}"
            )
    return renamed


def _label(axis: Axis, given: Any, owner: str) -> Any:
    try:
        given = json.loads(given.lower()) if axis.numeric and isinstance(given, str) else given
        return axis.labels[axis.labels.index(given)]
    except ValueError:
        raise InputError(
            f"the {owner} has no {axis.name} = {show(given)}; use one of {some_of(axis.labels)}"
        ) from None
