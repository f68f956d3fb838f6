"""Whether two computations of the same cells agree."""

import numpy as np

from cdrate.foundation.arrays import Array, Mask
from cdrate.store.layout import STATUS, Layout, Results

ROUNDING = {"float64": 1e-9, "float32": 1e-5}  # relative


def disagreements(layout: Layout, first: Results, second: Results) -> dict[str, Mask]:
    """Return, for each variable, the cells in which it differs beyond rounding.

    Timings and text are not compared.
    """
    found = {}
    for variable in (*layout.variables, STATUS):
        name = variable.name
        if (
            variable.repeatable
            and variable.dtype != "str"
            and name in first.values
            and name in second.values
        ):
            tolerance = ROUNDING.get(variable.dtype, 0)
            same = np.isclose(first.values[name], second.values[name], tolerance, 0, equal_nan=True)
            found[name] = ~_in_every_entry(same)
    return found


def lacks_a_value(values: Array) -> Mask:
    """Return which cells hold nothing but NaN."""
    return _in_every_entry(np.isnan(values))


def _in_every_entry(holds: Mask) -> Mask:
    return np.asarray(holds.all(axis=tuple(range(1, holds.ndim))))
