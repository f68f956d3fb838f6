"""A machine out of a store, or out of the file that `Machine.save` wrote."""

import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from cdrate.boltzmann.trained import FILE_FORMAT, Machine
from cdrate.foundation.errors import InputError, describe, warn
from cdrate.inputs.settings import show
from cdrate.store.attributes import Description
from cdrate.store.format import ALIASES
from cdrate.store.layout import DIVERGED
from cdrate.store.migrations import migrated
from cdrate.store.restoring import restored


def saved_machine(path: Path) -> Machine:
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        if arrays["cdrate_machine"] > FILE_FORMAT:
            raise InputError(f"{path} was saved by a newer cdrate; upgrade cdrate")
        depth = sum(name.startswith("weights_") for name in arrays)
        weights = [arrays[f"weights_{at}"] for at in range(depth)]
        biases = [arrays[f"biases_{at}"] for at in range(depth + 1)]
        epochs = int(arrays["epochs"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror or error})") from None
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is damaged, or was not written by Machine.save ({describe(error)}); "
            "for other weights, use Machine.from_weights"
        ) from None
    return replace(Machine.from_weights(weights, biases), epochs=epochs)


def stored_machine(dataset: xr.Dataset, labels: Mapping[str, Any]) -> Machine:
    """The machine of the one cell that the labels name."""
    if "parameters" not in dataset:
        raise InputError("there are no trained weights here; name the store of a training study")
    dataset = migrated(restored(dataset))
    dimension_of = {alias: name for name, alias in ALIASES.items()}
    cell = {dimension_of.get(name, name): label for name, label in labels.items()}
    if len(cell) < len(labels):
        raise InputError("algorithm is another name for method; give one of them")
    one_epoch_selected = "epoch" in dataset.coords and dataset["epoch"].ndim == 0
    wanted_epoch = cell.pop("epoch", dataset["epoch"].item() if one_epoch_selected else None)
    for name, label in cell.items():
        if name not in dataset.indexes or np.ndim(label) or label not in dataset.indexes[name]:
            raise InputError(f"the store has no {name} = {show(label)}")
    chosen = dataset.sel(cell)
    unnamed = [str(name) for name, size in chosen["epochs_done"].sizes.items() if size > 1]
    if unnamed:
        raise InputError(f"name the cell's {' and '.join(unnamed)}")
    if chosen["epochs_done"].isnull().all():
        raise InputError(
            "this cell is masked out of the Dataset, or its values are withheld; open the store"
        )
    epochs = int(chosen["epochs_done"].item())
    if not epochs:
        raise InputError("this cell has not been trained yet; run the study")
    if wanted_epoch not in (None, epochs):
        raise InputError(
            f"a store keeps the weights of the last epoch only, here {epochs:,}; leave out epoch"
        )
    if "status" in chosen and chosen["status"].item() == DIVERGED:
        warn(f"this run had diverged by epoch {epochs:,}, so its weights are of little use")
    about = Description.of(dataset.attrs)
    sizes = (about.fixed["data"]["width"], *about.fixed["model"]["hidden"])
    return Machine(sizes, chosen["parameters"].values.ravel().copy(), epochs)
