"""A lattice written as rows of (row, column, value)."""

from dataclasses import replace

import numpy as np

from cdrate.foundation.errors import InputError
from cdrate.inputs.data.cells import label_key
from cdrate.inputs.data.cleaning import part
from cdrate.inputs.data.observations import Observations

ROW_NAMES = ("row", "rows", "r", "i", "y")
COLUMN_NAMES = ("col", "cols", "column", "c", "j", "x")


def as_grid(table: Observations) -> Observations | None:
    """Return the grid, if the table has that form. Without such names, it must list every site once."""
    if len(table.columns) != 3:
        return None
    keys = [label_key(name) for name in table.columns]
    named = [
        at for names in (ROW_NAMES, COLUMN_NAMES) for at, key in enumerate(keys) if key in names
    ]
    is_named = len(named) == 2 and (keys[named[0]] in ROW_NAMES) != (keys[named[1]] in ROW_NAMES)
    axes = named if is_named else [0, 1]
    places = part(table, slice(None), axes)
    if is_named:
        places.refuse(np.isnan(places.values), "is not a number")
    (rows, row_of), (cols, col_of) = (
        np.unique(each, return_inverse=True) for each in places.values.T
    )
    counts = np.zeros((len(rows), len(cols)), dtype=int)
    np.add.at(counts, (row_of, col_of), 1)
    are_even = all(np.allclose(np.diff(each, 2), 0) for each in (rows, cols))
    if not is_named and not (
        (counts == 1).all() and are_even and min(counts.shape) > 1 and counts.size > 4
    ):
        return None
    if (counts != 1).any():
        row, col = np.argwhere(counts != 1)[0]
        problem = "is missing" if not counts[row, col] else f"stands {counts[row, col]} times"
        raise InputError(
            f"{table.source}: the site with {places.columns[0]} = {rows[row]:g} and {places.columns[1]} = "
            f"{cols[col]:g} {problem}; give every site of one rectangular lattice once"
        )
    if not are_even:
        raise InputError(
            f"{table.source}: its rows or columns are not evenly spaced; is one missing?"
        )
    sites = part(table, slice(None), [3 - sum(axes)])
    sites.refuse(np.isnan(sites.values), "is not a number")
    order = np.lexsort((col_of, row_of))
    return replace(
        table,
        values=sites.values[order].reshape(counts.shape),
        cells=sites.cells[order].reshape(counts.shape),
        rows=[f"{row:g}" for row in rows],
        columns=[f"{col:g}" for col in cols],
        named=False,
        shape=counts.shape,
    )
