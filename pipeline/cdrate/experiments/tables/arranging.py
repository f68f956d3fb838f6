"""A tidy table as a Dataset, whose size is in proportion to the table's."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from cdrate.experiments.function.names import RESERVED
from cdrate.experiments.tables.design import Design, check_columns, design_of, group_numbers
from cdrate.experiments.tables.replicates import replicate_numbers, were_meant
from cdrate.foundation.arrays import Ints, Mask
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.wording import counted
from cdrate.inputs.data import tidy
from cdrate.inputs.data.columns import listed
from cdrate.rates.groups import label_text
from cdrate.rates.uncrossed import RESTATES, SOURCE, STACK
from cdrate.store.format import array_attributes
from cdrate.store.layout import DONE, FAILED, MAX_CELLS, NOT_REQUESTED, OK, PENDING, STATUS

MOST_NAMED = 5
STATUS_OF = {tidy.GOOD: OK, tidy.FAILED: FAILED, tidy.UNFINISHED: PENDING}


def as_results(table: tidy.TidyTable) -> xr.Dataset:
    for name in {*table.settings, *table.values} & {*RESERVED, STACK}:
        raise InputError(f"results have their own {name!r}; rename that column, or exclude it")
    table = _without_repeats(table)
    groups = group_numbers(table.settings, list(table.settings))
    distinct = table.settings.iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True)
    check_columns(table.settings, distinct, table.seeds)
    places, grid = _grid(distinct, design_of(distinct))
    replicates, seeds = replicate_numbers(groups, table.seeds, table.values)
    dims = [*places, "seed"]
    shape = (*(grid.sizes[dim] for dim in places), len(seeds))
    if math.prod(shape) > MAX_CELLS:
        raise InputError(
            f"its settings and replicates span over {MAX_CELLS:,} cells; split the table"
        )
    cells = (*(each[groups] for each in places.values()), replicates)
    dataset = grid.assign_coords(seed=("seed", seeds, {SOURCE: "table"}))
    for name, column in table.values.items():
        values = np.full(shape, np.nan)
        values[cells] = column
        dataset[name] = (dims, values)
    status = np.full(shape, NOT_REQUESTED, dtype=np.int8)
    status[cells] = pd.Series(table.outcomes).map(STATUS_OF)
    has_row = status != NOT_REQUESTED
    is_lost = were_meant(has_row.reshape(-1, len(seeds))).reshape(shape) & ~has_row
    status[is_lost] = OK  # with no value
    dataset[STATUS.name] = (dims, status, array_attributes(STATUS))
    dataset[DONE.name] = (dims, np.isin(status, (OK, FAILED)))
    if is_lost.any() and table.seeds is not None:
        _warn_of_gaps(dataset, is_lost, str(table.seeds.name))
    return dataset


def _grid(distinct: pd.DataFrame, design: Design) -> tuple[dict[str, Ints], xr.Dataset]:
    """Return each setting's place along every dimension, and the coordinates."""
    places: dict[str, Ints] = {}
    grid = xr.Dataset()
    if design.stacked:
        places[STACK] = group_numbers(distinct, design.stacked)
    for name in design.crossed:
        places[name], labels = pd.factorize(
            distinct[name], sort=distinct[name].dtype.kind in "biuf"
        )
        grid.coords[name] = np.asarray(labels)
    for name in (*design.stacked, *design.restating):
        sources = design.restating.get(name, [name])
        dims = [
            dim
            for dim in places
            if dim in sources or (dim == STACK and {*sources} & {*design.stacked})
        ]
        index = pd.MultiIndex.from_arrays([places[dim] for dim in dims], names=dims)
        values = xr.DataArray.from_series(
            distinct[name].set_axis(index)[~index.duplicated()].sort_index()
        )
        attributes = {SOURCE: "table"} | ({RESTATES: sources} if name in design.restating else {})
        grid.coords[name] = (dims, np.asarray(values), attributes)
    return places, grid


def _without_repeats(table: tidy.TidyTable) -> tidy.TidyTable:
    """A run that failed and was made again counts once. Any other repeat is refused."""
    if table.seeds is None:
        return table
    keys = pd.concat([table.settings, table.seeds], axis="columns")
    runs = group_numbers(keys, list(keys))
    order = np.argsort(table.outcomes != tidy.GOOD, kind="stable")
    is_a_repeat = np.empty(len(runs), dtype=bool)
    is_a_repeat[order] = pd.Series(runs[order]).duplicated()
    for at in np.flatnonzero(is_a_repeat & (table.outcomes == tidy.GOOD))[:1]:
        raise InputError(
            f"{label_text(keys.astype(object).iloc[at].to_dict())} has duplicates, in "
            f"{listed('row', keys.index[runs == runs[at]].tolist())}; keep one row for each replicate, "
            "or add the column that tells them apart"
        )
    kept = ~is_a_repeat
    return table._replace(
        settings=table.settings[kept],
        seeds=table.seeds[kept],
        values=table.values[kept],
        outcomes=table.outcomes[kept],
    )


def _warn_of_gaps(dataset: xr.Dataset, is_lost: Mask, seed: str) -> None:
    done = dataset[DONE.name].rename(seed=seed)
    names = [name for name in (*done.dims, *done.coords) if name in done.coords]
    cells = (done[tuple(place)] for place in np.argwhere(is_lost)[:MOST_NAMED])
    examples = "; ".join(
        label_text({str(name): cell[name].item() for name in names}) for cell in cells
    )
    more = "; and more" if is_lost.sum() > MOST_NAMED else ""
    warn(
        f"missing from the table: {counted(int(is_lost.sum()), 'replicate')} ({examples}{more}), "
        "which count as lost runs"
    )
