"""A store as tidy CSV or Parquet, or as NetCDF."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from cdrate.foundation.errors import InputError
from cdrate.inputs.values import suggestion
from cdrate.reporting.files import replacing
from cdrate.reporting.tables import spreadsheet_safe
from cdrate.store.layout import NOT_REQUESTED

ENDINGS = {"csv": ".csv", "parquet": ".parquet", "netcdf": ".nc"}
PIECE_ROWS = 2**18


def export(
    dataset: xr.Dataset, path: Path, kind: str, variables: list[str], series: str | None
) -> None:
    """`series` is a dimension within a cell that gets a row for each of its values, even unasked."""
    for name in variables:
        if name not in dataset.data_vars:
            raise InputError(
                f"there is no variable {name!r}; {suggestion(name, map(str, dataset.data_vars))}"
            )
    with replacing(path) as scratch:
        if kind == "netcdf":
            chosen = (
                dataset[[*dict.fromkeys([*variables, "status", "done"])]] if variables else dataset
            )
            text = {
                name: v.astype(object)
                for name, v in chosen.variables.items()
                if v.dtype.kind in "TU"
            }
            chosen.assign(text).to_netcdf(scratch, engine="h5netcdf")
        elif kind == "csv":
            # With a BOM, spreadsheets read labels as UTF-8; pandas and R drop it.
            with scratch.open(
                "w", encoding="utf-8" if _is_ascii(dataset) else "utf-8-sig", newline=""
            ) as file:
                for at, piece in enumerate(tidy_pieces(dataset, variables, series)):
                    spreadsheet_safe(piece).to_csv(
                        file, index=False, header=at == 0, lineterminator="\n"
                    )
        else:
            _write_parquet(tidy_pieces(dataset, variables, series), scratch)


def _is_ascii(dataset: xr.Dataset) -> bool:
    return all(
        str(label).isascii()
        for c in dataset.coords.values()
        if c.dtype.kind not in "iuf"
        for label in c.values
    )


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
    cell = [str(dim) for dim in dataset["status"].dims]
    names = variables or [
        str(name) for name, v in dataset.items() if set(cell) <= set(v.dims) <= {*cell, series}
    ]
    inner = list(
        dict.fromkeys(str(dim) for name in names for dim in dataset[name].dims if dim not in cell)
    )
    if len(inner) > 1:
        raise InputError(
            f"these variables run over {' and '.join(inner)}; export them to separate files"
        )
    chosen = dataset[list(dict.fromkeys([*names, "status", "done"]))]
    dims = [*cell, *inner]
    outer = next(
        k
        for k in range(len(cell) + 1)
        if k == len(cell) - 1 or np.prod([chosen.sizes[d] for d in dims[k:]]) <= PIECE_ROWS
    )
    for position in np.ndindex(*(chosen.sizes[dim] for dim in dims[:outer])):
        piece = chosen.isel({dim: [at] for dim, at in zip(dims, position, strict=False)})
        frame = piece.to_dataframe(dims).reset_index()
        frame = frame[frame["status"] != NOT_REQUESTED]
        for name in chosen.data_vars:
            if meanings := chosen[name].attrs.get("flag_meanings"):
                frame[name] = np.array(meanings.split(), dtype=object)[frame[name]]
        yield frame.astype(
            {name: "string" for name, dtype in frame.dtypes.items() if dtype.kind not in "iufb"}
        )
