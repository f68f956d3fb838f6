"""A Dataset cut into groups: one (n, seed) table for each combination of the other dimensions."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Array, Floats, Mask
from cdrate.foundation.errors import InputError
from cdrate.inputs.data.labels import as_number
from cdrate.inputs.settings import show
from cdrate.inputs.settings.values import suggestion
from cdrate.rates.statistics import MEAN
from cdrate.rates.uncrossed import RESTATES, STACK, curves, further_settings
from cdrate.store.attributes import Description, Json
from cdrate.store.format import ALIASES
from cdrate.store.layout import DONE, FAILED, NAME_OF, NOT_REQUESTED, STATUS
from cdrate.store.restoring import is_joined, restored

WHOLE_READ_BYTES = 2**26
T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    """Return the items that have each key, in the order in which they come."""
    found: dict[Any, list[T]] = {}
    for item in items:
        found.setdefault(key(item), []).append(item)
    return found


def grouped_across(items: Iterable[T], dim: str, labels: Callable[[T], Json]) -> dict[Any, list[T]]:
    """Return the items that differ only in one dimension, by the pairs of their other labels."""

    def others(item: T) -> Hashable:
        return tuple((name, label) for name, label in labels(item).items() if name != dim)

    return grouped(items, others)


class Source:
    """Reads a small variable once and whole, and a large one a group at a time."""

    def __init__(self, dataset: xr.Dataset, along: str) -> None:
        self.dataset = dataset
        self.along = along
        self.about = Description.of(dataset.attrs)
        self._loaded: dict[str, xr.Variable] = {}
        self._records: dict[tuple[str, ...], dict[tuple[Any, ...], list[Json]]] = {}

    def variable(self, name: str) -> xr.Variable:
        if name not in self._loaded:
            variable = self.dataset[name].variable
            is_small = variable.nbytes <= WHOLE_READ_BYTES
            self._loaded[name] = variable.compute() if is_small else variable
        return self._loaded[name]

    @cached_property
    def _theories(self) -> list[Json]:
        """Joined stores have only the first one's theory, and so has a selection from them."""
        layout = self.about.layout
        is_own = layout is not None and not is_joined(self.dataset, layout)
        return self.about.theory.get("groups", []) if is_own else []

    def theory(self, cell: "Group", further: dict[str, Any]) -> Json:
        """The stored theory's record whose "key" has these runs' labels and any further ones, if just one has."""
        records, layout, labels = self._theories, self.about.layout, cell.labels | further
        if not (records and layout and all(map(layout.has_axis, cell.index))):
            return {}
        names = tuple(name for name in records[0]["key"] if name in labels)
        if names not in self._records:
            self._records[names] = grouped(records, lambda each: tuple(map(each["key"].get, names)))
        found = self._records[names].get(tuple(labels[name] for name in names), [])
        return found[0] if len(found) == 1 else {}


@dataclass(frozen=True, eq=False)
class Group:
    source: Source
    labels: dict[str, Any]
    index: dict[str, int]

    @property
    def x(self) -> Array:
        return self.source.dataset[self.source.along].values

    def has(self, name: str) -> bool:
        return name in self.source.dataset

    @cached_property
    def cell(self) -> "Group":
        """The runs behind it: the group without any dimension within a cell, such as a parameter."""
        if not self.has(STATUS.name):
            layout = self.source.about.layout
            within = {axis.name for axis in layout.inner} if layout else set()
        else:
            within = set(self.index) - set(self.source.dataset[STATUS.name].dims)
        if not within & set(self.index):
            return self
        return Group(
            self.source,
            {name: label for name, label in self.labels.items() if name not in within},
            {name: at for name, at in self.index.items() if name not in within},
        )

    def raw(self, name: str, seeds: slice = slice(None)) -> Array:
        """(along, seed, ...). A variable that lacks either, such as the true parameter, is repeated."""
        along = self.source.along
        variable = self.source.variable(name)
        variable = variable.isel({**self.index, "seed": seeds}, missing_dims="ignore")
        if not {along, "seed"} <= set(variable.dims):
            sizes = {along: len(self.x), "seed": len(range(self._shape[1])[seeds])}
            variable = variable.compute().set_dims(sizes | dict(variable.sizes))
        return variable.transpose(along, "seed", ...).values

    @cached_property
    def _shape(self) -> tuple[int, int]:
        return len(self.x), self.source.dataset.sizes["seed"]

    @cached_property
    def done(self) -> Mask:
        if not self.has(DONE.name):
            return np.ones(self._shape, dtype=bool)
        return self.raw(DONE.name) == 1

    def with_status(self, code: int) -> Mask:
        if not self.has(STATUS.name):
            return np.zeros(self._shape, dtype=bool)
        return self.raw(STATUS.name) == code

    @cached_property
    def failed(self) -> Mask:
        return self.done & self.with_status(FAILED)

    @cached_property
    def pending(self) -> Mask:
        return ~self.done & ~self.with_status(NOT_REQUESTED)

    def values(self, name: str, seeds: slice = slice(None)) -> Floats:
        """NaN wherever the cell has no committed, sound result."""
        values = self.raw(name, seeds).astype(float)
        values[(~self.done | self.failed)[:, seeds]] = np.nan
        return values

    def means(self, name: str) -> Floats:
        """Return a variable's mean over the seeds at each point, or a coordinate's value there."""
        return MEAN.of(self.values(name))

    def lost(self, values: Floats) -> Mask:
        """Return which runs failed or gave no value."""
        missing = np.isnan(values)
        if self.has(DONE.name):
            return missing & self.done
        return missing & was_attempted(~missing)

    def setting(self, name: str) -> Any:
        return self.labels.get(name, self.source.about.setting(name))

    @cached_property
    def theory(self) -> Json:
        """The stored theory's record of these runs."""
        return self.source.theory(self.cell, {})

    def theory_at(self, point: int) -> Json:
        """The same for one point, where `along` is a setting that theory tells apart."""
        return self.source.theory(self.cell, {self.source.along: self.x[point].item()})

    def flagged(self, name: str, meaning: str) -> Mask:
        """Return which runs have this meaning in a variable of flags."""
        meanings = self.meanings(name)
        if meaning not in meanings:
            return np.zeros(self._shape, dtype=bool)
        return self.values(name) == meanings.index(meaning)

    def meanings(self, name: str) -> list[str]:
        """Return what the values of a variable of flags stand for."""
        attributes = self.source.dataset[name].attrs if self.has(name) else {}
        return attributes.get("flag_meanings", "").split()


def labels_apart_from(group: Group, dims: Sequence[str]) -> dict[str, Any]:
    """Return the labels that a group shares with those that differ from it only in these dimensions."""
    names = (entry_names(group.source.dataset, dim) for dim in dims)
    dropped = {*dims, *(each.name for each in names if each is not None)}
    for name, each in group.source.dataset.coords.items():
        if RESTATES in each.attrs and {*np.atleast_1d(each.attrs[RESTATES])} & {*dims}:
            dropped.add(name)
    return {name: label for name, label in group.labels.items() if name not in dropped}


def groups_of(data: xr.Dataset | xr.DataArray, of: str, along: str, *others: str) -> list[Group]:
    """Groups that no study asked for, and entries that have no name, are left out.

    `others` are the further axes of a joint fit.
    """
    dataset = as_dataset(data)
    for axis in (along, *others):
        dataset = with_numbers(dataset, axis)
    if of in dataset and {along, *others} & set(further_settings(dataset[of])):
        return [
            Group(Source(each, along), labels, {})
            for labels, each in curves(dataset, of, [along, *others])
        ]
    for axis in (*others, along):
        dataset = arranged(dataset, of, axis)
    dims = [str(dim) for dim in dataset[of].dims if dim not in (along, "seed")]
    selected = {
        str(name): coord.item() for name, coord in dataset[of].coords.items() if coord.ndim == 0
    }
    for name, alias in ALIASES.items():
        if name in dataset.coords:
            selected.pop(alias, None)  # it only repeats that label
    labels = {dim: dataset[dim].values.tolist() for dim in dims if dim != STACK}
    source = Source(dataset, along)
    names = [each for dim in dims if (each := entry_names(dataset, dim)) is not None]
    further = [dataset[name] for name in further_settings(dataset[of])]
    names += [each for each in further if not {*each.dims} & {*others}]
    variables = {
        str(each.name): each.variable.compute() for each in names if set(each.dims) <= set(dims)
    }
    found = []
    for position in np.ndindex(*(dataset.sizes[dim] for dim in dims)):
        index = dict(zip(dims, position, strict=True))
        own = {dim: each[index[dim]] for dim, each in labels.items()}
        named = {
            name: each.isel(index, missing_dims="ignore").values.item()
            for name, each in variables.items()
        }
        group = Group(source, selected | own | named, index)
        if (group.done | group.pending).any() and "" not in named.values():
            found.append(group)
    return found


def entry_names(dataset: xr.Dataset, dim: str) -> xr.DataArray | None:
    """Return the coordinate that labels the positions of a dimension within a cell, if it has one."""
    layout = Description.of(dataset.attrs).layout
    declared = layout.axis(dim).coordinate if layout and layout.has_axis(dim) else ""
    names = (name for name in (declared, dim + NAME_OF) if name != dim and name in dataset.coords)
    return next((dataset[name] for name in names), None)


def with_dimension(dataset: xr.Dataset, of: str, along: str) -> xr.Dataset:
    """Make `along` a dimension, where it labels the positions within a variable's cells."""
    if of not in dataset.data_vars or along in dataset[of].dims:
        return dataset
    for name in (along, f"{of}_{along}"):  # the second where another variable has taken the first
        if name in dataset[of].coords and dataset[name].ndim == 1:
            (dim,) = dataset[name].dims
            if name != along:
                dataset = dataset.isel({dim: _still_selected(dataset, along, name)})
            labels = dataset[name].variable
            dataset = dataset.drop_vars({name, along, dim}, errors="ignore")
            return dataset.assign_coords({along: labels}).swap_dims({dim: along})
    return dataset


def _still_selected(dataset: xr.Dataset, along: str, twin: str) -> Mask:
    """Return which labels of a second coordinate of that name remain, as xarray selects from the first alone."""
    layout = Description.of(dataset.attrs).layout
    labels = dataset[twin].values
    inner = layout.inner if layout else ()
    every = next((axis.labels for axis in inner if axis.coordinate == along), None)
    if every is None or along not in dataset.coords or dataset[along].size == len(every):
        return np.ones(len(labels), dtype=bool)
    if not np.isin(labels, every).all():
        raise InputError(
            f"the selection of {along} has not cut {twin}, which has other values; "
            "fit the whole Dataset with `window`"
        )
    return np.isin(labels, dataset[along].values)


def with_numbers(dataset: xr.Dataset, axis: str) -> xr.Dataset:
    """Read labels that were kept as written, such as 1.10 or 1,000, as numbers where they are an axis."""
    if axis not in dataset.coords or dataset[axis].dtype.kind not in "OUT":
        return dataset
    labels = dataset[axis].variable.to_base_variable()
    numbers = [as_number(str(label)) for label in labels.values.flat]
    if None in numbers:
        label = labels.values.flat[numbers.index(None)]
        raise InputError(
            f"a rate along {axis!r} needs numbers there, and {show(str(label))} is none"
        )
    return dataset.assign_coords({axis: labels.copy(data=np.array(numbers).reshape(labels.shape))})


def as_named(name: str, dataset: xr.Dataset) -> str:
    """Return a variable's or a setting's name in the letter case of the results."""
    alike = [str(each) for each in dataset.variables if str(each).casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else name


def check_variable(name: str, dataset: xr.Dataset) -> None:
    if name not in dataset.data_vars:
        fix = suggestion(name, map(str, dataset.data_vars))
        raise InputError(f"there is no variable {name!r}; {fix}")


def arranged(dataset: xr.Dataset, of: str, along: str) -> xr.Dataset:
    """With `along` ascending, after checking that the variable can be fitted along it."""
    check_variable(of, dataset)
    if along == "seed":
        raise InputError("the statistic is taken over seeds; fit along another dimension")
    dataset = with_dimension(dataset, of, along)
    for name in (along, "seed"):
        if name in dataset.coords and dataset[name].ndim == 0:
            expanded = {key: each.expand_dims(name) for key, each in dataset.data_vars.items()}
            dataset = dataset.assign(expanded)
        if name not in dataset[of].dims:
            dims = ", ".join(map(str, dataset[of].dims))
            raise InputError(f"{of!r} has no dimension {name!r}; it has {dims}")
    for name, kinds in ((along, "iuf"), (of, "biuf")):
        if name not in dataset.variables or dataset[name].dtype.kind not in kinds:
            raise InputError(f"{name!r} must hold numbers for a fit")
    if not dataset.indexes[along].is_unique:
        raise InputError(f"the coordinate {along!r} has duplicates; give each value once")
    if "seed" in dataset.indexes and not dataset.indexes["seed"].is_unique:
        raise InputError(
            "the coordinate 'seed' has duplicates, and runs of one seed are not independent; "
            'keep each once with drop_duplicates("seed"), and give each job its own seeds'
        )
    if STATUS.name in dataset:  # seeds that nothing asked for must not change the resamples
        status = dataset[STATUS.name].variable
        is_asked = (status != NOT_REQUESTED).any([dim for dim in status.dims if dim != "seed"])
        if is_asked.ndim and is_asked.any() and not is_asked.all():
            dataset = dataset.isel(seed=is_asked.values)
    return dataset if dataset.indexes[along].is_monotonic_increasing else dataset.sortby(along)


def as_dataset(data: xr.Dataset | xr.DataArray) -> xr.Dataset:
    if isinstance(data, xr.DataArray):
        return data.to_dataset(name=array_name(data))
    if not isinstance(data, xr.Dataset):
        raise InputError("expected an xarray Dataset or DataArray; get one from cdrate.open(store)")
    return restored(data)


def array_name(array: xr.DataArray) -> str:
    return "value" if array.name is None or array.name in array.coords else str(array.name)


def label_text(labels: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {label}" for name, label in labels.items())


def label_key(text: str) -> str:
    """Return one spelling of a key of `labels`, so that "m = 2.0" and "m=2" are the same."""
    name, equals, value = (part.strip() for part in text.rpartition("="))
    is_decimal = re.fullmatch(r"-?\d+\.\d*(e[-+]?\d+)?|-?\d+e[-+]?\d+", value)
    if is_decimal and float(value).is_integer():
        value = str(int(float(value)))
    elif is_decimal:
        value = repr(float(value))
    return name + equals + {"True": "true", "False": "false"}.get(value, value)


def was_attempted(known: Mask) -> Mask:
    """Judge which runs (point, seed) were attempted, where only their values show it.

    A point may have been given fewer seeds or other seeds, so only gaps within its own range count.
    """
    if len(known) > 1 and not (known.sum(axis=0) > 1).any():
        return known
    has_begun = np.logical_or.accumulate(known, axis=1)
    return has_begun & np.logical_or.accumulate(known[:, ::-1], axis=1)[:, ::-1]


def numeric_dimensions(data: xr.Dataset | xr.DataArray) -> list[str]:
    """Return the dimensions that a rate could run along."""
    indexed = (dim for dim in data.dims if dim in data.coords and dim != "seed")
    stacked = (name for name in further_settings(data) if RESTATES not in data[name].attrs)
    return [str(dim) for dim in (*indexed, *stacked) if data[dim].dtype.kind in "iuf"]
