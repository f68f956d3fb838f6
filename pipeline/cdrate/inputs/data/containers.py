"""The containers that Python users keep a table in, as a DataFrame that means the same."""

from typing import Any

import numpy as np
import pandas as pd

from cdrate.foundation.errors import InputError

CONVERSIONS = ("toarray", "to_pandas", "to_frame")  # SciPy; xarray, Arrow and Polars; a Series


def as_frame(data: Any) -> pd.DataFrame:
    """Labels, masks and sparsity survive, where np.asarray would lose them. Arrays count from 1."""
    if hasattr(type(data), "has_edge"):
        raise InputError("it holds a network, which only the family ergm can fit")
    try:
        for method in CONVERSIONS:
            if hasattr(type(data), method) and getattr(data, "ndim", 0) <= 2:
                data = getattr(data, method)()
        if isinstance(data, pd.DataFrame | dict):
            return pd.DataFrame(data)
        array = np.ma.asarray(data)
    except ValueError:
        raise InputError("the rows differ in length; give a value for every column") from None
    if array.ndim == 0:
        raise InputError(
            f"this {type(data).__name__} is no table; give a file, a frame or an array"
        )
    if array.size == 0:
        return pd.DataFrame()
    if array.dtype.names or isinstance(array.data.flat[0], dict):  # records
        return pd.DataFrame(data)
    cells = np.array(array.tolist(), object) if array.mask.any() else np.asarray(array.data)
    cells = cells.reshape(len(cells), -1)
    return pd.DataFrame(cells, range(1, len(cells) + 1), range(1, cells.shape[1] + 1))
