"""Adjacency matrices and networkx graphs, as one row of pairs for each network."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted
from cdrate.inputs.data.cells import number
from cdrate.inputs.data.cleaning import coding_of
from cdrate.inputs.data.observations import Observations
from cdrate.inputs.settings import show

FEWEST_NODES = 3
MOST_NODES = 256
WEIGHTED = (
    "is not 0 or 1; ergm knows only whether two nodes are joined, so turn weights into 0 and 1"
)
DIRECTED = "ergm is for undirected networks, so make it symmetric"


class Networks(NamedTuple):
    pairs: Array  # (network, pair of nodes j < k in row order)
    nodes: int
    coding: str
    left_out: tuple[str, ...]


def is_graph(data: Any) -> bool:
    """networkx's classes, told without importing it."""
    return hasattr(type(data), "is_directed") and hasattr(type(data), "has_edge")


def check_size(nodes: int) -> None:
    if nodes < FEWEST_NODES:
        raise InputError(f"the network has {counted(nodes, 'node')}, which are too few for ergm")
    if nodes > MOST_NODES:
        raise InputError(
            f"the network has {nodes:,} nodes, which are too many: ergm takes up to {MOST_NODES}. "
            "statnet's ergm package for R fits larger ones"
        )


def from_graph(graph: Any, nodes: int | None, source: str = "data") -> Networks:
    ties = [(tail, head, _weight(labels)) for tail, head, labels in graph.edges(data=True)]
    for tail, head, weight in ties:
        if not weight >= 0:
            raise InputError(
                f"{source}: the weight of the tie from {show(tail)} to {show(head)} {WEIGHTED}"
            )
    edges = [(tail, head) for tail, head, weight in ties if weight]
    if graph.is_directed() and set(edges) != {(head, tail) for tail, head in edges}:
        how = "with to_undirected()" if source == "data" else "or save its ties as an edge list"
        raise InputError(f"{source}: the graph is directed; {DIRECTED}, {how}")
    weighted = any(weight not in (0, 1) for *_, weight in ties)
    return from_pairs(list(graph.nodes), edges, nodes, ["edge weights"] if weighted else [])


def _weight(labels: dict[str, Any]) -> float:
    """GML calls it a value. A tie of weight 0 is no edge."""
    named = {str(name).lower(): value for name, value in labels.items()}
    return number(named.get("weight", named.get("value", 1)))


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


def from_adjacency(table: Observations) -> Networks:
    blocks = square_blocks(table)
    if blocks is None:
        rows, width = table.shape[-2:] if len(table.shape) == 3 else table.values.shape
        raise InputError(
            f"{table.source}: an adjacency matrix is square, and this is {rows} by {width}; "
            "exclude any column of labels, and put a stack's networks along its first axis"
        )
    nodes = blocks.shape[1]
    check_size(max(nodes, FEWEST_NODES))
    upper = np.triu(np.ones((nodes, nodes), dtype=bool), 1)
    halves = [half for half in (upper, upper.T) if np.nan_to_num(blocks[:, half]).any()]
    used = np.broadcast_to(np.any(halves or [upper], axis=0), blocks.shape)
    left_out = list(table.left_out)
    if len(halves) == 1:
        left_out.append("one triangle of the matrix, which is empty")
    if np.nan_to_num(blocks.diagonal(axis1=1, axis2=2)).any():
        left_out.append("the diagonal")
    in_table = used.reshape(table.values.shape)
    table.refuse(in_table & ~np.isin(table.values, (0, 1)), WEIGHTED)
    differs = used & used.swapaxes(1, 2) & (blocks != blocks.swapaxes(1, 2))
    table.refuse(differs.reshape(in_table.shape), f"differs from its mirror image; {DIRECTED}")
    joined = np.where(used, blocks, 0)
    ties = replace(table, values=table.values[in_table], cells=table.cells[in_table])
    pairs = np.maximum(joined, joined.swapaxes(1, 2))[:, upper]
    return Networks(pairs, nodes, coding_of(ties), tuple(left_out))


def from_pairs(
    names: list[Any], edges: Iterable[tuple[Any, Any]], nodes: int | None, left_out: list[str]
) -> Networks:
    if nodes is not None and nodes < len(names):
        raise InputError(f"nodes: the network has {len(names)}, not {nodes}; correct or remove it")
    nodes = nodes or len(names)
    check_size(nodes)
    place = {name: at for at, name in enumerate(names)}
    ends = np.sort(np.reshape([(place[one], place[other]) for one, other in edges], (-1, 2)))
    loops = ends[:, 0] == ends[:, 1]
    low, high = ends[~loops].T.astype(int)
    pairs = np.zeros((1, math.comb(nodes, 2)), dtype=np.uint8)
    pairs[0, low * nodes - low * (low + 3) // 2 + high - 1] = 1
    extras = {"loop": int(loops.sum()), "repeated or reversed edge": len(low) - int(pairs.sum())}
    left_out += [counted(count, noun) for noun, count in extras.items() if count]
    return Networks(pairs, nodes, "edges", tuple(left_out))
