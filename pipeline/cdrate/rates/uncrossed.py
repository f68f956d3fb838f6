"""Settings of a table that are coordinates and no dimensions: they restate others, or are not crossed."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cdrate.foundation.errors import InputError
from cdrate.store.layout import NOT_REQUESTED, STATUS

# Attributes of coordinates, which keep them through arithmetic.
SOURCE = "cdrate_source"  # of `seed`, and of these settings
RESTATES = "cdrate_restates"  # the settings that this one is a function of, the most varied first
STACK = "combination"  # the dimension of those that are not crossed


def further_settings(data: xr.Dataset | xr.DataArray) -> list[str]:
    settings = [name for name, each in data.coords.items() if SOURCE in each.attrs and each.ndim]
    return [str(name) for name in settings if name not in data.dims]


def curves(
    dataset: xr.Dataset, of: str, axes: Sequence[str]
) -> Iterator[tuple[dict[str, Any], xr.Dataset]]:
    """Yield the labels and the results of each distinct row of the settings other than the first axis.

    That axis is then a dimension, and takes the place of any setting that it restates.
    """
    along = axes[0]
    dims = [dim for dim in dataset[of].dims if dim != "seed"]
    sizes = {dim: dataset.sizes[dim] for dim in dims}
    further = further_settings(dataset[of])
    names = [*further, *(str(dim) for dim in dims if dim != STACK)]
    columns = {name: dataset[name].variable.set_dims(sizes).values.ravel() for name in names}
    rows = pd.DataFrame(columns)
    runs = {
        name: each.transpose(*dims, "seed").values.reshape(len(rows), -1)
        for name, each in dataset.items()
        if set(each.dims) == {*dims, "seed"}
    }
    is_there = (runs[STATUS.name] != NOT_REQUESTED) if STATUS.name in runs else ~np.isnan(runs[of])
    rows = rows[is_there.any(axis=1)].sort_values(along)
    sources = {name: list(np.atleast_1d(dataset[name].attrs.get(RESTATES, []))) for name in names}
    replaced = {along, *(source for axis in axes for source in sources[axis][:1])} - set(axes[1:])
    keys = [name for name in names if (name in axes or not sources[name]) and name not in replaced]
    restating = [name for name in names if sources[name] and {*sources[name]} <= {*keys} - {*axes}]
    shown = [name for name in names if name in keys or name in restating]
    for _, curve in rows.groupby(keys or np.zeros(len(rows))):
        if not curve[along].is_unique:
            raise InputError(
                f"{along} has one value at several {' and '.join(replaced - {along})}; fit along that"
            )
        coords = {name: (along, curve[name].to_numpy()) for name in names if name not in shown}
        values = {name: ((along, "seed"), each[curve.index]) for name, each in runs.items()}
        labels = {name: curve[name].iloc[:1].tolist()[0] for name in shown}
        seeds = {"seed": dataset["seed"].variable}
        yield labels, xr.Dataset(values, coords | labels | seeds, dataset.attrs)
