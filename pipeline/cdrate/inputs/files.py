"""Arrays from .mat, .npz, .npy, IDX, .amat and CSV files."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import InputError, describe
from cdrate.inputs.observations import read_observations, unzipped
from cdrate.inputs.text import decode
from cdrate.inputs.values import suggestion

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


class DataFile(NamedTuple):
    path: Path
    arrays: dict[str, Array]  # a format that holds a single array gives it the name ""
    columns: list[str] | None = None  # a table's names, if it has a header


def read_file(
    path: Path, columns: Sequence[str] | None = None, header: bool | None = None
) -> DataFile:
    if (arrays := _plain_arrays(path)) is not None:
        if columns or header:
            raise InputError(
                f"{path} is not a CSV file, so it has no named columns; remove columns and header"
            )
        return DataFile(path, arrays)
    table = read_observations(path, columns, header)
    width = len(table.columns)
    if (
        header is None
        and not table.named
        and width > 2
        and np.array_equal(table.values[0], np.arange(width))
    ):
        table = read_observations(path, header=True)  # pandas names its columns 0, 1, 2, ...
    table.refuse(~np.isfinite(table.values), "is not a number")
    return DataFile(path, {"": table.values}, table.columns if table.named else None)


def _plain_arrays(path: Path) -> dict[str, Array] | None:
    """None for a table of text."""
    try:
        content = path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read {path} ({describe(error)}); paths start at the study file"
        ) from None
    name = path.name.lower().removesuffix(".gz")
    try:
        content = unzipped(content)
        if name.endswith(".mat"):
            from scipy.io import loadmat

            return {
                key: array
                for key, array in loadmat(io.BytesIO(content)).items()
                if not key.startswith("__")
            }
        if name.endswith(".npz"):
            return dict(np.load(io.BytesIO(content), allow_pickle=False))
        if content.startswith(b"\x93NUMPY"):
            return {"": np.load(io.BytesIO(content), allow_pickle=False)}
        if content[:2] == b"\0\0" and content[2] in IDX_TYPES:
            shape = np.frombuffer(content, ">u4", content[3], offset=4).tolist()
            return {
                "": np.frombuffer(
                    content, IDX_TYPES[content[2]], offset=4 + 4 * content[3]
                ).reshape(shape)
            }
        if name.endswith(".amat"):
            return {"": np.loadtxt(io.StringIO(decode(content)), dtype=np.float32, ndmin=2)}
    except NotImplementedError:
        raise InputError(f"{path} is a MATLAB 7.3 file; save it with -v7, or as .npz") from None
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(
            f"{path} is damaged, or not in the format of its name ({describe(error)})"
        ) from None
    return None


def pick(file: DataFile, names: tuple[str, ...] | None) -> Array:
    """The named arrays, one row a datum, stacked."""
    path, arrays, _ = file
    if names is None:
        if len(arrays) != 1:
            raise InputError(
                f"{path} holds several arrays; name the ones to use, from {', '.join(arrays)}"
            )
        names = tuple(arrays)
    parts = []
    for name in names:
        if name not in arrays:
            fix = (
                "remove this key, as the file holds one array"
                if "" in arrays
                else suggestion(name, arrays)
            )
            raise InputError(f"{path} holds no array {name!r}; {fix}")
        array = arrays[name].toarray() if hasattr(arrays[name], "toarray") else arrays[name]  # type: ignore[attr-defined]
        if array.ndim < 2 or array.size == 0 or array.dtype.kind not in "biuf":
            raise InputError(
                f"{path}: {name or 'the array'} is not a table of numbers; give one row for each datum"
            )
        if array.ndim == 3 and 1 < array.shape[0] == array.shape[1] < array.shape[2]:
            raise InputError(
                f"{path}: shape {array.shape} looks like images along the last axis; move that axis first"
            )
        parts.append(array.reshape(len(array), -1))
    if len({part.shape[1] for part in parts}) > 1:
        raise InputError(f"{path}: the arrays differ in width; name arrays of the same kind")
    return np.concatenate(parts)
