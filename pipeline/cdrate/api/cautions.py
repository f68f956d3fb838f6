"""What every reader of some results is told about them."""

from typing import TypeVar

import xarray as xr

from cdrate.experiments.registry import kind_of
from cdrate.foundation.errors import warn
from cdrate.foundation.wording import counted
from cdrate.rates.completeness import shortfalls
from cdrate.rates.groups import as_dataset
from cdrate.store.attributes import Description
from cdrate.store.corrections import flagged_cells, with_faults
from cdrate.store.layout import FAULT
from cdrate.store.restoring import restored

AnyData = TypeVar("AnyData", xr.Dataset, xr.DataArray)


def flagged(dataset: xr.Dataset) -> xr.Dataset:
    """With the variable `fault`, if a fault that has since been corrected touched any cell."""
    dataset = restored(dataset)
    kind = kind_of(dataset)
    if dataset.attrs.get("experiment") != kind.name:
        return dataset
    dataset = with_faults(kind.with_names(dataset), kind.corrections)
    if FAULT not in dataset:
        return dataset
    layout = Description.of(dataset.attrs).layout
    spoils = {
        f"spoils_{code}": "/".join(correction.spoiled(layout))  # no name has a slash
        for code, correction in enumerate(kind.corrections, start=1)
        if correction.spoiled(layout)
    }
    return dataset.assign({FAULT: dataset[FAULT].assign_attrs(spoils)})


def cautions(dataset: xr.Dataset) -> list[str]:
    kind = kind_of(dataset)
    faults = flagged_cells(dataset[FAULT].values, kind.corrections) if FAULT in dataset else {}
    touched = [fault_text(description, count) for description, count in faults.items()]
    return shortfalls(dataset) + touched + kind.cautions(dataset)


def fault_text(description: str, cells: int) -> str:
    return (
        f"a fault that is now corrected touched {counted(cells, 'cell')} ({description}): fits leave out "
        "what it spoiled, and a run with --recompute-flagged computes them again"
    )


def checked(data: AnyData) -> AnyData:
    """The data with its faults flagged, after a warning for each caution."""
    dataset = as_dataset(data)
    if isinstance(data, xr.DataArray):
        texts = kind_of(dataset).array_cautions(data)
    else:
        data = flagged(dataset)
        texts = cautions(data)
    for text in texts:
        warn(text)
    return data
