"""What a training study leaves: its machines and its tables."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from cdrate.api.cautions import as_read
from cdrate.api.outputs import open_lazily
from cdrate.boltzmann.trained import Machine
from cdrate.experiments.machines.kinds import TrainingKind
from cdrate.experiments.machines.loading import saved_machine, stored_machine
from cdrate.experiments.machines.training.view import TrainingView
from cdrate.foundation.errors import InputError
from cdrate.foundation.folders import PathLike
from cdrate.inputs.settings import show


def load_machine(
    store: PathLike | xr.Dataset, cell: Mapping[str, Any] | None = None, **labels: Any
) -> Machine:
    """Load one cell's machine, as in `load_machine(ds, method="sgd", seed=0)`, or a saved one.

    Args:
        store: A training study's store or its Dataset, or a file that `Machine.save` wrote.
        cell: The cell's labels, as a dictionary.
        **labels: The same, as keywords. A dimension with one value needs none.

    Returns:
        The machine at the last epoch trained.
    """
    if not isinstance(cell, Mapping | None):
        raise InputError(
            f'{show(cell)} does not name a cell; write labels as in method="sgd", seed=0'
        )
    labels = {**(cell or {}), **labels}
    if isinstance(store, xr.Dataset):
        return stored_machine(store, labels)
    if isinstance(store, str | os.PathLike):
        path = Path(store).expanduser()
        if os.path.isfile(path) or (path.suffix == ".npz" and not os.path.isdir(path)):
            if labels:
                raise InputError(f"{path} holds one machine; leave out the labels")
            return saved_machine(path)
    return stored_machine(open_lazily(store), labels)


def training_tables(store: PathLike | xr.Dataset) -> dict[str, pd.DataFrame]:
    """Compute the tables that `cdrate fit` prints for a training study.

    Args:
        store: A training study's store, or its Dataset.

    Returns:
        "summary" (each setting's last epoch), "best" (each optimiser's best setting), "curves"
        (every epoch evaluated) and "layers" (how much each hidden layer is used).
    """
    dataset = store if isinstance(store, xr.Dataset) else open_lazily(store)
    if dataset.attrs.get("experiment") != TrainingKind.name:
        raise InputError(
            "these are not a training study's results, or have lost their attributes; "
            "for a rate, use fit_rate"
        )
    return {
        name: make().frame for name, make in TrainingView(as_read(dataset)).table_makers().items()
    }
