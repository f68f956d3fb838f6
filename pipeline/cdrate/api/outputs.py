"""From a store, or a table of results, to what people read."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from cdrate.api.cautions import as_read, cautions, checked
from cdrate.experiments.registry import TABLES, kind_of, stored_kind
from cdrate.experiments.study_text import own_code_text, study_behind, study_text
from cdrate.experiments.tables.arranging import as_results
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.folders import PathLike
from cdrate.inputs.data.columns import as_names
from cdrate.inputs.data.tidy import read_tidy
from cdrate.inputs.settings import under, word
from cdrate.inputs.settings.section import from_source
from cdrate.rates.completeness import has_bookkeeping
from cdrate.rates.fitting import Data, in_their_case
from cdrate.rates.frames import reference_of
from cdrate.rates.groups import as_dataset
from cdrate.rates.options import FitOptions, LossArgument, Names
from cdrate.rates.performance import PERFORMANCE
from cdrate.rates.statistics import StatisticArgument
from cdrate.reporting.figure_options import FigureOptions
from cdrate.reporting.files import write_text
from cdrate.reporting.look import Look
from cdrate.reporting.rate_view import RateView
from cdrate.reporting.tables import Table
from cdrate.reporting.terminal import Findings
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


def view_of(dataset: xr.Dataset, of: Names = None, **options: Any) -> View:
    if performance := options.pop("performance", None):
        dataset = dataset.assign_attrs({PERFORMANCE: performance})
    given = in_their_case(FitOptions.of_arguments(of=of, **options), dataset)
    about = Description.of(dataset.attrs)
    kind = stored_kind(about.experiment) if about.format and about.experiment else kind_of(dataset)
    dataset = as_read(dataset)
    # xarray drops the attributes that joined stores disagree on.
    is_whole = has_bookkeeping(dataset) and (about.study or kind is TABLES)
    view = (
        kind.view(dataset, given)
        if is_whole
        else RateView(dataset, kind.claim_about(dataset), given)
    )
    if given.reference is not None:
        _check_reference(given.reference, dataset)
    return view


def _check_reference(reference: object, dataset: xr.Dataset) -> None:
    for dim in reference if isinstance(reference, Mapping) else ():
        with under("reference"):
            word(dim, map(str, dataset.indexes))
        reference_of(reference, dim, dataset[dim].values.tolist())
    settings = [index for dim, index in dataset.indexes.items() if dim != "seed"]
    if not isinstance(reference, Mapping):
        reference_of(reference, "any setting", [label for each in settings for label in each])


def results_in(results: PathLike | Data) -> xr.Dataset:
    return open_lazily(results) if isinstance(results, str | os.PathLike) else as_dataset(results)


def table(data: PathLike | Data, name: str | None = None, **options: Any) -> pd.DataFrame:
    """Compute any table that `cdrate fit --table` prints.

    Args:
        data: A store, its Dataset, or one from `from_table`.
        name: Such as "curve", "summary" or "compare-m". By default the main table. A name that these
            results lack raises an error that lists theirs.
        **options: Any option of `fit_rate`; `target`, as in `sample_size`; and `reference`, the label that
            paired comparisons are made with.

    Returns:
        The table, with every column.
    """
    return view_of(results_in(data), **options).table(name).frame


def findings(data: PathLike | Data, of: Names = None, **options: Any) -> Findings:
    """State what `cdrate fit` prints: a sentence for each finding, and a short table.

    Args:
        data: A store, its Dataset, or anything that `fit_rate` takes.
        of: As in `fit_rate`.
        **options: As in `table`.

    Returns:
        An object that shows as text in a terminal and as HTML in a notebook. It has `sentences` and `table`.
    """
    return Findings(view_of(results_in(data), of, **options))


def booktabs(
    table: pd.DataFrame, caption: str = "", *, labels: Mapping[Any, str] | None = None
) -> str:
    """Set any table in LaTeX for a paper, as `cdrate fit --format booktabs` does.

    Args:
        table: The columns to show, such as some of those of `fit_rate` or `performance`. An index that has
            names or labels gives the first columns, and a header may have two levels.
        caption: Plain text. Columns that are the same in every row are added to it.
        labels: The text to show for a column or a value, as in `figure`.

    Returns:
        A `table` environment, which needs the package booktabs.
    """
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise InputError("table: pass a DataFrame that has rows, such as `fit_rate` returns")
    look = Look(xr.Dataset(), {}, FigureOptions.of_arguments(labels=labels))
    if any(table.index.names) or table.index.dtype.kind not in "iu":
        names = [name or " " * (at + 1) for at, name in enumerate(table.index.names)]
        table = table.reset_index(names=names, allow_duplicates=True, col_level=-1)
    return Table("", "", caption, table).written("booktabs", look)


def from_table(
    table: Any,
    *,
    seed: str | None = None,
    values: str | Sequence[str],
    exclude: Names = None,
    sheet: str | None = None,
) -> xr.Dataset:
    """Turn results that were made elsewhere into a Dataset that can be fitted, plotted and reported.

    Args:
        table: A DataFrame, or a text, .xlsx, .parquet or Stata file, with a row for each run.
        seed: The column of replicates. By default one named seed; without one, rows are numbered in each setting.
        values: The columns that hold results. Every other column is a setting, but for a `status`.
        exclude: Columns to leave out.
        sheet: The sheet of a workbook. By default its first.

    Returns:
        A Dataset with a dimension for each crossed setting and for `seed`. Other settings are coordinates.

    Raises:
        InputError: Naming a replicate that stands twice, or a column that splits the runs apart.
    """
    names = as_names(values)
    if not names:
        raise InputError("values: name the columns that hold results")
    tidy = read_tidy(table, None if seed is None else str(seed), names, as_names(exclude), sheet)
    source = tidy.source
    if tidy.left_out:
        warn(f"{source}: left out {' and '.join(tidy.left_out)}")
    with from_source(source), under(""):
        dataset = as_results(tidy)
    return dataset.assign_attrs({} if source == "table" else {"name": Path(os.fspath(table)).stem})


def output_folder(store: PathLike) -> Path:
    """Beside a local store, or a table, under its name without the ending; for a remote one, under results/."""
    folder = locate(store)
    stem = f"{folder.name}-output"
    if folder.name.endswith(".zarr") or (os.path.isfile(store) and Path(store).suffix):
        stem = folder.name.rpartition(".")[0]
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
    statistic: StatisticArgument = None,
    of: Names = None,
    loss: LossArgument = None,
    **options: Any,
) -> Path:
    """Write one HTML file that holds a study's verdicts, figures, tables and methods, and opens offline.

    Args:
        store: A store, its Dataset, or one from `from_table`.
        out: The file. By default report.html, in a folder named after the store.
        statistic: As in `fit_rate`.
        of: As in `fit_rate`.
        loss: As in `fit_rate`.
        **options: As in `table`.

    Returns:
        The report's path.
    """
    view = view_of(results_in(store), of, statistic=statistic, loss=loss, **options)
    if out is None:
        if not isinstance(store, str | os.PathLike):
            store = Path("results") / f"{Path(view.about.name or 'results').name}.zarr"
        out = output_folder(store) / "report.html"
    return write_report(view, Path(out))


def write_report(view: View, path: Path) -> Path:
    from cdrate.reporting.page import render

    view.about = about = study_behind(view.dataset)
    methods = view.methods() + own_code_text(about)
    return write_text(path, render(view, cautions(view.dataset), methods, study_text(about)))
