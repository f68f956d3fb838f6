"""Arrays from .mat, .npz, .npy, IDX, .amat and CSV files, and their binarisation."""

import io
import math
from pathlib import Path

import numpy as np

from cdrate.arrays import Array, Rng
from cdrate.datasets.observations import read_observations, unzipped
from cdrate.errors import InputError, describe
from cdrate.fields import suggestion

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
BINARISATIONS = ("sample", "threshold")


def read_arrays(path: Path) -> dict[str, Array]:
    """By name. A format that holds a single array gives it the name ""."""
    try:
        content = path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path} ({describe(error)}); paths start at the study file") from None
    name = path.name.lower().removesuffix(".gz")
    try:
        content = unzipped(content)
        if name.endswith(".mat"):
            from scipy.io import loadmat

            return {key: array for key, array in loadmat(io.BytesIO(content)).items() if not key.startswith("__")}
        if name.endswith(".npz"):
            return dict(np.load(io.BytesIO(content), allow_pickle=False))
        if content.startswith(b"\x93NUMPY"):
            return {"": np.load(io.BytesIO(content), allow_pickle=False)}
        if content[:2] == b"\0\0" and content[2] in IDX_TYPES:
            shape = np.frombuffer(content, ">u4", content[3], offset=4).tolist()
            return {"": np.frombuffer(content, IDX_TYPES[content[2]], offset=4 + 4 * content[3]).reshape(shape)}
        if name.endswith(".amat"):
            return {"": np.loadtxt(io.StringIO(content.decode("utf-8-sig"), newline=None), dtype=np.float32, ndmin=2)}
    except NotImplementedError:
        raise InputError(f"{path} is a MATLAB 7.3 file; save it with -v7, or as .npz") from None
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(f"{path} is damaged, or not in the format of its name ({describe(error)})") from None
    table = read_observations(path)
    table.refuse(~np.isfinite(table.values), "is not a number")
    return {"": table.values}


def pick(arrays: dict[str, Array], names: tuple[str, ...] | None, path: Path) -> Array:
    """The named arrays, one row a datum, stacked."""
    if names is None:
        if len(arrays) != 1:
            raise InputError(f"{path} holds several arrays; name the ones to use, from {', '.join(arrays)}")
        names = tuple(arrays)
    parts = []
    for name in names:
        if name not in arrays:
            fix = "remove this key, as the file holds one array" if "" in arrays else suggestion(name, arrays)
            raise InputError(f"{path} holds no array {name!r}; {fix}")
        array = arrays[name].toarray() if hasattr(arrays[name], "toarray") else arrays[name]  # type: ignore[attr-defined]
        if array.ndim < 2 or array.size == 0 or array.dtype.kind not in "biuf":
            raise InputError(f"{path}: {name or 'the array'} is not a table of numbers; give one row for each datum")
        parts.append(array.reshape(len(array), -1))
    if len({part.shape[1] for part in parts}) > 1:
        raise InputError(f"{path}: the arrays differ in width; name arrays of the same kind")
    return np.concatenate(parts)


def binarise(values: Array, rule: str, rng: Rng, grey: bool) -> Array:
    """Binary data pass unchanged. Values in [0, 1], or with `grey` in 0..255, are chances of a 1."""
    if values.min() == -1 and np.isin(values, (-1, 1)).all():
        return (values > 0).astype(np.uint8)
    top = 255 if grey else 1
    for row, column in np.argwhere(~((values >= 0) & (values <= top)))[:1]:
        raise InputError(
            f"row {row + 1}, column {column + 1} holds {values[row, column]}; "
            "use bits, values from 0 to 1, or grey levels from 0 to 255"
        )
    if grey:
        _refuse_labels(values)
    if rule == "threshold":
        return (values > top / 2).astype(np.uint8)
    blocks = (values[at : at + 4096] for at in range(0, len(values), 4096))
    return np.concatenate([rng.random(block.shape) * top < block for block in blocks]).astype(np.uint8)


def _refuse_labels(images: Array) -> None:
    """Square images often come with their class at one end, which would pass for a faint pixel."""
    width = images.shape[1]
    if width > 16 and math.isqrt(width - 1) ** 2 == width - 1:
        for column in (0, width - 1):
            if 0 < images[:, column].max() <= 127:
                raise InputError(f"column {column + 1} looks like class labels beside square images; remove it")
