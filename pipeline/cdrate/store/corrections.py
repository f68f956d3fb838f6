"""Flagging the cells that a fault touched before a release corrected it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import DamagedStoreError
from cdrate.store.attributes import Description
from cdrate.store.cells import CellStore
from cdrate.store.format import array_attributes
from cdrate.store.grid import Block
from cdrate.store.layout import DONE, FAILED, STATUS, Layout, Variable
from cdrate.store.layout import FAULT as FAULT
from cdrate.store.reader import read_dataset


@dataclass(frozen=True)
class Correction:
    """A kind of experiment lists these, and only ever adds to the end of its list."""

    name: str  # one word: a meaning of the flag `fault`
    description: str  # what was wrong
    touches: Callable[[xr.Dataset, Layout], xr.DataArray]  # which cells, had the fault been there
    # Those that it spoiled, or how to find them in a layout. None named means all.
    variables: tuple[str, ...] | Callable[[Layout], tuple[str, ...]] = ()

    def spoiled(self, layout: Layout | None) -> tuple[str, ...]:
        if not callable(self.variables):
            return self.variables
        return self.variables(layout) if layout else ()


def fault_variable(corrections: Sequence[Correction]) -> Variable:
    """Only stores that hold such cells have it."""
    meanings = ("none", *(correction.name for correction in corrections))
    return Variable(
        FAULT, "the fault, since corrected, that touched the cell", dtype="int8", flags=meanings
    )


def where_setting(
    dataset: xr.Dataset, layout: Layout, name: str, test: Callable[[Any], bool]
) -> xr.DataArray:
    """Which cells have a setting whose meaning passes a test."""
    if not layout.has_axis(name):
        return xr.DataArray(False)
    axis = layout.axis(name)
    if not axis.shown:
        return xr.DataArray(test(axis.meaning(axis.labels[0])))
    if name not in dataset.coords:
        return xr.DataArray(False)
    return dataset[name].isin([label for label in axis.labels if test(axis.meaning(label))])


def with_faults(dataset: xr.Dataset, corrections: Sequence[Correction]) -> xr.Dataset:
    """The Dataset, with the flags that its store will hold once a run has checked it."""
    about = Description.of(dataset.attrs)
    if about.layout is None or DONE.name not in dataset or STATUS.name not in dataset:
        return dataset
    total_losses = [code for code, each in enumerate(corrections, start=1) if not each.variables]
    for code, correction in enumerate(corrections, start=1):
        if correction.name in about.corrections:
            continue
        touched = correction.touches(dataset, about.layout)
        if not touched.any():
            continue
        begun = (dataset[DONE.name] == 1) & (dataset[STATUS.name] != FAILED)
        if about.layout.progress in dataset:
            begun = begun | (dataset[about.layout.progress] > 0)
        touched = begun & touched
        if touched.any():
            variable = fault_variable(corrections)
            earlier = dataset.get(FAULT, xr.DataArray(0))
            is_all_faulty = earlier.isin(total_losses)  # a later, lesser fault must not hide that
            flags = xr.where(touched & ~is_all_faulty, code, earlier).astype(variable.dtype)
            flags = flags.transpose(*dataset[DONE.name].dims, ...)
            dataset = dataset.assign({FAULT: flags.assign_attrs(array_attributes(variable))})
    return dataset


def faults_in(
    store: CellStore, corrections: Sequence[Correction], damaged: Collection[Block] = ()
) -> Array | None:
    """Every cell's flag, in the store's own layout; None where it has none, or damage hides them."""
    layout = store.layout
    unchecked = {correction.name for correction in corrections} - set(store.header.corrections)
    try:
        if not unchecked:
            return (
                store.whole(layout.variable(FAULT), damaged) if layout.has_variable(FAULT) else None
            )
        dataset = with_faults(read_dataset(store, load=False), corrections)
        if FAULT not in dataset:
            return None
        return dataset[FAULT].transpose(*layout.dims).values.reshape(layout.shape)
    except DamagedStoreError:
        return None


def flagged_cells(faults: Array, corrections: Sequence[Correction]) -> dict[str, int]:
    """How many cells each fault touched, by its description. A newer release may know faults that this one lacks."""
    known = {code: correction.description for code, correction in enumerate(corrections, start=1)}
    codes, counts = np.unique(faults[faults > 0], return_counts=True)
    return {
        known.get(int(code), f"fault number {code}"): int(count)
        for code, count in zip(codes, counts, strict=True)
    }
