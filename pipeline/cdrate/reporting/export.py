"""A store as tidy CSV or Parquet, or as NetCDF."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.folders import replacing
from cdrate.rates.groups import check_variable
from cdrate.reporting.tables import spreadsheet_safe
from cdrate.store.format import ALIASES
from cdrate.store.layout import DONE, NOT_REQUESTED, STATUS

ENDINGS = {"csv": ".csv", "parquet": ".parquet", "netcdf": ".nc"}
PIECE_ROWS = 2**18


def export(
    dataset: xr.Dataset, path: Path, kind: str, variables: list[str], series: str | None
) -> None:
    """`series` is a dimension within a cell that gets a row for each of its values, even unasked."""
    for name in variables:
        check_variable(name, dataset)
    with replacing(path) as scratch:
        if kind == "netcdf":
            chosen = dataset[_with_flags(variables)] if variables else dataset
            chosen.to_netcdf(scratch, engine="h5netcdf")
        elif kind == "csv":
            _write_csv(tidy_pieces(dataset, variables, series), scratch, dataset)
        else:
            _write_parquet(tidy_pieces(dataset, variables, series), scratch)


def _with_flags(names: list[str]) -> list[str]:
    return list(dict.fromkeys([*names, STATUS.name, DONE.name]))


def _write_csv(pieces: Iterator[pd.DataFrame], path: Path, dataset: xr.Dataset) -> None:
    texts = (labels for labels in dataset.coords.values() if labels.dtype.kind not in "iuf")
    is_ascii = all(str(label).isascii() for labels in texts for label in labels.values.flat)
    # With a BOM, spreadsheets read labels as UTF-8; pandas and R drop it.
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    with path.open("w", encoding=encoding, newline="") as file:
        for at, piece in enumerate(pieces):
            spreadsheet_safe(piece).to_csv(file, index=False, header=at == 0, lineterminator="\n")


def _write_parquet(pieces: Iterator[pd.DataFrame], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    first = pa.Table.from_pandas(next(pieces), preserve_index=False)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for piece in pieces:
            writer.write_table(pa.Table.from_pandas(piece, first.schema, preserve_index=False))


def tidy_pieces(
    dataset: xr.Dataset, variables: list[str], series: str | None
) -> Iterator[pd.DataFrame]:
    """One row for each requested cell, and for each step or parameter that the chosen variables have.

    By default: every variable with one value a cell, or a cell and a value of the series.
    """
    cell = [str(dim) for dim in dataset[STATUS.name].dims]
    names = variables or [
        str(name)
        for name, each in dataset.items()
        if set(cell) <= set(each.dims) <= {*cell, series}
    ]
    others = [str(name) for name in dataset if name not in names]
    if others and not variables:
        warn(
            f"left out {', '.join(others)}, as a row has room for one value of each; "
            "export one with --variable NAME, or all with --format netcdf"
        )
    all_dims = dict.fromkeys(str(dim) for name in names for dim in dataset[name].dims)
    inner = [dim for dim in all_dims if dim not in cell]
    if not any(set(inner) <= set(dataset[name].dims) for name in names):
        raise InputError(
            f"these variables run over {' and '.join(inner)}; export them to separate files"
        )
    repeats = [alias for name, alias in ALIASES.items() if name in dataset.coords]
    chosen = dataset[_with_flags(names)]
    chosen = chosen.drop_vars(repeats, errors="ignore")
    dims = [*cell, *inner]
    sizes = [chosen.sizes[dim] for dim in dims]
    outer = 0  # the dimensions that are taken a label at a time
    while outer < len(cell) - 1 and math.prod(sizes[outer:]) > PIECE_ROWS:
        outer += 1
    for position in np.ndindex(*sizes[:outer]):
        piece = chosen.isel({dim: [at] for dim, at in zip(dims, position, strict=False)})
        yield _tidy(piece, dims)


def _tidy(piece: xr.Dataset, dims: list[str]) -> pd.DataFrame:
    frame = piece.to_dataframe(dims).reset_index()
    frame = frame[frame[STATUS.name] != NOT_REQUESTED]
    for name, variable in piece.data_vars.items():
        meanings = variable.attrs.get("flag_meanings")
        if meanings:  # a flag that a later release added is NaN for older cells
            frame[name] = frame[name].map(dict(enumerate(meanings.split()))).astype("string")
    texts = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iufb"]
    return frame.astype(dict.fromkeys(texts, "string"))
