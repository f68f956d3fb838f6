"""Results that were made elsewhere: a tidy table as a Dataset, and what is claimed of it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from cdrate.experiments.function.claim import likely_axis
from cdrate.experiments.function.kind import FunctionKind
from cdrate.experiments.function.names import RESERVED
from cdrate.experiments.function.settings import SAMPLE_SIZE
from cdrate.foundation.arrays import Mask
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.wording import counted
from cdrate.inputs.data.columns import listed
from cdrate.rates.fit import Claim
from cdrate.rates.groups import label_text, numeric_dimensions, was_attempted
from cdrate.store.attributes import Description
from cdrate.store.format import array_attributes
from cdrate.store.layout import DONE, MAX_CELLS, NOT_REQUESTED, OK, STATUS

SOURCE = "cdrate_source"  # on the coordinate `seed`, which keeps it through arithmetic
MOST_NAMED = 5


class TableClaim(Claim):
    def about(self, dataset: xr.Dataset) -> Claim:
        names = tuple(str(name) for name in dataset if name not in RESERVED)
        axes = numeric_dimensions(dataset)
        is_clear = len(axes) == 1 or SAMPLE_SIZE in axes
        return replace(self, variables=names, along=likely_axis(axes if is_clear else []))


class TableKind(FunctionKind):
    """It has no study, and is shown like a function study."""

    fits_unasked = True

    def claim(self, about: Description) -> Claim:
        return TableClaim((), SAMPLE_SIZE, "median", math.nan)

    def recognises(self, dataset: xr.Dataset) -> bool:
        return "seed" in dataset.coords and dataset["seed"].attrs.get(SOURCE) == "table"

    def cautions(self, dataset: xr.Dataset) -> list[str]:
        return []


def as_results(frame: pd.DataFrame, seed: str, values: Sequence[str]) -> xr.Dataset:
    """Arrange a tidy table by its settings and seeds. Its index names its rows in messages."""
    settings = [name for name in frame if name != seed and name not in values]
    for name in (*settings, *values):
        if name in RESERVED:
            raise InputError(f"results have their own {name!r}; rename that column, or exclude it")
    _refuse_duplicates(frame, [*settings, seed])
    rows = frame.groupby(settings, sort=False) if settings else frame.groupby(np.zeros(len(frame)))
    if rows.ngroups == len(frame) > 1 and frame[seed].nunique() > 1:
        raise InputError(f"no two rows have the same settings; {_suspect(frame, settings)}")
    if frame[seed].is_unique and rows.ngroups > 1:  # a job's number, which pairs no runs
        frame = frame.assign(**{seed: rows.cumcount()})
    coded = [
        pd.factorize(frame[name], sort=frame[name].dtype.kind in "biuf")
        for name in (*settings, seed)
    ]
    shape = tuple(len(labels) for _, labels in coded)
    if math.prod(shape) > MAX_CELLS:
        raise InputError(f"its grid has over {MAX_CELLS:,} cells; {_suspect(frame, settings)}")
    places = tuple(codes for codes, _ in coded)
    dims = [*settings, "seed"]
    arrays = {name: np.full(shape, np.nan) for name in values}
    for name, array in arrays.items():
        array[places] = frame[name]
    has_row = np.zeros(shape, dtype=bool)
    has_row[places] = True
    done = was_attempted(has_row.reshape(-1, shape[-1])).reshape(shape)
    dataset = xr.Dataset(
        {name: (dims, array) for name, array in arrays.items()},
        {dim: np.asarray(labels) for dim, (_, labels) in zip(dims, coded, strict=True)},
    )
    dataset["seed"].attrs[SOURCE] = "table"
    status = np.where(done, OK, NOT_REQUESTED).astype(np.int8)
    dataset[STATUS.name] = (dims, status, array_attributes(STATUS))
    dataset[DONE.name] = (dims, done)
    _warn_of_gaps(dataset, has_row, seed)
    return dataset


def _suspect(frame: pd.DataFrame, settings: list[str]) -> str:
    name = max(settings, key=lambda name: frame[name].nunique())
    return (
        f"column {name!r} has {frame[name].nunique():,} values, so if it is no setting, "
        "list it among the values or exclude it"
    )


def _refuse_duplicates(frame: pd.DataFrame, keys: list[str]) -> None:
    repeats = frame.duplicated(keys)
    if not repeats.any():
        return
    labels = frame.loc[repeats.to_numpy(), keys].astype(object).iloc[0]
    rows = frame.index[(frame[keys] == labels).all(axis=1)].tolist()
    more = f", and so do {repeats.sum() - 1:,} more" if repeats.sum() > 1 else ""
    raise InputError(
        f"{label_text(labels.to_dict())} has duplicates, in {listed('row', rows)}{more}; keep one "
        "row for each replicate, or add the column that tells them apart"
    )


def _warn_of_gaps(dataset: xr.Dataset, has_row: Mask, seed: str) -> None:
    """Name the replicates that some settings have and others lack."""
    missing = np.argwhere(~has_row & has_row.any(axis=-1, keepdims=True))
    if not len(missing):
        return
    dims = dataset[DONE.name].dims
    names = [*map(str, dims[:-1]), seed]
    examples = "; ".join(
        label_text(
            {
                name: dataset[dim].values[at]
                for name, dim, at in zip(names, dims, place, strict=True)
            }
        )
        for place in missing[:MOST_NAMED]
    )
    lost = int((dataset[DONE.name].values & ~has_row).sum())
    warn(
        f"missing from the table: {counted(len(missing), 'replicate')} ({examples}"
        f"{'; and more' if len(missing) > MOST_NAMED else ''}). Those within the range of a "
        f"setting's other replicates count as lost runs: {lost:,}"
    )
