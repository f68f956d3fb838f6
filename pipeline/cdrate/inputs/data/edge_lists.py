"""A table with a row for each edge: its header, its nodes' names, and any weights."""

import re
from collections.abc import Callable
from typing import Any
from unicodedata import normalize

import numpy as np

from cdrate.foundation.errors import InputError
from cdrate.inputs.data.cells import (
    NUMBER,
    clean,
    each,
    is_missing,
    label_key,
    number,
    whole_number,
)
from cdrate.inputs.data.cleaning import part
from cdrate.inputs.data.columns import listed
from cdrate.inputs.data.networks import MOST_NODES, WEIGHTED, Networks, from_pairs
from cdrate.inputs.data.observations import EXACT_IN_A_FLOAT, Observations
from cdrate.inputs.settings import show

USUAL_END_NAMES = {"from", "to", "source", "target", "tail", "head", "ego", "alter", "src", "dst"}
DEFAULT_NAMES = re.compile(r"(V|X|Var|Column|column_)1 \1[2]")  # as R, Excel and Polars give them
HEADER_SEARCH_ROWS = 5
MOST_LOOKALIKES = 5


def named_ends(names: list[Any]) -> list[int]:
    """Return the positions of the first two names that are usual for an edge's ends, if there are two."""
    ends = [at for at, name in enumerate(names) if label_key(name) in USUAL_END_NAMES]
    return ends[:2] if len(ends) >= 2 else []


def from_edge_list(table: Observations, nodes: int | None) -> Networks:
    if len(table.columns) < 2:
        raise InputError(f"{table.source}: an edge list has two columns, and this has one")
    left_out = list(table.left_out)
    is_a_comment = each(lambda cell: str(cell).startswith(("#", "%")), table.cells[:, 0])
    is_mixed = is_a_comment.any() and not is_a_comment.all()
    if is_mixed and each(_is_a_number, table.cells[~is_a_comment, :2]).all():
        left_out.append(listed("comment line", np.array(table.rows)[is_a_comment].tolist()))
        table = part(table, ~is_a_comment, slice(None))
    at = named_ends(table.columns) or [0, 1]
    ends = part(table, slice(None), at)
    ends.refuse(each(is_missing, ends.cells), "")
    is_rounded = each(
        lambda cell: isinstance(cell, float) and abs(cell) > EXACT_IN_A_FLOAT, ends.cells
    )
    ends.refuse(is_rounded, "is a name that a float has rounded; read the names as text")
    pairs = [(_node(one), _node(other)) for one, other in ends.cells]
    is_an_edge = _joined(table, at, left_out)
    names = _in_order(
        list(dict.fromkeys(node for pair in pairs for node in pair)), table.source, nodes
    )
    edges = [pair for pair, joined in zip(pairs, is_an_edge, strict=True) if joined]
    return from_pairs(names, edges, nodes, left_out)


def _joined(table: Observations, ends: list[int], left_out: list[str]) -> np.ndarray:
    """Return which rows are edges. A further column of numbers holds weights, and one of text is left out."""
    further = [at for at in range(len(table.columns)) if at not in ends]
    weights = [
        at
        for at in further
        if not np.isnan(table.values[:, at]).all() and clean(table.columns[at]) != "id"
    ]
    notes = [table.columns[at] for at in further if at not in weights]
    if notes and not table.named:
        raise InputError(
            f"{table.source}: an edge list has two columns, and this has {len(table.columns)}; "
            "name the two with `columns` (--column)"
        )
    left_out += [listed("column", notes)] if notes else []
    chosen = part(table, slice(None), weights)
    chosen.refuse(~np.isin(chosen.values, (0, 1)), f"{WEIGHTED}, or exclude that column")
    return np.asarray(chosen.values.all(axis=1))


def _in_order(names: list[Any], source: str, nodes: int | None) -> list[Any]:
    if all(isinstance(name, int) for name in names):
        skipped = max(names) - min(*names, 1) + 1 - len(names)
        # Numbers that are far apart are names, as no network that can be fitted has so many nodes.
        if nodes is None and skipped and (skipped < len(names) or max(names) <= MOST_NODES):
            raise InputError(
                f"{source}: the edges name {len(names)} nodes, but their numbers go up to {max(names)}, "
                "so some nodes may have no edge; say how many there are with `nodes` (--nodes)"
            )
        return sorted(names)
    first_spelling: dict[Any, Any] = {}
    pairs = [(first_spelling.setdefault(_spelling(name), name), name) for name in names]
    alike = [f"{show(earlier)} and {show(name)}" for earlier, name in pairs if earlier != name]
    if alike and nodes is None:
        raise InputError(
            f"{source}: {', '.join(alike[:MOST_LOOKALIKES])} would count as two nodes; correct any typo, "
            "or say how many nodes there are with `nodes` (--nodes)"
        )
    return sorted(names, key=number) if all(map(_is_a_number, names)) else names


def _spelling(name: int | str) -> int | str:
    """Return what names share that may be one name typed in two ways, such as 7 and 07."""
    if isinstance(name, int) or name.isdecimal():
        return int(name)
    return name if _is_a_number(name) else str(label_key(name))


def with_edge_header(
    read: Callable[..., Observations], table: Observations, header: bool | None
) -> Observations:
    """Where nodes have names, a header looks like any other row: decide from what it says."""
    ends = named_ends(table.columns) or slice(2)
    if header is False or each(_is_a_number, table.cells[:, ends]).all():
        return table
    rows = read(header=False, columns=None, exclude=None).cells
    for row in rows[:HEADER_SEARCH_ROWS]:
        if named_ends(list(row)):
            return _under(read, row)
    if header is None and named_ends(list(table.commented_names)):
        return read(header=False)
    first = [name for name in rows[0] if name]
    recurs = bool(set(first[:2]) & set(rows[1:].ravel()))
    if header is None and recurs and not DEFAULT_NAMES.fullmatch(" ".join(first[:2])):
        return read(header=False)
    numbered = all(re.search(rf"[^\d]{at}$", name) for at, name in enumerate(first[:2], 1))
    # V1 and V2 are a header unless they are nodes too, and so is a corner over labels.
    if header is None and (recurs or not numbered) and "" not in rows[0]:
        raise InputError(
            f"{table.source}: the first row, {', '.join(first)}, may be a header or an edge; "
            "say which with `header` (--header or --no-header)"
        )
    return _under(read, rows[0])


def _under(read: Callable[..., Observations], header: np.ndarray) -> Observations:
    return read(columns=[name for name in header if name], header=True)


def _is_a_number(cell: Any) -> bool:
    return bool(NUMBER.fullmatch(clean(cell)))


def _node(cell: Any) -> int | str:
    """1, 1.0 and "1" are one node. So are names that differ only in the kind or number of their blanks."""
    whole = whole_number(cell)
    return " ".join(normalize("NFC", str(cell)).split()) if whole is None else whole
