"""A matrix whose rows and columns carry the names of nodes. It is read by those names."""

import re

import numpy as np

from cdrate.foundation.errors import InputError, warn
from cdrate.inputs.data.cells import label_key
from cdrate.inputs.data.cleaning import part
from cdrate.inputs.data.networks import WEIGHTED, Networks, from_adjacency, from_pairs, is_symmetric
from cdrate.inputs.data.observations import Observations
from cdrate.inputs.settings import show

Keys = list[int | str]


def _keys(table: Observations) -> tuple[Keys, Keys]:
    """Return the labels of its rows and of its columns, alike where they differ only by case or blanks."""
    if not table.named or len(table.row_labels) != len(table.values):
        return [], []
    given = ([str(label) for label in table.row_labels], table.columns)
    rows, columns = ([label_key(label) for label in labels] for labels in given)
    if len(set(rows)) == len(rows) and len(set(columns)) == len(columns):
        return rows, columns
    rows, columns = list(given[0]), list(given[1])
    return (rows, columns) if len(set(rows)) == len(rows) else ([], [])  # a stack repeats them


def labels_its_nodes(table: Observations) -> bool:
    """Whether the rows carry the columns' names. Numbers may agree by default, unless the rows' have a name."""
    rows, columns = _keys(table)
    has_a_name = bool(getattr(table.row_labels, "name", None))
    return any(has_a_name or isinstance(name, str) for name in set(rows) & set(columns))


def in_row_order(table: Observations) -> Observations:
    """Reorder the columns, if they carry the rows' labels."""
    rows, columns = _keys(table)
    if not rows or len(rows) != len(columns) or set(rows) != set(columns):
        return table
    return part(table, slice(None), [columns.index(label) for label in rows])


def from_matrix(table: Observations, nodes: int | None) -> Networks:
    rows, columns = _keys(table)
    if set(rows) == set(columns):
        return from_adjacency(in_row_order(table))
    shared = set(rows) & set(columns)
    are_names = not (_only_count(rows) or _only_count(columns))
    values = np.nan_to_num(table.values)
    fits_by_position = (
        len(rows) == len(columns)
        and is_symmetric(values[None])
        and not values.diagonal().any()
        and all(rows.index(each) == columns.index(each) for each in shared if are_names)
    )
    if fits_by_position and are_names:
        pairs = zip(table.row_labels, table.columns, rows, columns, strict=True)
        row, column = next((row, column) for row, column, one, other in pairs if one != other)
        warn(
            f"{table.source}: it is read by position, though row {show(row)} faces column {show(column)}"
        )
    if fits_by_position or not (shared or are_names):
        return from_adjacency(table)
    if not shared:
        raise InputError(
            f"{table.source}: its rows, such as {show(rows[0])}, and its columns, such as {show(columns[0])}, "
            "name different things; give both the names of one set of nodes"
        )
    among_shared = values[
        np.ix_(*([each.index(name) for name in shared] for each in (rows, columns)))
    ]
    if len(rows) != len(columns) and among_shared.any() and is_symmetric(among_shared[None]):
        return from_adjacency(table)  # which refuses it, as it has lost rows or columns
    # A table of ties, as a crosstab of an edge list is: a zero there only says that a pair is not listed.
    table.refuse(~np.isin(table.values, (0, 1)), WEIGHTED)
    edges = [(rows[one], columns[other]) for one, other in np.argwhere(table.values)]
    return from_pairs(list(dict.fromkeys([*rows, *columns])), edges, nodes, list(table.left_out))


def _only_count(labels: Keys) -> bool:
    """Whether they are 0, 1, 2, ... or V1, V2, ..., which programs put where there are no names."""
    numbers = [re.sub(r"^[a-z]+", "", str(label)) for label in labels]
    counting = [str(at) for at in range(len(labels) + 1)]
    return numbers in (counting[:-1], counting[1:])
