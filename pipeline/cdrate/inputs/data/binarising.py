"""From bits, chances or grey levels to bits, without mistaking a stray column for an image's scale."""

import math

import numpy as np

from cdrate.foundation.arrays import Array, Rng
from cdrate.foundation.errors import InputError

BINARISATIONS = ("sample", "threshold")
WHITE = 255
MID_GREY = 127
SMALLEST_IMAGE = 16  # pixels
FEWEST_COUNTED_ROWS = 9  # a shorter run of rising numbers may be chance
MOST_COUNTED_ROWS = 200
DRAWN_ROWS = 4096  # at once
LEAVE_OUT = "name it under `exclude`, or list the others under `columns`"


def binarise(
    values: Array, rule: str, rng: Rng, brightest: float, columns: list[str] | None = None
) -> Array:
    """Binary data pass unchanged. Values in [0, 1], or grey levels in 0..255, are chances of a 1.

    `brightest` is over all the splits, as a small set of images may be all dark. Messages name the
    columns by `columns`, or else by position.
    """
    if values.min() == -1 and np.isin(values, (-1, 1)).all():
        return (values > 0).astype(np.uint8)
    columns = columns or [str(at + 1) for at in range(values.shape[1])]
    _refuse_row_numbers(values, columns)
    top = WHITE if brightest > MID_GREY and _looks_grey(values) else 1
    outside = np.argwhere(~((values >= 0) & (values <= top)))
    if len(outside):
        row, at = outside[0]
        raise InputError(
            f"row {row + 1}, column {columns[at]} holds {values[row, at]:g}; use bits, values from "
            f"0 to 1, or grey levels that span 0 to {WHITE}; if that is no pixel, {LEAVE_OUT}"
        )
    if top == WHITE:
        _refuse_labels(values, columns)
    if rule == "threshold":
        return (values > top / 2).astype(np.uint8)
    blocks = (values[at : at + DRAWN_ROWS] for at in range(0, len(values), DRAWN_ROWS))
    drawn = [rng.random(block.shape) * top < block for block in blocks]
    return np.concatenate(drawn).astype(np.uint8)


def one_past_a_square(width: int) -> bool:
    """Square images often come with their class at one end."""
    pixels = width - 1
    return pixels >= SMALLEST_IMAGE and math.isqrt(pixels) ** 2 == pixels


def _looks_grey(values: Array) -> bool:
    """One typo among bits must not turn them all into the faintest grey. Images have few such pixels."""
    return bool(np.count_nonzero(values > 1) > np.count_nonzero(values) / 2)


def _refuse_row_numbers(values: Array, columns: list[str]) -> None:
    rising = (np.diff(values[:MOST_COUNTED_ROWS].astype(float), axis=0) == 1).all(axis=0)
    if len(values) >= FEWEST_COUNTED_ROWS and rising.any():
        raise InputError(f"column {columns[rising.argmax()]} counts the rows; {LEAVE_OUT}")


def _refuse_labels(images: Array, columns: list[str]) -> None:
    """Among grey levels, a class would pass for a faint pixel."""
    if one_past_a_square(images.shape[1]):
        for at in (0, -1):
            if 0 < images[:, at].max() <= MID_GREY:
                raise InputError(
                    f"column {columns[at]} looks like class labels beside square images; {LEAVE_OUT}"
                )
