"""What every reader of some results is told about them."""

from typing import TypeVar

import xarray as xr

from cdrate.experiments.registry import kind_of
from cdrate.foundation.errors import warn
from cdrate.rates.completeness import shortfalls
from cdrate.rates.groups import as_dataset
from cdrate.store.migrations import migrated, withheld_text
from cdrate.store.restoring import restored

AnyData = TypeVar("AnyData", xr.Dataset, xr.DataArray)


def as_read(dataset: xr.Dataset) -> xr.Dataset:
    """Return results as every reader expects them, whichever release or xarray call they come from."""
    dataset = migrated(restored(dataset))
    return kind_of(dataset).with_names(dataset)


def cautions(dataset: xr.Dataset) -> list[str]:
    texts = [*shortfalls(dataset), withheld_text(dataset), *kind_of(dataset).cautions(dataset)]
    return [text for text in texts if text]


def checked(data: AnyData) -> AnyData:
    """Return the data as readers expect them, after a warning for each caution."""
    dataset = as_dataset(data)
    if isinstance(data, xr.DataArray):
        texts = kind_of(dataset).array_cautions(data)
    else:
        data = as_read(dataset)
        texts = cautions(data)
    for text in texts:
        warn(text)
    return data
