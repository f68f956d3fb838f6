"""From a store to what people read: `open` and `report`."""

import os
from pathlib import Path

import xarray as xr

from cdrate.rates.completeness import warn_if_incomplete
from cdrate.reporting.files import write_text
from cdrate.reporting.view import view_of
from cdrate.store.location import LocalFolder, locate
from cdrate.store.reader import open_cells, read_dataset

PathLike = str | os.PathLike[str]


def open(store: PathLike) -> xr.Dataset:
    """The whole store. Up to 256 MB it is read at once; a larger one is read as it is used."""
    dataset = read_dataset(open_cells(store), load=True)
    warn_if_incomplete(dataset)
    return dataset


def open_lazily(store: PathLike) -> xr.Dataset:
    dataset = read_dataset(open_cells(store), load=False)
    warn_if_incomplete(dataset)
    return dataset


def output_folder(store: PathLike) -> Path:
    """Beside a local store, under its name without .zarr; for a remote one, under results/."""
    folder = locate(store)
    stem = folder.name.removesuffix(".zarr") if folder.name.endswith(".zarr") else f"{folder.name}-output"
    if not stem.strip("."):
        stem = "output"
    if not isinstance(folder, LocalFolder):
        return Path("results") / stem
    beside = folder.path.parent / stem
    return beside.relative_to(Path.cwd()) if beside.is_relative_to(Path.cwd()) else beside


def report(store: PathLike | xr.Dataset, out: PathLike | None = None, *, statistic: str | float | None = None) -> Path:
    """Write the self-contained HTML report of a store or of its Dataset, and return its path."""
    from cdrate.reporting.page import render

    view = view_of(store if isinstance(store, xr.Dataset) else open_lazily(store), statistic=statistic)
    if out is None:
        named = Path("results") / f"{Path(view.study['name']).name}.zarr" if isinstance(store, xr.Dataset) else store
        out = output_folder(named) / "report.html"
    return write_text(Path(out), render(view))
