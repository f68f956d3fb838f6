"""The faults of earlier releases that touched the cells of function studies. Add new ones at the end."""

import xarray as xr

from cdrate.store.corrections import Correction
from cdrate.store.layout import Layout


def _labelled(layout: Layout) -> tuple[str, ...]:
    axes = {axis.name for axis in layout.inner if axis.coordinate}
    return tuple(variable.name for variable in layout.variables if axes & set(variable.dims))


# Only the function can show that its results have labels, so the first run of it sets these flags.
BY_POSITION = Correction(
    "stored_by_position",
    "a Series, DataFrame or DataArray was stored by position, and its labels may vary in order",
    lambda dataset, layout: xr.DataArray(False),
    _labelled,
)
CORRECTIONS = (BY_POSITION,)
