"""Adjacency matrices, edge lists and networkx graphs, as one row of pairs for each network."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.wording import counted
from cdrate.inputs.data.cells import NUMBER, clean, each, is_missing, number
from cdrate.inputs.data.cleaning import coding_of, part
from cdrate.inputs.data.observations import Observations
from cdrate.inputs.settings import show

USUAL_END_NAMES = {"from", "to", "source", "target", "tail", "head", "ego", "alter", "src", "dst"}
HEADER_SEARCH_ROWS = 5
FEWEST_NODES = 3
MOST_NODES = 2000  # whose pairs are laid out at all; the family has its own limit
DIRECTED = "ergm is for undirected networks, so make it symmetric"


class Networks(NamedTuple):
    pairs: Array  # (network, pair of nodes j < k in row order)
    nodes: int
    coding: str
    left_out: tuple[str, ...]


def is_graph(data: Any) -> bool:
    """networkx's classes, told without importing it."""
    return hasattr(type(data), "is_directed") and hasattr(type(data), "has_edge")


def from_graph(graph: Any, nodes: int | None) -> Networks:
    edges = list(graph.edges())
    if graph.is_directed() and not all(graph.has_edge(head, tail) for tail, head in edges):
        raise InputError(f"data: the graph is directed; {DIRECTED}, with to_undirected()")
    weighted = any("weight" in labels for *_, labels in graph.edges(data=True))
    return _from_pairs(list(graph.nodes), edges, nodes, ["edge weights"] if weighted else [])


def from_edge_list(table: Observations, nodes: int | None) -> Networks:
    if len(table.columns) != 2:
        raise InputError(
            f"{table.source}: an edge list has two columns, and this has {len(table.columns)}; "
            "name the two with `columns`"
        )
    table.refuse(each(is_missing, table.cells), "")
    edges = [(_node(one), _node(other)) for one, other in table.cells]
    names = list(dict.fromkeys(node for edge in edges for node in edge))
    if all(isinstance(name, float) for name in names):
        names.sort()
        skipped = names[-1] - min(names[0], 1) + 1 - len(names)
        if nodes is None and 0 < skipped < len(names):
            warn(
                f"{table.source}: the edges name {len(names)} nodes, but their numbers go up to "
                f"{names[-1]:g}; if some nodes have no edge, give `nodes` (--nodes)"
            )
    _warn_of_lookalikes(table.source, [name for name in names if isinstance(name, str)])
    return _from_pairs(names, edges, nodes, list(table.left_out))


def _warn_of_lookalikes(source: str, names: list[str]) -> None:
    first_spelling: dict[str, str] = {}
    for name in names:
        earlier = first_spelling.setdefault(re.sub(r"\W", "", name.casefold()), name)
        if earlier != name:
            warn(f"{source}: {show(earlier)} and {show(name)} count as two nodes; is one a typo?")
            return


def with_edge_header(
    read: Callable[..., Observations], table: Observations, header: bool | None
) -> Observations:
    """Where nodes have names, a header looks like any other row: decide from what it says."""
    are_numbers = each(lambda cell: isinstance(_node(cell), float), table.cells)
    if header is False or are_numbers.all():
        return table
    rows = read(header=False, columns=None, exclude=None).cells
    for row in rows[:HEADER_SEARCH_ROWS]:
        if len(USUAL_END_NAMES & set(map(clean, row))) >= 2:
            return read(columns=[name for name in row if name], header=True)
    first = [name for name in rows[0] if name]
    if header is None and set(first) & set(rows[1:].ravel()):
        return read(header=False)
    numbered = all(re.search(rf"[^\d]{at}$", name) for at, name in enumerate(first[-2:], 1))
    if header is None and not numbered and "" not in rows[0]:  # V1 and V2, or a corner over labels
        raise InputError(
            f"{table.source}: the first row, {', '.join(first)}, may be a header or an edge; "
            "say which with `header` (--header or --no-header)"
        )
    return read(columns=first, header=True)


def square_blocks(table: Observations) -> Array | None:
    """(network, node, node), if the table is square matrices under one another or one in each row."""
    rows, width = table.values.shape
    if len(table.shape) == 3:
        return table.values.reshape(table.shape) if table.shape[1] == table.shape[2] else None
    if rows % width == 0:
        blocks = table.values.reshape(-1, width, width)
        if rows == width or is_symmetric(blocks) or math.isqrt(width) ** 2 != width:
            return blocks
    side = math.isqrt(width)
    return table.values.reshape(rows, side, side) if side**2 == width else None


def is_symmetric(blocks: Array) -> bool:
    return np.array_equal(blocks, blocks.swapaxes(1, 2), equal_nan=True)


def labels_its_nodes(table: Observations) -> bool:
    """Whether the rows carry the columns' names. Numbers do not count, as they agree by default."""
    names = {name for name in table.columns if not NUMBER.fullmatch(name)}
    return bool(names) and 2 * len(names & set(map(str, table.row_labels))) > len(names)


def in_row_order(table: Observations) -> Observations:
    """A matrix whose rows and columns carry the same labels, in two orders."""
    labels = list(map(str, table.row_labels)) if len(table.row_labels) == len(table.columns) else []
    if sorted(labels) != sorted(table.columns) or len(set(labels)) < len(labels):
        return table
    return part(table, slice(None), [table.columns.index(label) for label in labels])


def from_adjacency(table: Observations) -> Networks:
    blocks = square_blocks(table)
    if blocks is None:
        rows, width = table.shape[-2:] if len(table.shape) == 3 else table.values.shape
        raise InputError(
            f"{table.source}: an adjacency matrix is square, and this is {rows} by {width}; "
            "exclude any column of labels, and put a stack's networks along its first axis"
        )
    nodes = blocks.shape[1]
    upper = np.triu(np.ones((nodes, nodes), dtype=bool), 1)
    halves = [half for half in (upper, upper.T) if np.nan_to_num(blocks[:, half]).any()]
    used = np.broadcast_to(np.any(halves or [upper], axis=0), blocks.shape)
    left_out = list(table.left_out)
    if len(halves) == 1:
        left_out.append("one triangle of the matrix, which is empty")
    if np.nan_to_num(blocks.diagonal(axis1=1, axis2=2)).any():
        left_out.append("the diagonal")
    in_table = used.reshape(table.values.shape)
    table.refuse(
        in_table & ~np.isin(table.values, (0, 1)),
        "is not 0 or 1; ergm knows only whether two nodes are joined, so turn weights into 0 and 1",
    )
    differs = used & used.swapaxes(1, 2) & (blocks != blocks.swapaxes(1, 2))
    table.refuse(differs.reshape(in_table.shape), f"differs from its mirror image; {DIRECTED}")
    joined = np.where(used, blocks, 0)
    ties = replace(table, values=table.values[in_table], cells=table.cells[in_table])
    pairs = np.maximum(joined, joined.swapaxes(1, 2))[:, upper]
    return Networks(pairs, nodes, coding_of(ties), tuple(left_out))


def _node(cell: Any) -> Any:
    """1, 1.0 and "1" are one node."""
    return number(cell) if NUMBER.fullmatch(clean(cell)) else normalize("NFKC", str(cell))


def _from_pairs(
    names: list[Any], edges: Iterable[tuple[Any, Any]], nodes: int | None, left_out: list[str]
) -> Networks:
    if nodes is not None and nodes < len(names):
        raise InputError(f"nodes: the network has {len(names)}, not {nodes}; correct or remove it")
    nodes = nodes or len(names)
    if not FEWEST_NODES <= nodes <= MOST_NODES:
        size = "few" if nodes < FEWEST_NODES else "many"
        raise InputError(f"the network has {counted(nodes, 'node')}, which are too {size} for ergm")
    place = {name: at for at, name in enumerate(names)}
    ends = np.sort(np.reshape([(place[one], place[other]) for one, other in edges], (-1, 2)))
    loops = ends[:, 0] == ends[:, 1]
    low, high = ends[~loops].T.astype(int)
    pairs = np.zeros((1, math.comb(nodes, 2)), dtype=np.uint8)
    pairs[0, low * nodes - low * (low + 3) // 2 + high - 1] = 1
    extras = {"loop": int(loops.sum()), "repeated or reversed edge": len(low) - int(pairs.sum())}
    left_out += [counted(count, noun) for noun, count in extras.items() if count]
    return Networks(pairs, nodes, "edges", tuple(left_out))
