"""A trained machine out of a store."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from cdrate.api.outputs import open_lazily
from cdrate.experiments.boltzmann.trained import Machine, stored_machine
from cdrate.foundation.errors import InputError
from cdrate.foundation.folders import PathLike
from cdrate.inputs.values import show


def load_machine(
    store: PathLike | xr.Dataset, cell: Mapping[str, Any] | None = None, **labels: Any
) -> Machine:
    """Load one cell's machine, as in `load_machine(ds, method="sgd", seed=0)`.

    Args:
        store: A training study's store, or its Dataset.
        cell: The cell's labels, as a dictionary.
        **labels: The same, as keywords. A dimension with one value needs none.

    Returns:
        The machine at the last epoch trained.
    """
    dataset = store if isinstance(store, xr.Dataset) else open_lazily(store)
    if not isinstance(cell, Mapping | None):
        raise InputError(
            f'{show(cell)} does not name a cell; write labels as in method="sgd", seed=0'
        )
    return stored_machine(dataset, {**(cell or {}), **labels})
