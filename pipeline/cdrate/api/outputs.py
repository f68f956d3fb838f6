"""From a store to what people read: `open` and `report`."""

from pathlib import Path

import xarray as xr

from cdrate.api.cautions import cautions, checked, flagged
from cdrate.experiments.registry import stored_kind
from cdrate.foundation.folders import PathLike
from cdrate.rates.fit import LossArgument
from cdrate.rates.fitting import Names
from cdrate.reporting.files import write_text
from cdrate.reporting.rate_view import RateView
from cdrate.reporting.view import View
from cdrate.store.attributes import Description
from cdrate.store.location import LocalFolder, locate
from cdrate.store.reader import open_dataset


def open(store: PathLike) -> xr.Dataset:
    """Open a whole store, checking it for damage, and warn if it is partial.

    Args:
        store: A folder that `run` wrote, or an s3:// address.

    Returns:
        Its Dataset. Up to 256 MB is read at once; a larger one is read as it is used.
    """
    return checked(open_dataset(store, load=True))


def open_lazily(store: PathLike) -> xr.Dataset:
    return checked(open_dataset(store, load=False))


def view_of(
    dataset: xr.Dataset,
    of: Names = None,
    statistic: str | float | None = None,
    loss: LossArgument = None,
) -> View:
    kind = stored_kind(dataset.attrs.get("experiment"))
    dataset = flagged(dataset)
    about = Description.of(dataset.attrs)
    if not about.study:  # xarray drops the attributes that joined stores disagree on
        return RateView(dataset, kind.claim(about), of, statistic, loss)
    return kind.view(dataset, of, statistic).with_loss(loss)


def output_folder(store: PathLike) -> Path:
    """Beside a local store, under its name without .zarr; for a remote one, under results/."""
    folder = locate(store)
    stem = f"{folder.name}-output"
    if folder.name.endswith(".zarr"):
        stem = folder.name.removesuffix(".zarr")
    if not stem.strip("."):
        stem = "output"
    if not isinstance(folder, LocalFolder):
        return Path("results") / stem
    beside = folder.path.parent / stem
    return beside.relative_to(Path.cwd()) if beside.is_relative_to(Path.cwd()) else beside


def report(
    store: PathLike | xr.Dataset,
    out: PathLike | None = None,
    *,
    statistic: str | float | None = None,
    of: Names = None,
    loss: LossArgument = None,
) -> Path:
    """Write one HTML file that holds a study's verdicts, figures, tables and methods, and opens offline.

    Args:
        store: A store, or its Dataset.
        out: The file. By default report.html, in a folder named after the store.
        statistic: Over seeds, as in `fit_rate`.
        of: As in `fit_rate`.
        loss: As in `fit_rate`.

    Returns:
        The report's path.
    """
    from cdrate.reporting.page import render

    dataset = store if isinstance(store, xr.Dataset) else open_lazily(store)
    view = view_of(dataset, of, statistic, loss)
    if out is None:
        if isinstance(store, xr.Dataset):
            store = Path("results") / f"{Path(view.about.name or 'results').name}.zarr"
        out = output_folder(store) / "report.html"
    return write_text(Path(out), render(view, cautions(view.dataset)))
