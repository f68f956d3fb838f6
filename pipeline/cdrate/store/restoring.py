"""Results that have been through xarray, in the form that readers expect.

`where`, `merge`, `concat` and `reindex` turn flags into floats with gaps, spread variables over
further dimensions, and may drop attributes.
"""

from typing import TypeVar

import numpy as np
import xarray as xr

from cdrate.store.attributes import Description
from cdrate.store.format import ALIASES, array_attributes
from cdrate.store.layout import (
    BOOKKEEPING,
    DONE,
    FAULT,
    NAME_OF,
    NOT_REQUESTED,
    REASON,
    SKIPPED,
    STATUS,
    Layout,
    Variable,
)

AnyData = TypeVar("AnyData", xr.Dataset, xr.DataArray)
NUMBERS = "biuf"  # as kinds of dtype


def restored(data: AnyData) -> AnyData:
    """A cell that was masked out, or that a merge left empty, becomes one that no study asked for.

    So does a skipped one. Otherwise results that are as a store holds them come back as they are.
    """
    if not isinstance(data, xr.Dataset) or DONE.name not in data or STATUS.name not in data:
        return data
    layout = Description.of(data.attrs).layout
    declared = {each.name: each for each in (layout.stored if layout else BOOKKEEPING)}
    surplus = _surplus_dims(layout) if layout else {}
    changes = {}
    for name in map(str, data.data_vars):
        variable = data.variables[name]
        if spread := [dim for dim in variable.dims if dim in surplus.get(name, ())]:
            variable = _collapsed(variable.compute(), spread)
        if layout is None or name in declared or name == FAULT:  # or else it is the user's own
            variable = _mended(variable, name, declared.get(name))
        if variable is not data.variables[name]:
            changes[name] = variable
    dataset = data.assign(changes) if changes else data
    done = dataset[DONE.name]
    is_skipped = done & (dataset[STATUS.name] == SKIPPED)
    if is_skipped.any():
        return dataset.assign({DONE.name: (done & ~is_skipped).assign_attrs(done.attrs)})
    return dataset


def is_joined(dataset: xr.Dataset, layout: Layout) -> bool:
    """Return whether results have a dimension of the user's own, or were selected from one.

    Joined studies keep only the first one's attributes, which the others may not share.
    """
    axes = (*layout.axes, *layout.inner)
    selected = {name for name, each in dataset.coords.items() if not each.ndim}
    selected -= {name for axis in axes for name in (axis.coordinate, axis.name + NAME_OF)}
    cells = dataset[STATUS.name].dims if STATUS.name in dataset else ()
    own = {axis.name for axis in axes if axis.shown}
    return bool({*cells, *selected} - own - set(ALIASES.values()))


def _surplus_dims(layout: Layout) -> dict[str, set[str]]:
    """A condition on an inner dimension gives it to every variable, and one on cells to constants."""
    inner = {axis.name for axis in layout.inner}
    surplus = {each.name: inner - set(each.dims) for each in layout.stored}
    for axis, each in layout.spelled_out.items():
        surplus[each.name] = (inner | set(layout.dims)) - {axis, *each.dims}
    return surplus


def _collapsed(variable: xr.Variable, dims: list) -> xr.Variable:
    """The one value that it has along these dimensions, gaps aside. If it has several, it stays."""
    if variable.dtype.kind not in NUMBERS:
        return _as_text(variable).max(dims, skipna=False, keep_attrs=True)
    axes = variable.get_axis_num(dims)
    largest = np.fmax.reduce(variable.values, axis=axes)
    smallest = np.fmin.reduce(variable.values, axis=axes)
    if not np.array_equal(largest, smallest, equal_nan=True):
        return variable
    return xr.Variable([dim for dim in variable.dims if dim not in dims], largest, variable.attrs)


def _mended(variable: xr.Variable, name: str, declared: Variable | None) -> xr.Variable:
    """Return the variable itself if there is nothing to mend."""
    if name == REASON.name:
        has_gaps = variable.dtype == object and variable.isnull().any()
        return _as_text(variable) if has_gaps else variable
    if name == DONE.name:
        return variable if variable.dtype == bool else variable.copy(data=_numbers(variable) >= 1)
    if declared and declared.memory_dtype.kind == "f":
        return variable
    attributes = (array_attributes(declared) if declared else {}) | variable.attrs
    if "flag_meanings" not in attributes and name != FAULT:
        return variable
    if variable.dtype.kind in "iu" and attributes.keys() == variable.attrs.keys():
        return variable
    codes = _numbers(variable)
    codes[codes != np.round(codes)] = NOT_REQUESTED if name == STATUS.name else 0
    return xr.Variable(variable.dims, codes.astype(np.int8), attributes)


def _numbers(variable: xr.Variable) -> np.ndarray:
    return np.array(variable.values, dtype=float)


def _as_text(variable: xr.Variable) -> xr.Variable:
    values = np.array(variable.values, dtype=object)
    values[variable.isnull().values] = ""
    return variable.copy(data=values)
