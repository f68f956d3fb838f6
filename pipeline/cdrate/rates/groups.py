"""A Dataset cut into groups: one (n, seed) table for each combination of the other dimensions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Array, Floats, Mask
from cdrate.foundation.errors import InputError
from cdrate.inputs.values import suggestion
from cdrate.store.attributes import Description, Json
from cdrate.store.corrections import FAULT
from cdrate.store.layout import FAILED, NOT_REQUESTED

WHOLE_READ_BYTES = 2**26


class Source:
    """Reads a small variable once and whole, and a large one a group at a time."""

    def __init__(self, dataset: xr.Dataset, along: str) -> None:
        self.dataset, self.along, self._loaded = dataset, along, dict[str, xr.Variable]()

    def variable(self, name: str) -> xr.Variable:
        if name not in self._loaded:
            variable = self.dataset[name].variable
            self._loaded[name] = (
                variable.compute() if variable.nbytes <= WHOLE_READ_BYTES else variable
            )
        return self._loaded[name]

    @cached_property
    def about(self) -> Description:
        return Description.of(self.dataset.attrs)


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

    def raw(self, name: str, seeds: slice = slice(None)) -> Array:
        """(along, seed, ...). A variable that lacks `along`, such as a training run's status, is repeated."""
        variable, along = self.source.variable(name), self.source.along
        variable = variable.isel({**self.index, "seed": seeds}, missing_dims="ignore")
        if along not in variable.dims:
            variable = variable.compute().set_dims({along: len(self.x), **variable.sizes})
        return variable.transpose(along, "seed", ...).values

    @cached_property
    def _shape(self) -> tuple[int, int]:
        return len(self.x), self.source.dataset.sizes["seed"]

    @cached_property
    def done(self) -> Mask:
        return self.raw("done") if self.has("done") else np.ones(self._shape, dtype=bool)

    def with_status(self, code: int) -> Mask:
        return (
            self.raw("status") == code if self.has("status") else np.zeros(self._shape, dtype=bool)
        )

    @cached_property
    def failed(self) -> Mask:
        return self.done & self.with_status(FAILED)

    @cached_property
    def pending(self) -> Mask:
        return ~self.done & ~self.with_status(NOT_REQUESTED)

    @cached_property
    def flagged(self) -> Mask:
        """Cells that a fault touched before it was corrected."""
        return (
            self.done & (self.raw(FAULT) > 0)
            if self.has(FAULT)
            else np.zeros(self._shape, dtype=bool)
        )

    def values(self, name: str, seeds: slice = slice(None)) -> Floats:
        """NaN wherever the cell has no committed, sound result."""
        values = self.raw(name, seeds).astype(float)
        values[(~self.done | self.failed | self.flagged)[:, seeds]] = np.nan
        return values

    def setting(self, name: str) -> Any:
        return self.labels.get(name, self.source.about.setting(name))

    @cached_property
    def theory(self) -> Json:
        """The stored theory's record for this group: the one under "groups" whose "key" has its labels."""
        for record in reversed(self.source.about.theory.get("groups", [])):
            if all(record["key"].get(name, label) == label for name, label in self.labels.items()):
                return record
        return {}

    def flag_counts(self, name: str) -> dict[str, int]:
        meanings = self.source.dataset[name].attrs.get("flag_meanings", "").split()
        counts = np.bincount(self.raw(name)[self.done & ~self.failed], minlength=len(meanings))
        return {
            meaning: int(count) for meaning, count in zip(meanings, counts, strict=False) if count
        }


def groups_of(data: xr.Dataset | xr.DataArray, of: str, along: str) -> list[Group]:
    """Groups that no study asked for are left out."""
    dataset = as_dataset(data)
    if of not in dataset.data_vars:
        raise InputError(
            f"there is no variable {of!r}; {suggestion(of, map(str, dataset.data_vars))}"
        )
    for name in (along, "seed"):
        if name in dataset.coords and name not in dataset.dims:
            dataset = dataset.assign(
                {key: v.expand_dims(name) for key, v in dataset.data_vars.items()}
            )
        if name not in dataset[of].dims:
            raise InputError(
                f"{of!r} has no dimension {name!r}; it has {', '.join(map(str, dataset[of].dims))}"
            )
    if (
        along not in dataset.coords
        or dataset[along].dtype.kind not in "iuf"
        or dataset[of].dtype.kind not in "iuf"
    ):
        raise InputError(f"{of!r} and the coordinate {along!r} must both hold numbers")
    if not dataset.indexes[along].is_monotonic_increasing:
        dataset = dataset.sortby(along)
    if not dataset.indexes[along].is_unique:
        raise InputError(f"the coordinate {along!r} has duplicates; give each value once")
    dims = [str(dim) for dim in dataset[of].dims if dim not in (along, "seed")]
    fixed = {
        str(name): coord.item() for name, coord in dataset[of].coords.items() if coord.ndim == 0
    }
    source, coords = Source(dataset, along), {dim: dataset[dim].values.tolist() for dim in dims}
    found = []
    for position in np.ndindex(*(dataset.sizes[dim] for dim in dims)):
        index = dict(zip(dims, position, strict=True))
        group = Group(source, fixed | {dim: coords[dim][at] for dim, at in index.items()}, index)
        if (group.done | group.pending).any():
            found.append(group)
    return found


def as_dataset(data: xr.Dataset | xr.DataArray) -> xr.Dataset:
    if isinstance(data, xr.DataArray):
        return data.to_dataset(name=array_name(data))
    if not isinstance(data, xr.Dataset):
        raise InputError("expected an xarray Dataset or DataArray; get one from cdrate.open(store)")
    return data


def array_name(array: xr.DataArray) -> str:
    return "value" if array.name is None or array.name in array.coords else str(array.name)


def label_text(labels: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {label}" for name, label in labels.items())
