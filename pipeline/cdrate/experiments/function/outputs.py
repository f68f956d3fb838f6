"""A function's outputs as variables of the store, and the place of each number within them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cdrate.experiments.function.names import WARNING, checked_name, is_a_timing
from cdrate.experiments.function.returned import Labelled, Value
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.store.layout import NAME_OF, Axis, Layout, Variable

Form = tuple[Axis, ...]  # the dimensions of one output; a number has none
Forms = dict[str, Form]
MOST_NUMBERS = 10**7  # in one cell
MOST_VARIABLES = 1000


def shape_of(form: Form) -> tuple[int, ...]:
    return tuple(map(len, form))


def shape_text(shape: tuple[int, ...]) -> str:
    return f"an array of shape {shape}" if shape else "a number"


def is_labelled(form: Form) -> bool:
    return any(axis.coordinate for axis in form)


def plain_form(name: str, shape: tuple[int, ...]) -> Form:
    dims = [f"{name}_index_{at}" for at in range(len(shape))] if shape[1:] else [f"{name}_index"]
    return tuple(
        Axis(dim, f"position in {name}", range(size))
        for dim, size in zip(dims, shape, strict=False)
    )


def forms_in(layout: Layout) -> Forms:
    own = [each for each in layout.variables if each.dtype == "float64"]
    return {variable.name: tuple(map(layout.axis, variable.dims)) for variable in own}


def form_of(name: str, value: Value) -> Form:
    plain = plain_form(name, np.shape(value))
    if not isinstance(value, Labelled):
        return plain
    return tuple(
        replace(
            axis,
            long_name=labels.dimension or labels.name or axis.long_name,
            labels=list(labels.values),
            coordinate=labels.name or axis.name,
        )
        for axis, labels in zip(plain, value.labels, strict=True)
    )


def with_room_for(value: Value, name: str, form: Form) -> Form | None:
    """Return the form with any further labels at its ends; None if the value has another shape."""
    if not (isinstance(value, Labelled) and is_labelled(form) and len(form) == len(value.labels)):
        if np.shape(value) != shape_of(form):
            return None
        return form if is_labelled(form) else form_of(name, value)
    pairs = zip(form, _oriented(value, form).labels, strict=True)
    return tuple(
        replace(axis, labels=list(dict.fromkeys([*axis.labels, *own.values])))
        for axis, own in pairs
    )


def placed(value: Value, form: Form) -> float | Floats | None:
    """Return the numbers, each at the position of its label; None if the form has no room for them."""
    if not isinstance(value, Labelled):
        return value if np.shape(value) == shape_of(form) else None
    if not is_labelled(form) or len(form) != len(value.labels):
        return None
    numbers, labels = _oriented(value, form)
    pairs = zip(form, labels, strict=True)
    places = [axis.positions(replace(axis, labels=own.values)) for axis, own in pairs]
    if any(each.min() < 0 for each in places):
        return None
    result = np.full(shape_of(form), np.nan)
    result[np.ix_(*places)] = numbers
    return result


def _oriented(value: Labelled, form: Form) -> Labelled:
    """Return a DataArray's numbers with their dimensions in the store's order."""
    own = [labels.dimension for labels in value.labels]
    stored = [axis.long_name for axis in form]
    if own == stored or sorted(own) != sorted(stored):
        return value
    order = [own.index(name) for name in stored]
    return Labelled(value.values.transpose(order), tuple(value.labels[at] for at in order))


def with_variables(outline: Layout, forms: Forms) -> Layout:
    """Raises an InputError for a name that the store cannot take."""
    if not 0 < len(forms) <= MOST_VARIABLES:
        raise InputError(f"there are {len(forms):,} variables; give from 1 to {MOST_VARIABLES:,}")
    if sum(np.prod(shape_of(form), dtype=float) for form in forms.values()) > MOST_NUMBERS:
        raise InputError(f"a cell has over {MOST_NUMBERS:,} numbers; return summaries of them")
    taken = [axis.name for axis in outline.axes]
    variables = []
    for name, form in forms.items():
        dims = tuple(axis.name for axis in form)
        for each in (name, *dims):
            taken.append(checked_name(each, taken))
        variables.append(Variable(name, name, dims, repeatable=not is_a_timing(name)))
    inner = []
    for name, form in forms.items():
        for axis in form:
            coordinate = axis.coordinate and next(_free_names(axis, name, taken))
            taken.append(coordinate)
            inner.append(replace(axis, coordinate=coordinate))
    return replace(outline, inner=tuple(inner), variables=(*variables, WARNING))


def _free_names(axis: Axis, variable: str, taken: list[str]) -> Iterator[str]:
    """Yield names for the coordinate of an axis's labels, the best first."""
    wishes = [axis.coordinate, f"{variable}_{axis.coordinate}"]
    if axis.coordinate == axis.name:  # its index has no name
        wishes = []
        if list(axis.labels) == list(range(len(axis))):
            yield axis.name  # the positions are the labels
    for name in (*wishes, *(axis.name + NAME_OF * count for count in range(1, len(taken) + 2))):
        try:
            yield checked_name(name, taken)
        except InputError:
            continue
