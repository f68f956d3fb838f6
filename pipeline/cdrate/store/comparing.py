"""Whether two computations of the same cells agree."""

from collections.abc import Collection

import numpy as np

from cdrate.foundation.arrays import Array, Mask
from cdrate.store.layout import FAILED, STATUS, Layout, Results

# Relative differences that count as rounding.
ROUNDING = 1e-9
ROUNDING_ELSEWHERE = 1e-4  # between two environments
SINGLE_PRECISION = 1e-5
NOISE = 1e-14  # of an array's largest entry: a smaller entry has no digits to compare

Differences = dict[int, list[str]]  # for each cell that differs, the variables in which it does
# A variable that differs from call to call, and then the names of the cells in which it does.
Unrepeatable = tuple[str, ...]


def differences_between(
    layout: Layout, first: Results, second: Results, is_elsewhere: bool = False
) -> Differences:
    """Compare row by row, timings and text aside. A cell that failed once differs only in its status."""
    has_failed = (first.values[STATUS.name] == FAILED) | (second.values[STATUS.name] == FAILED)
    found: Differences = {}
    for variable in (*layout.variables, STATUS):
        name = variable.name
        is_in_both = name in first.values and name in second.values
        if not (variable.repeatable and is_in_both) or variable.dtype == "str":
            continue
        differs = ~agree(first.values[name], second.values[name], is_elsewhere)
        for cell in first.cells[differs if variable == STATUS else differs & ~has_failed].tolist():
            found.setdefault(cell, []).append(name)
    return found


def agree(first: Array, second: Array, is_elsewhere: bool) -> Mask:
    """Return which rows are equal to rounding. Whole numbers must be equal."""
    if first.dtype.kind != "f":
        return _in_every_entry(first == second)
    relative = SINGLE_PRECISION if first.dtype == np.float32 else ROUNDING
    sizes = np.where(np.isfinite(first), np.abs(first), 0)
    noise = NOISE * sizes.max(axis=tuple(range(1, first.ndim)), keepdims=True, initial=0)
    close = np.isclose(
        first, second, ROUNDING_ELSEWHERE if is_elsewhere else relative, noise, equal_nan=True
    )
    return _in_every_entry(close)


def without(
    layout: Layout, found: Differences, unrepeatable: Collection[Unrepeatable]
) -> Differences:
    remaining = {}
    for cell, names in found.items():
        branch = names_of(layout, cell)
        if steady := [name for name in names if (name, *branch) not in unrepeatable]:
            remaining[cell] = steady
    return remaining


def names_of(layout: Layout, cell: int) -> tuple[str, ...]:
    """Return a cell's labels that are not numbers. They pick branches of the code."""
    labels = layout.point(cell).values()
    return tuple(sorted(str(label) for label in labels if isinstance(label, str | bool)))


def numbers_given(layout: Layout, results: Results) -> dict[str, Mask]:
    """Return, for each variable of floats, which cells hold anything but NaN."""
    names = [each.name for each in layout.variables if each.dtype.startswith("float")]
    values = {name: results.values[name] for name in names if name in results.values}
    return {name: ~_in_every_entry(np.isnan(each)) for name, each in values.items()}


def _in_every_entry(holds: Mask) -> Mask:
    return np.asarray(holds.all(axis=tuple(range(1, holds.ndim))))
