"""What one cell of a user's table stands for."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Array, Mask

WORDS = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}
MISSING = {"", "na", "n/a", "nan", "nat", "null", "none", "?", ".", "-", "#n/a", "<na>"}
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
WHOLE = re.compile(r"-?(0|[1-9]\d{0,999})([.,]0*)?|-?\d([.,]\d+)?e\+\d\d")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")


def clean(cell: Any) -> str:
    return re.sub("[\u2212\u2013]", "-", str(cell).strip().strip("'\"").strip().lower())


def number(cell: Any) -> float:
    text = clean(cell)
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else WORDS.get(text, math.nan)


def is_missing(cell: Any) -> bool:
    return clean(cell) in MISSING


def each(function: Callable[[Any], Any], cells: Array) -> Array:
    """The function of every cell, called once for each distinct one."""
    codes, distinct = pd.factorize(cells.astype(object).ravel(), use_na_sentinel=False)
    return pd.Series([function(cell) for cell in distinct]).to_numpy()[codes].reshape(cells.shape)


def ambiguous_numbers(cells: Array) -> Mask:
    """1,200 is 1.2 or 1200, unless another cell shows which mark is the decimal one."""
    numbers = {clean(cell) for cell in pd.unique(cells.ravel()) if NUMBER.fullmatch(clean(cell))}
    grouped = set(filter(GROUPED.fullmatch, numbers))
    commas = {text for text in numbers if "," in text}
    suspects = commas if commas <= grouped else grouped - commas
    if not suspects or numbers <= {"1,000", "-1,000"}:  # spins, with three decimals
        return np.zeros(cells.shape, dtype=bool)
    return each(lambda cell: clean(cell) in suspects, cells)


def whole_number(cell: Any) -> int | None:
    """Return the number that 2, 2.0 or 2E+00 stands for, exactly. 02, 2.5 and 2e3 are other names."""
    text = clean(cell)
    if not WHOLE.fullmatch(text):
        return None
    exact = Decimal(text.replace(",", "."))
    return int(exact) if exact == exact.to_integral_value() else None


def label_key(label: Any) -> int | str:
    """Return what is left of a label without its case, blanks and punctuation, which R rewrites in a header."""
    whole = whole_number(re.sub(r"^X(?=\d+$)", "", str(label)))
    if whole is not None or NUMBER.fullmatch(clean(label)):
        return clean(label) if whole is None else whole
    return re.sub(r"[\W_]", "", normalize("NFKC", str(label)).casefold()) or str(label)
