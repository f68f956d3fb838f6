"""All that is known of older releases: the values that they got wrong, and the numerics that are gone.

The rules here describe stores that exist, so they use no constant that may change with the package.
"""

import contextlib
import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import DamagedStoreError, InputError
from cdrate.foundation.wording import counted
from cdrate.inputs.code.usercode import is_own_code
from cdrate.store.attributes import Description, Json
from cdrate.store.cells import CellStore
from cdrate.store.format import array_attributes
from cdrate.store.grid import Block
from cdrate.store.layout import (
    BOOKKEEPING,
    DONE,
    FAILED,
    FAULT,
    OK,
    PENDING,
    STATUS,
    Layout,
    Variable,
)
from cdrate.store.missing_estimates import CORRECTION, errors_behind, is_to_be_infinite
from cdrate.store.reader import read_dataset

# Kinds and versions of the numerics that can no longer be computed.
RETIRED = {("cd", 1), ("training", 1)}
UPGRADE_STEP = (
    "choose another store with --store, or compute this one afresh with --overwrite; "
    "release 0.2.0 can still add to it"
)
OF_THE_LIMIT = ("delta_limit", "theta_limit", "limit_status")
OF_THE_MLE = ("delta_mle", "theta_mle", "mle_status")
OF_THE_MPLE = ("delta_mple", "theta_mple", "mple_status")
ORDINARY_RATIO = 256  # between the sizes of two statistics


def is_retired(layout: Layout) -> bool:
    """Return whether a store can be read, but can take no new cell."""
    return (layout.experiment, layout.numerics) in RETIRED


def check_numerics(asked: int | None, present: Layout, stored: Layout | None) -> None:
    """Refuse a store from a newer release, and a study that asks for numerics which nothing has."""
    if stored and stored.numerics > present.numerics:
        raise InputError("the store's numerics are those of a newer cdrate; upgrade cdrate")
    if asked not in (None, present.numerics, stored and stored.numerics):
        raise InputError(f"numerics: only version {present.numerics} is computed; remove this key")


def check_datasets(layout: Layout, source: str) -> None:
    """Refuse to draw a store's data again where they came from a sampler that is gone."""
    model = layout.fixed["model"]
    has_a_table = not layout.has_variable("dataset_source")
    is_the_same = has_a_table or (source == "perfect_sampling" and model["family"] != "ergm")
    if is_retired(layout) and not is_the_same:
        raise InputError(
            "this store's data came from a sampler that is gone; draw them with release 0.2.0"
        )


class Fault(NamedTuple):
    name: str  # a meaning of the flag `fault`
    description: str
    touches: Callable[[xr.Dataset, Layout], xr.DataArray]  # which cells, had the fault been there
    spoils: Callable[[Layout], tuple[str, ...]] | None = None  # which variables, if not all


def _where_setting(
    dataset: xr.Dataset, layout: Layout, name: str, test: Callable[[Any], bool]
) -> xr.DataArray:
    if not layout.has_axis(name):
        return xr.DataArray(False)
    axis = layout.axis(name)
    labels = [label for label in axis.labels if test(axis.meaning(label))]
    if not axis.shown:
        return xr.DataArray(bool(labels))
    return dataset[name].isin(labels) if name in dataset.coords else xr.DataArray(False)


def _where_flag(dataset: xr.Dataset, layout: Layout, name: str, *meanings: str) -> xr.DataArray:
    if name not in dataset:
        return xr.DataArray(False)
    flags = layout.variable(name).flags
    return dataset[name].isin([code for code, flag in enumerate(flags) if flag in meanings])


def _exact_with_own_kernel(dataset: xr.Dataset, layout: Layout) -> xr.DataArray:
    is_exact = _where_setting(dataset, layout, "method", lambda method: method == "exact")
    return is_exact & _where_setting(dataset, layout, "kernel", is_own_code)


def _projected_without_a_root(dataset: xr.Dataset, layout: Layout) -> xr.DataArray:
    projected = _where_setting(dataset, layout, "boundary", lambda rule: rule == "project")
    if not projected.any():
        return projected
    reasons = ("outside_boundary", "does_not_exist")
    return projected & _where_flag(dataset, layout, "limit_status", *reasons)


def _missing_in_odd_units(dataset: xr.Dataset, layout: Layout) -> xr.DataArray:
    """A store has no table of a user's family, but its theory shows the statistics' sizes."""
    groups = Description.of(dataset.attrs).theory.get("groups", [])
    if not is_own_code(layout.fixed["model"]) or not any(map(_has_odd_units, groups)):
        return xr.DataArray(False)
    limit, mle, mple = (
        _where_flag(dataset, layout, f"{name}_status", "does_not_exist", "undetermined")
        for name in ("limit", "mle", "mple")
    )
    return limit | mle | mple


def _has_odd_units(group: Json) -> bool:
    largest = group.get("constants", {}).get("C", 1)
    variances = [each for each in group.get("sandwich", {}).get("variances", []) if each]
    is_uneven = bool(variances) and max(variances) > ORDINARY_RATIO**2 * min(variances)
    return is_uneven or not 1 / ORDINARY_RATIO <= largest <= ORDINARY_RATIO


def _blown_up_but_ok(dataset: xr.Dataset, layout: Layout) -> xr.DataArray:
    if not {"train_log_likelihood", "epochs_done"} <= set(dataset) or "epoch" not in dataset.dims:
        return xr.DataArray(False)
    values = dataset["train_log_likelihood"]
    # Without the data, the start is known only where it was evaluated. Coin flips are no better.
    coin_flips = -layout.fixed["data"]["width"] * math.log(2)
    start = values.where(dataset["epoch"] == 0).max("epoch").fillna(coin_flips)
    is_sane = (values >= 1.5 * start - 1) & (values <= 1)
    is_last = dataset["epoch"] == dataset["epochs_done"]
    return (dataset[STATUS.name] == OK) & (is_last & ~is_sane).any("epoch")


def _labelled_variables(layout: Layout) -> tuple[str, ...]:
    axes = {axis.name for axis in layout.inner if axis.coordinate}
    return tuple(variable.name for variable in layout.variables if axes & set(variable.dims))


# Only the function can show that its results have labels, so its first run sets these flags.
BY_POSITION = Fault(
    "stored_by_position",
    "a Series, DataFrame or DataArray was stored by position, and its labels may vary in order",
    lambda dataset, layout: xr.DataArray(False),
    _labelled_variables,
)
# A fault's place in its list, from 1, is its flag in a store. Add new ones at the end.
FAULTS = {
    "cd": (
        Fault(
            "exact_ran_cd",
            'method = "exact" with a kernel of your own ran CD instead',
            _exact_with_own_kernel,
        ),
        Fault(
            "limit_ignored_projection",
            "the limit of a projected run ignored the projection",
            _projected_without_a_root,
            lambda layout: OF_THE_LIMIT,
        ),
        Fault(
            "solver_misled_by_units",
            "statistics of very different sizes could make an estimate seem not to exist",
            _missing_in_odd_units,
            lambda layout: OF_THE_LIMIT + OF_THE_MLE + OF_THE_MPLE,
        ),
    ),
    "training": (
        Fault(
            "blown_up", "a run whose likelihood had blown up was recorded as ok", _blown_up_but_ok
        ),
    ),
    "function": (BY_POSITION,),
}


def faults_of(layout: Layout) -> tuple[Fault, ...]:
    return FAULTS.get(layout.experiment, ())


def fault_names(layout: Layout) -> tuple[str, ...]:
    return tuple(fault.name for fault in faults_of(layout))


def fault_variable(layout: Layout) -> Variable:
    """Only stores that hold such cells have it."""
    meanings = ("none", *fault_names(layout))
    return Variable(FAULT, "why the cell's values are withheld", dtype="int8", flags=meanings)


def _with_flags(dataset: xr.Dataset, layout: Layout) -> xr.Dataset:
    """Add the variable `fault`, if any fault for which the store was not checked touched a cell."""
    checked = Description.of(dataset.attrs).corrections
    numbered = list(enumerate(faults_of(layout), start=1))
    total_losses = [code for code, fault in numbered if fault.spoils is None]
    for code, fault in numbered:
        touched = xr.DataArray(False) if fault.name in checked else fault.touches(dataset, layout)
        if not touched.any():
            continue
        begun = (dataset[DONE.name] == 1) & (dataset[STATUS.name] != FAILED)
        if layout.progress in dataset:
            begun = begun | (dataset[layout.progress] > 0)
        earlier = dataset.get(FAULT, xr.DataArray(0))
        flags = xr.where(begun & touched & ~earlier.isin(total_losses), code, earlier)
        if flags.any():
            flags = flags.astype("int8").transpose(*dataset[DONE.name].dims, ...)
            attributes = array_attributes(fault_variable(layout))
            dataset = dataset.assign({FAULT: flags.assign_attrs(attributes)})
    return dataset


def _with_infinite_estimates(dataset: xr.Dataset, layout: Layout) -> xr.Dataset:
    if CORRECTION in Description.of(dataset.attrs).corrections:
        return dataset
    for name, error in errors_behind(layout).items():
        needed = {name, error} | ({"theta_true"} if layout.has_variable("theta_true") else set())
        with contextlib.suppress(DamagedStoreError):  # it raises when the variable is used
            if needed <= set(dataset) and np.isinf(dataset[error]).any():
                is_infinite = is_to_be_infinite(layout, name, dataset.__getitem__)
                dataset = dataset.assign({name: dataset[name].where(~is_infinite, np.inf)})
    return dataset


def corrections_of(layout: Layout) -> tuple[str, ...]:
    """Return what a store records once its cells have been checked and migrated."""
    return fault_names(layout) + ((CORRECTION,) if errors_behind(layout) else ())


def migrated(dataset: xr.Dataset) -> xr.Dataset:
    """Return results with NaN for each value that a fault spoiled. Its cell is pending, if it can be redone."""
    layout = Description.of(dataset.attrs).layout
    if layout is None or DONE.name not in dataset or STATUS.name not in dataset:
        return dataset
    dataset = _with_flags(_with_infinite_estimates(dataset, layout), layout)
    if FAULT not in dataset:
        return dataset
    flags = dataset[FAULT]
    results = [
        str(name)
        for name, array in dataset.data_vars.items()
        if set(flags.dims) <= set(array.dims) and array.dtype.kind in "biuf"
        if name not in (FAULT, *(each.name for each in BOOKKEEPING))
    ]
    for code, fault in enumerate(faults_of(layout), start=1):
        spoiled = set(results) & set(fault.spoils(layout) if fault.spoils else results)
        if (flags == code).any():
            dataset = dataset.assign({name: dataset[name].where(flags != code) for name in spoiled})
    if is_retired(layout):
        return dataset
    done = dataset[DONE.name].where(flags == 0, False)
    status = dataset[STATUS.name].where(flags == 0, PENDING)
    return dataset.assign({DONE.name: done, STATUS.name: status})


def faults_in(
    store: CellStore, damaged: Collection[Block] = (), has_misplaced_labels: bool = False
) -> Array | None:
    """Return every cell's flag, in the store's own layout; None where it has none, or damage hides them."""
    layout = store.layout
    if has_misplaced_labels:
        return (store.whole(STATUS) == OK) * (faults_of(layout).index(BY_POSITION) + 1)
    try:
        if set(fault_names(layout)) <= set(store.header.corrections):
            has_flags = layout.has_variable(FAULT)
            return store.whole(layout.variable(FAULT), damaged) if has_flags else None
        dataset = _with_flags(read_dataset(store), layout)
        if FAULT not in dataset:
            return None
        return dataset[FAULT].transpose(*layout.dims).values.reshape(layout.shape)
    except DamagedStoreError:
        return None


def flagged_cells(flags: Array, layout: Layout) -> dict[str, int]:
    """Count the cells that each fault touched, by its description."""
    numbered = enumerate(faults_of(layout), start=1)
    counts = {fault.description: int(np.sum(flags == code)) for code, fault in numbered}
    return {description: count for description, count in counts.items() if count}


def withheld_text(dataset: xr.Dataset) -> str:
    """Return the one warning about the values that `migrated` withholds, if there are any."""
    layout = Description.of(dataset.attrs).layout
    found = flagged_cells(dataset[FAULT].values, layout) if layout and FAULT in dataset else {}
    if layout is None or not found:
        return ""
    faults = "; ".join(f"in {counted(count, 'cell')}, {text}" for text, count in found.items())
    fix = "into another store" if is_retired(layout) else "again"
    return (
        f"values that an older release got wrong read as NaN ({faults}); "
        f"run the study {fix} to compute them"
    )
