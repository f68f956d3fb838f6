"""What every reader of some results is told about them."""

import xarray as xr

from cdrate.experiments.registry import kind_of
from cdrate.foundation.errors import warn
from cdrate.rates.completeness import shortfalls
from cdrate.store.migrations import migrated, withheld_text
from cdrate.store.restoring import restored


def as_read(dataset: xr.Dataset) -> xr.Dataset:
    """Return results as every reader expects them, whichever release or xarray call they come from."""
    dataset = migrated(restored(dataset))
    return kind_of(dataset).with_names(dataset)


def cautions(dataset: xr.Dataset) -> list[str]:
    texts = [*shortfalls(dataset), withheld_text(dataset), *kind_of(dataset).cautions(dataset)]
    return [text for text in texts if text]


def checked(data: xr.Dataset) -> xr.Dataset:
    """Return the results as readers expect them, after a warning for each caution."""
    dataset = as_read(data)
    for text in cautions(dataset):
        warn(text)
    return dataset
