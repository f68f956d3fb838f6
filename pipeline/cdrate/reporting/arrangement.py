"""Which dimension gives a figure its colours, and which its rows and columns of panels."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from cdrate.rates.groups import grouped_across
from cdrate.reporting.figure_options import BY_VARIABLE
from cdrate.reporting.look import COLOURS, VARIABLE, Look, is_number
from cdrate.reporting.view import Series, Sheet


class Arrangement(NamedTuple):
    hue: str | None
    titled: list[str]  # the dimensions that tell panels apart
    rows: list[list[list[Series]]]  # the series of each panel, where some panels may have none


def labels_by_dimension(series: Sequence[Series]) -> dict[str, list[Any]]:
    """Return the labels that these series have, with numbers in ascending order."""
    found = {
        dim: list(dict.fromkeys(each.labels.get(dim) for each in series))
        for dim in dict.fromkeys(dim for each in series for dim in each.labels)
    }
    return {
        dim: sorted(labels) if all(map(is_number, labels)) else labels
        for dim, labels in found.items()
    }


def shared_labels(series: Sequence[Series]) -> dict[str, Any]:
    """Return the settings that are the same in all these series."""
    dims = labels_by_dimension(series)
    return {dim: labels[0] for dim, labels in dims.items() if not labels[1:] and dim != VARIABLE}


def asked_places(look: Look, dims: dict[str, list[Any]]) -> dict[str, str]:
    """Return the user's row, column and hue, without any dimension that this figure lacks."""
    places = {
        place: VARIABLE if dim == BY_VARIABLE and dim not in dims else dim
        for place, dim in look.options.places.items()
    }
    return {place: dim for place, dim in places.items() if dim in dims}


def hue_among(look: Look, series: Sequence[Series], has_panels: bool = True) -> str | None:
    """Return the user's hue, or else the dimension that readers most likely compare.

    Names come before numbers, and more labels before fewer. Names that outnumber the colours get panels.
    """
    dims = labels_by_dimension(series)
    places = asked_places(look, dims)
    if "hue" in places:
        return places["hue"]

    def rank(dim: str) -> tuple[bool, bool, bool, int]:
        labels = look.labels_of(dim) or dims[dim]
        return len(dims[dim]) > 1, len(labels) > 1, not all(map(is_number, labels)), len(labels)

    def fits(dim: str) -> bool:
        panels = grouped_across(series, dim, lambda each: each.labels).values()
        has_colours = max(map(len, panels)) <= len(COLOURS) or all(map(is_number, dims[dim]))
        return not has_panels or (has_colours and dim not in places.values())

    return max((dim for dim in dims if dim != VARIABLE and fits(dim)), key=rank, default=None)


def arrange(sheet: Sheet, look: Look, most_columns: int) -> Arrangement:
    """Give each combination of the dimensions other than the hue a panel. Long rows wrap."""
    dims = labels_by_dimension(sheet.series)
    places = asked_places(look, dims)
    hue = hue_among(look, sheet.series) if sheet.has_hue else None
    titled = [dim for dim in dims if dim != hue and len(dims[dim]) > 1]
    free = [dim for dim in titled if dim not in places.values() or dim == places.get("hue")]
    # Variables come last, as they may have scales of their own, which suit rows.
    col = places.get("col") or max(
        free,
        key=lambda dim: (dim != VARIABLE, len(dims[dim]) <= most_columns, len(dims[dim])),
        default=None,
    )
    down = sorted(
        (dim for dim in titled if dim != col),
        key=lambda dim: (dim != places.get("row"), dim != VARIABLE),
    )
    # A label that the figure has only one of is named too, if the results have others.
    shared = shared_labels(sheet.series)
    alone = [dim for dim in shared if dim != hue and look.dataset.sizes.get(dim, 0) > 1]
    across = dims[col] if col else [None]
    order = {dim: {label: at for at, label in enumerate(dims[dim])} for dim in down}
    lines: dict[tuple[int, ...], dict[Any, list[Series]]] = {}
    for each in sheet.series:
        line = lines.setdefault(tuple(order[dim][each.labels.get(dim)] for dim in down), {})
        line.setdefault(each.labels.get(col) if col else None, []).append(each)
    grid = [[lines[place].get(label, []) for label in across] for place in sorted(lines)]
    is_sparse = sum(map(len, lines.values())) <= max(len(lines), len(across))
    if is_sparse and places.keys() <= {"hue"}:
        grid = [[panel for line in grid for panel in line if panel]]
    count = len(grid[0])
    columns = math.ceil(count / math.ceil(count / most_columns))
    rows = [line[first : first + columns] for line in grid for first in range(0, count, columns)]
    titles = [*alone, *down, *(dim for dim in titled if dim == col)]
    return Arrangement(hue, titles, [row for row in rows if any(row)])
