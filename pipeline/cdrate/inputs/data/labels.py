"""A table's column of settings: numbers where it holds nothing else, and otherwise labels as written."""

import contextlib
import re
from fractions import Fraction
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Array, Floats
from cdrate.inputs.data.cells import NUMBER, clean

NO_VALUE = "None"  # the label of an option that a run does not have
SPACED_NUMBER = re.compile(r"\d{1,3}( \d{3})+([.,]\d+)?")
THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
FRACTION = re.compile(r"-?\d+/[1-9]\d*")
LOSES_A_ZERO = re.compile(r"0\d+|[1-9]\d*\.\d*[1-9]0+")  # as a number
ROUNDING = 1e-12
# Single precision and six printed digits differ by more, which counts only on a coarse grid.
COARSE_ROUNDING = 2e-6
MOST_COARSE_VALUES = 100


def as_text(cell: Any) -> str:
    """Return a cell with single, plain spaces, and none between the thousands of a number."""
    if pd.isna(cell):
        return ""
    is_whole = isinstance(cell, float) and cell.is_integer()
    text = " ".join(normalize("NFC", str(int(cell) if is_whole else cell)).split())
    return text.replace(" ", "") if SPACED_NUMBER.fullmatch(text) else text


def as_number(text: str) -> float | None:
    """Return the number that a label stands for, if any. Long whole numbers stay exact."""
    text = clean(text)
    if FRACTION.fullmatch(text):
        return float(Fraction(text))
    text = text.replace(",", "" if THOUSANDS.fullmatch(text) else ".")
    if not (NUMBER.fullmatch(text) or text.lstrip("+-") in ("inf", "infinity")):
        return None
    with contextlib.suppress(ValueError):
        return int(text)
    return float(text)


def as_setting(column: pd.Series, has_decimal_commas: bool) -> Array:
    if column.dtype.kind in "biuf" and not column.hasnans:
        return _as_one_size(column.to_numpy())
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    texts = [as_text(cell) for cell in distinct]
    numbers = [as_number(text) for text in texts]
    if None in numbers or _are_labels(texts, str(column.name), has_decimal_commas):
        # An export guards from spreadsheets a label that looks like a number.
        labels = [re.sub(r"^'(?!.*'$)", "", text) or NO_VALUE for text in texts]
        return np.array(labels, dtype=object)[codes]
    return _as_one_size(pd.Series(numbers).to_numpy())[codes]


def _are_labels(texts: list[str], name: str, has_decimal_commas: bool) -> bool:
    """Whether some would not be written so as numbers, such as 64,64, or 1.10 beside 1.9."""
    has_thousands = any(THOUSANDS.fullmatch(text) and ",0" in text for text in texts)
    has_lists = any("," in text for text in texts) and not (has_decimal_commas or has_thousands)
    if has_lists or any(text.startswith("'") for text in texts):
        return True
    decimals = {len(text.partition(".")[2]) for text in texts}
    is_padded = len(decimals) == 1 and decimals != {0}
    return "version" in name.lower() or (not is_padded and any(map(LOSES_A_ZERO.fullmatch, texts)))


def _as_one_size(values: Array) -> Array:
    """Give values that differ only by rounding the shortest form among them."""
    if values.dtype.kind != "f":
        return values
    distinct, codes = np.unique(values, return_inverse=True)
    sizes: Floats = distinct.astype(str).astype(float) if values.dtype.itemsize < 8 else distinct
    gaps = np.diff(sizes)
    is_coarse = len(sizes) <= MOST_COARSE_VALUES and gaps.max(initial=0) > 1e-3 * abs(sizes).min()
    is_apart = ~(gaps < (COARSE_ROUNDING if is_coarse else ROUNDING) * np.abs(sizes[1:]))
    if not is_apart.all():
        alike = pd.Series(sizes).groupby(np.r_[0, is_apart.cumsum()])
        sizes = alike.transform(lambda each: min(each, key=lambda size: len(str(size)))).to_numpy()
    is_whole = (np.abs(sizes) < 2**53).all() and (sizes % 1 == 0).all()
    return (sizes.astype(np.int64) if is_whole else sizes)[codes]
