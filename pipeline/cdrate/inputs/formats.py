"""What a data file holds: arrays (.mat, .npz, .npy, IDX, .amat), or a sheet of cells (text, .xlsx)."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import InputError, describe
from cdrate.inputs.sheets import text_cells
from cdrate.inputs.text import decode

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
GZIP = b"\x1f\x8b"
ZIP = b"PK\x03\x04"
OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"


def load(path: Path) -> dict[str, Array | pd.DataFrame]:
    """By name. A format that holds a single array or table gives it the name ""."""
    try:
        content = path.expanduser().read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read it ({describe(error)})") from None
    if content.startswith(OLD_WORKBOOK):
        raise InputError("this is an old or locked workbook; save it as .xlsx or CSV")
    try:
        content = gzip.decompress(content) if content.startswith(GZIP) else content
        return _parse(path.name.lower().removesuffix(".gz"), content)
    except NotImplementedError:
        raise InputError("this is a MATLAB 7.3 file; save it with -v7, or as .npz") from None
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(
            f"it is damaged, or not in the format of its name ({describe(error)})"
        ) from None


def _parse(name: str, content: bytes) -> dict[str, Array | pd.DataFrame]:
    file = io.BytesIO(content)
    if name.endswith(".mat") or content.startswith(b"MATLAB 5.0 MAT"):
        from scipy.io import loadmat

        return {key: array for key, array in loadmat(file).items() if not key.startswith("__")}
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
    if content.startswith(ZIP):
        sheets = pd.read_excel(
            file, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
        return {title: sheet for title, sheet in sheets.items() if sheet.size}
    return {"": text_cells(decode(content))}
