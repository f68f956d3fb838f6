"""What a data file holds: arrays (.mat, .npz, .npy, IDX, .amat, .mtx), a graph,
a sheet (text, .xlsx) or a frame (.parquet, .dta).
"""

import codecs
import gzip
import io
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.folders import as_input
from cdrate.inputs.data.graph_files import read_graph
from cdrate.inputs.data.sheets import IS_TYPED, text_cells
from cdrate.inputs.settings import show
from cdrate.inputs.settings.values import suggestion
from cdrate.inputs.text import decode

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
GZIP = b"\x1f\x8b"
ZIP = b"PK\x03\x04"
OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"


class Contents(NamedTuple):
    source: str
    parts: dict[str, Any]  # by name; a format that holds a single array or table names it ""

    @property
    def is_table(self) -> bool:
        return any(isinstance(part, pd.DataFrame) for part in self.parts.values())

    def one(self, name: str | None) -> tuple[str, Any, list[str]]:
        """A part, by default a workbook's first: how messages name it, it, and what is left out."""
        if name is None and len(self.parts) != 1 and not self.is_table:
            listed = ", ".join(self.parts)
            problem = f"give one of its arrays as `sheet`: {listed}" if listed else "it is empty"
            raise InputError(f"{self.source}: {problem}")
        name = name or next(iter(self.parts))
        if name not in self.parts:
            fix = "it has only one table" if "" in self.parts else suggestion(name, self.parts)
            raise InputError(f"{self.source}: it has no sheet {show(name)}; {fix}")
        others = [f"sheet {show(other)}" for other in self.parts if other != name]
        place = f", sheet {show(name)} of {len(self.parts)}" if others else ""
        return self.source + place, self.parts[name], others


def load(path: str | os.PathLike[str]) -> Contents:
    source = os.fspath(path)
    try:
        content = as_input(Path(path).expanduser()).read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"{source}: cannot read it ({describe(error)})") from None
    if content.startswith(OLD_WORKBOOK):
        raise InputError(f"{source}: this is an old or locked workbook; save it as .xlsx or CSV")
    try:
        content = gzip.decompress(content) if content.startswith(GZIP) else content
        return Contents(source, _parse(source.lower().removesuffix(".gz"), content))
    except NotImplementedError:
        raise InputError(f"{source} is a MATLAB 7.3 file; save it with -v7, or as .npz") from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(
            f"{source} is damaged, or not in the format of its name ({describe(error)})"
        ) from None


def _parse(name: str, content: bytes) -> dict[str, Any]:
    file = io.BytesIO(content)
    if name.endswith(".mat") or content.startswith((b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT")):
        from scipy.io import loadmat

        return {key: array for key, array in loadmat(file).items() if not key.startswith("__")}
    if name.endswith((".parquet", ".dta")):
        frame = pd.read_stata(file) if name.endswith(".dta") else pd.read_parquet(file)
        frame.attrs[IS_TYPED] = True
        return {"": frame}
    if name.endswith(".npz"):
        return dict(np.load(file, allow_pickle=False))
    if content.startswith(b"\x93NUMPY"):
        return {"": np.load(file, allow_pickle=False)}
    if content[:2] == b"\0\0" and content[2] in IDX_TYPES:
        shape = np.frombuffer(content, ">u4", content[3], offset=4).tolist()
        entries = np.frombuffer(content, IDX_TYPES[content[2]], offset=4 + 4 * content[3])
        return {"": entries.reshape(shape)}
    if name.endswith(".amat"):
        return {"": np.loadtxt(io.StringIO(decode(content)), dtype=np.float32, ndmin=2)}
    if content[:20].lstrip(codecs.BOM_UTF8).lower().startswith(b"%%matrixmarket"):
        from scipy.io import mmread

        return {"": mmread(io.StringIO(decode(content)), spmatrix=False)}
    if (graph := read_graph(name, content)) is not None:
        return {"": graph}
    if content.startswith(ZIP):
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about its styles
            sheets = pd.read_excel(
                file, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
            )
        return {title: sheet for title, sheet in sheets.items() if sheet.size}
    return {"": text_cells(decode(content))}
