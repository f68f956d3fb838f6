"""How a user's data are laid out: a row for each observation, networks, or grids.

Sizes that happen to fit never decide a layout. What the table holds does, or else the user.
"""

import math
import os
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cdrate.foundation.arrays import Array, Ints, Mask
from cdrate.foundation.errors import InputError
from cdrate.inputs.data import networks
from cdrate.inputs.data.cleaning import coding_of, counted_rows, names_a_column, split_bit_strings
from cdrate.inputs.data.columns import as_names
from cdrate.inputs.data.edge_lists import from_edge_list, named_ends, with_edge_header
from cdrate.inputs.data.formats import Contents, load
from cdrate.inputs.data.labelled_matrices import from_matrix, in_row_order, labels_its_nodes
from cdrate.inputs.data.long_grids import as_grid
from cdrate.inputs.data.networks import FEWEST_NODES, Networks
from cdrate.inputs.data.observations import Observations, read_observations
from cdrate.inputs.settings import Tables

LAYOUTS = ("rows", "adjacency", "edges", "grid")
UNLIKELY = 0.01


class DataRequest(NamedTuple):
    """What the user said about the data."""

    layout: str | None = None
    columns: Any = None
    exclude: Any = None
    header: bool | None = None
    sheet: str | None = None
    weights: Any = None
    missing: str = "refuse"

    def read(self, data: Any, **changes: Any) -> Observations:
        columns, exclude = self.columns, self.exclude
        if names_a_column(self.weights):  # it is read with the others, and taken out later
            counts = str(self.weights)
            others = [name for name in as_names(columns) if name.lower() != counts.lower()]
            columns = None if columns is None else [*others, counts]
            exclude = [name for name in as_names(exclude) if name.lower() != counts.lower()]
        options = {"columns": columns, "header": self.header, "exclude": exclude} | changes
        return split_bit_strings(read_observations(data, sheet=self.sheet, **options))


class Arranged(NamedTuple):
    table: Observations  # one row an observation, one column a site
    counts: Ints
    layout: str
    coding: str
    sizes: Tables  # the model's keys that the layout fixes


@dataclass(frozen=True, eq=False)
class Regrouped(Observations):
    """Grids, one in each row, whose bad cells are refused where the user wrote them."""

    original: Any = None

    def refuse(self, bad: Mask, problem: str) -> None:
        self.original.refuse(bad.reshape(self.original.values.shape), problem)


def arrange(data: Any, request: DataRequest, possible: tuple[str, ...], model: Tables) -> Arranged:
    """`possible` are the family's layouts, and `model` the keys that the user gave it."""
    first = data[0] if _is_stack(data) else data
    layout = "edges" if networks.is_graph(first) else request.layout
    if layout is not None and layout not in possible:
        what, family = ("a grid", "ising or potts") if layout == "grid" else ("a network", "ergm")
        raise InputError(f"the data are {what}, which this family cannot fit; use {family}")
    if "adjacency" in possible and layout != "rows":
        return _as_networks(data, request, model.get("nodes"))
    if "grid" in possible and layout != "rows":
        return _as_grids(data, request, (model.get("rows"), model.get("cols")))
    table = request.read(data)
    rows, width = table.values.shape
    is_square = rows == width > FEWEST_NODES
    if layout is None and is_square and networks.is_symmetric(table.values[None]):
        raise InputError(
            f"{table.source}: it is square and symmetric, like a network's adjacency matrix; use "
            'the family ergm, or pass layout="rows" (--layout rows) if each row is an observation'
        )
    return _as_rows(table, request)


def _as_rows(table: Observations, request: DataRequest) -> Arranged:
    table, counts = counted_rows(table, request.weights, request.missing)
    return Arranged(table, counts, "rows", coding_of(table), {})


def _is_stack(data: Any) -> bool:
    """A list of whole networks or grids, and not of one table's rows."""
    if not isinstance(data, list | tuple) or not data:
        return False
    first = data[0]
    if isinstance(first, str | os.PathLike):
        return not set(os.fspath(first)) <= {"0", "1"}  # a path, unless it is a string of bits
    if isinstance(first, list | tuple):
        return bool(first) and isinstance(first[0], list | tuple | np.ndarray)
    return networks.is_graph(first) or getattr(first, "ndim", 0) == 2


def _one_row(table: Observations) -> Observations:
    """A vector is one observation, for a family whose observations have many sites."""
    return read_observations(table.cells.T) if len(table.shape) == 1 else table


def _whole_observations(
    source: str, values: Array, left_out: tuple[str, ...], request: DataRequest
) -> tuple[Observations, Ints]:
    """Count networks or grids, each of which is one row of `values`."""
    if names_a_column(request.weights):
        raise InputError('weights: a column of counts goes with layout="rows"; give a list instead')
    columns = [str(at + 1) for at in range(values.shape[1])]
    rows = range(1, len(values) + 1)
    table = Observations(source, values.astype(float), values, rows, columns, False, left_out)
    return counted_rows(table, request.weights, "refuse")


def _as_networks(data: Any, request: DataRequest, nodes: Any) -> Arranged:
    source = os.fspath(data) if isinstance(data, str | os.PathLike) else "data"
    nodes = nodes if isinstance(nodes, int | np.integer) else None  # the family refuses any other
    found: list[Networks] = []
    for item in data if _is_stack(data) else [data]:
        is_a_file = isinstance(item, str | os.PathLike)
        contents = load(item) if is_a_file else Contents(source, {"": item})
        whole: Any = contents.parts.get("")
        if networks.is_graph(whole):
            found.append(networks.from_graph(whole, nodes, contents.source))
            continue
        layout = request.layout
        if hasattr(type(whole), "toarray") and len(set(np.shape(whole))) == 1:
            networks.check_size(max(np.shape(whole)[0], FEWEST_NODES))  # before it is made dense
            layout = layout or ("adjacency" if is_a_file else None)
        read = partial(request.read, contents if is_a_file else item)
        table = read()
        layout = layout or _network_layout(_one_row(table), request, nodes)
        if layout == "rows" and item is data:
            return _as_rows(_one_row(table), request)
        if layout != "edges":
            found.append(from_matrix(table, nodes))
            continue
        if is_a_file and not (table.named and request.columns):
            table = with_edge_header(read, table, request.header)
        found.append(from_edge_list(table, nodes))
    sizes = sorted({each.nodes for each in found})
    if len(sizes) > 1:
        raise InputError(
            f"{source}: the networks have from {sizes[0]} to {sizes[-1]} nodes, and one model has "
            "one size; fit each size apart, or give `nodes` if some have no edge"
        )
    pairs = np.concatenate([each.pairs for each in found])
    left_out = tuple(dict.fromkeys(note for each in found for note in each.left_out))
    table, counts = _whole_observations(source, pairs, left_out, request)
    layout = "edges" if found[0].coding == "edges" else "adjacency"
    return Arranged(table, counts, layout, found[0].coding, {"nodes": sizes[0]})


def _network_layout(table: Observations, request: DataRequest, nodes: int | None) -> str:
    rows, width = table.values.shape
    if len(table.shape) == 3 or labels_its_nodes(table):
        return "adjacency"
    if named_ends(table.columns) or (len(table.cells) and named_ends(list(table.cells[0]))):
        return "edges"
    # Node names or numbers, perhaps with a weight, and not the three pairs of three nodes.
    are_bits = np.isin(table.values[:, :2], (-1, 0, 1)).all(axis=1)
    if width == 2 or (width == 3 and are_bits.mean() < 0.5):
        return "edges"
    if names_a_column(request.weights) or (nodes and math.comb(nodes, 2) == width != nodes):
        return "rows"
    blocks = networks.square_blocks(in_row_order(table))
    if blocks is None or width < FEWEST_NODES:
        return "rows"
    diagonals = np.nan_to_num(blocks.diagonal(axis1=1, axis2=2))
    no_loops = not diagonals.any()
    if networks.is_symmetric(blocks) and (rows == width or no_loops or diagonals.all()):
        return "adjacency"
    by_chance = (table.values != 1).mean() ** diagonals.size
    if no_loops and rows != width and by_chance < UNLIKELY:
        raise InputError(
            f"{table.source}: it looks like a stack of adjacency matrices that are not symmetric; "
            f'{networks.DIRECTED}. If each row holds the pairs of one network, pass layout="rows"'
        )
    if rows == width:
        raise InputError(
            f"{table.source}: it is square like an adjacency matrix, but not symmetric. If it is "
            f'directed, {networks.DIRECTED}. If it holds one triangle, pass layout="adjacency"; if '
            'each row holds the pairs of one network, layout="rows"'
        )
    return "rows"


def _as_grids(data: Any, request: DataRequest, size: tuple[Any, Any]) -> Arranged:
    if _is_stack(data):
        grids = [request.read(item).cells for item in data]
        if len({grid.shape for grid in grids}) > 1:
            raise InputError("data: the grids differ in size; fit each size apart")
        table = read_observations(np.stack(grids))
    else:
        table = _one_row(request.read(data))
    if size not in ((1, 3), (3, 1), table.values.shape) and (grid := as_grid(table)):
        table, request = grid, request._replace(layout="grid")
    shape = _grid_shape(table, request, size)
    if shape is None:
        return _as_rows(table, request)
    if any(given not in (None, actual) for given, actual in zip(size, shape, strict=True)):
        raise InputError(
            f"{table.source}: the grid is {shape[0]} by {shape[1]}, which is not the model's rows "
            "and cols; correct or remove them"
        )
    table.refuse(np.isnan(table.values), "is not a number")
    flat = table.values.reshape(-1, math.prod(shape))
    counted, counts = _whole_observations(table.source, flat, table.left_out, request)
    if len(counted.values) == len(flat):
        counted = Regrouped(**vars(counted), original=table)
    return Arranged(counted, counts, "grid", coding_of(table), {"rows": shape[0], "cols": shape[1]})


def _grid_shape(
    table: Observations, request: DataRequest, size: tuple[Any, Any]
) -> tuple[int, ...] | None:
    """Of one grid in the table, or None if each row is a lattice. `size` is the model's."""
    rows, width = table.values.shape
    is_sized = all(isinstance(side, int | np.integer) and side > 0 for side in size)
    if len(table.shape) == 3:
        is_flat = is_sized and 1 in table.shape[1:] and math.prod(size) == width
        return None if is_flat else table.shape[1:]
    if request.layout == "grid":
        are_stacked = is_sized and rows % size[0] == 0
        return (size[0] if are_stacked else rows, width)
    if size == (rows, width) or (size == (None, None) and rows == width):
        return (rows, width)
    if None in size or (is_sized and math.prod(size) != width and size[1] == width):
        raise InputError(
            f"{table.source}: if each row is one lattice, give the rows and cols (--rows, --cols) "
            f'of its {width} sites; if the table holds grids, pass layout="grid" (--layout grid)'
        )
    return None
