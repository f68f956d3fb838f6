"""From bits, chances or grey levels to bits, without mistaking a stray column for an image's scale."""

import math

import numpy as np

from cdrate.foundation.arrays import Array, Rng
from cdrate.foundation.errors import InputError

BINARISATIONS = ("sample", "threshold")
MID_GREY = 127
LEAVE_OUT = "remove the column, or list the others under `columns`"


def binarise(values: Array, rule: str, rng: Rng, brightest: float) -> Array:
    """Binary data pass unchanged. Values in [0, 1], or grey levels in 0..255, are chances of a 1.

    `brightest` is over the training and the test data, as a small set of images may be all dark.
    """
    if values.min() == -1 and np.isin(values, (-1, 1)).all():
        return (values > 0).astype(np.uint8)
    _refuse_row_numbers(values)
    top = 255 if brightest > MID_GREY and _looks_grey(values) else 1
    for row, column in np.argwhere(~((values >= 0) & (values <= top)))[:1]:
        raise InputError(
            f"row {row + 1}, column {column + 1} holds {values[row, column]:g}; use bits, values from 0 to 1, or "
            f"grey levels that span 0 to 255; if that is no pixel, {LEAVE_OUT}"
        )
    if top == 255:
        _refuse_labels(values)
    if rule == "threshold":
        return (values > top / 2).astype(np.uint8)
    blocks = (values[at : at + 4096] for at in range(0, len(values), 4096))
    return np.concatenate([rng.random(block.shape) * top < block for block in blocks]).astype(
        np.uint8
    )


def _looks_grey(values: Array) -> bool:
    """One typo among bits must not turn them all into the faintest grey. Images have few such pixels."""
    return bool(np.count_nonzero(values > 1) > np.count_nonzero(values) / 2)


def _refuse_row_numbers(values: Array) -> None:
    if len(values) > 8:
        for column in np.flatnonzero(
            (np.diff(values[:200].astype(float), axis=0) == 1).all(axis=0)
        )[:1]:
            raise InputError(f"column {column + 1} counts the rows; {LEAVE_OUT}")


def _refuse_labels(images: Array) -> None:
    """Square images often come with their class at one end, which would pass for a faint pixel."""
    width = images.shape[1]
    if width > 16 and math.isqrt(width - 1) ** 2 == width - 1:
        for column in (0, width - 1):
            if 0 < images[:, column].max() <= MID_GREY:
                raise InputError(
                    f"column {column + 1} looks like class labels beside square images; {LEAVE_OUT}"
                )
