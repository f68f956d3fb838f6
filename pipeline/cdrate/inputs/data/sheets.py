"""Finding the table in a text file or a worksheet, under its titles and its header. pandas parses."""

import contextlib
import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Array, Mask
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted
from cdrate.inputs.data.cells import NUMBER, WORDS, clean, each, is_missing, number
from cdrate.inputs.data.columns import listed

SEPARATORS = ("\t", ";", ",", "|", None)  # None is white space. A comma may be a decimal mark
SAMPLE_ROWS = 200
IS_TYPED = "is_typed"  # in the attributes of a frame that has its own header and types
CELL_COUNTS = "cell_counts"  # in those of a text file's cells: a function that counts each line's
COMMENT = re.compile(r"^[ \t]*([#%]+(?:[ \t].*)?|##.*|%%.*)$", re.MULTILINE)


class Comments(NamedTuple):
    """Those of a text file. Its cells carry them among their attributes."""

    lines: Sequence[int] = ()
    last_on_top: Sequence[str] = ()  # as cells: NumPy and others write a header so

    @classmethod
    def of(cls, sheet: pd.DataFrame) -> "Comments":
        return sheet.attrs.get("comments", cls())


def text_cells(text: str) -> pd.DataFrame:
    """Cut at the first separator that gives most rows a number, or else several cells."""
    text = re.sub(r"(?im)\A\"?sep=.\"?$|^\x1a\s*\Z", "", text)  # Excel, DOS
    lines = text.split("\n")
    comments = (
        [at for at, line in enumerate(lines) if COMMENT.match(line)] if COMMENT.search(text) else []
    )
    text = COMMENT.sub("", text)
    sample = "\n".join(text.strip().split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS])
    scores = dict.fromkeys(SEPARATORS, 0.0)
    for separator in SEPARATORS:
        with contextlib.suppress(ValueError):
            cells = _parse(sample, separator).to_numpy()
            several = (cells[:, 1:] != "").any(axis=1)
            numeric = pd.notna(each(number, cells)).any(axis=1)
            # An edge list may hold no number at all.
            scores[separator] = (several & numeric).sum() + several[-1:].sum() / SAMPLE_ROWS
    best = max(scores.values())
    good = [separator for separator in SEPARATORS if 2 * scores[separator] >= best > 0]
    separator = good[0] if good else ","
    sheet = _parse(text, separator)
    on_top = [at for at in comments if at < text[: len(text) - len(text.lstrip())].count("\n")]
    names: list[str] = []
    with contextlib.suppress(ValueError, IndexError):  # there is none, or it is no row
        row = _parse(lines[on_top[-1]].removeprefix("# "), separator).iloc[0]
        names = [name.strip() for name in row if name]
    sheet.attrs["comments"] = Comments([at + 1 for at in comments], names)
    sheet.attrs[CELL_COUNTS] = lambda: _cell_counts(text, separator)
    return sheet


def _cell_counts(text: str, separator: str | None) -> Array:
    """pandas pads a short row, so they are counted apart."""
    if separator is None:
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    rows = csv.reader(io.StringIO(text), delimiter=separator or " ", skipinitialspace=True)
    return np.array([len(row) for row in rows])


def check_row_lengths(sheet: pd.DataFrame, body: pd.DataFrame) -> None:
    """Refuse a row of a text file that lacks a cell, as nothing shows which one."""
    if CELL_COUNTS in sheet.attrs and len(body):
        counts = sheet.attrs[CELL_COUNTS]()[body.index - 1]
        if (is_short := counts < body.shape[1]).any():
            raise InputError(
                f"row {body.index[is_short][0]} has {counted(counts[is_short][0], 'cell')} for "
                f"{body.shape[1]} columns; write NA where a value is missing"
            )


def _parse(text: str, separator: str | None) -> pd.DataFrame:
    width = max(len(line.split(separator)) for line in text.split("\n"))
    return pd.read_csv(
        io.StringIO(text), sep=separator or r"\s+", names=range(width + 1), dtype=object,
        na_filter=False, skip_blank_lines=False, skipinitialspace=True,
    )  # fmt: skip


def find_table(
    sheet: pd.DataFrame, wanted: Sequence[str], header: bool | None
) -> tuple[pd.DataFrame, list[str]]:
    """The table, indexed by row number and with a RangeIndex for no header, and what is left out."""
    if IS_TYPED in sheet.attrs:
        return sheet, []
    comments = Comments.of(sheet)
    are_wanted = bool(wanted) and set(map(clean, wanted)) <= set(map(clean, comments.last_on_top))
    body, titles = _under_its_header(
        sheet, wanted, False if are_wanted and header is None else header
    )
    lines = list(comments.lines)
    names = comments.last_on_top
    can_name = len(names) == body.shape[1] and not any(
        NUMBER.fullmatch(clean(each)) for each in names
    )
    if can_name and header is not False and len(body):
        if header and not titles:  # the comment is the header that the user speaks of
            body, titles = _under_its_header(sheet, wanted, None)
        if isinstance(body.columns, pd.RangeIndex):
            body.columns = pd.Index(names, dtype=object)
            lines.remove(max(line for line in lines if line < body.index[0]))
    found = (("title row", titles), ("comment line", lines))
    return body, [listed(noun, rows) for noun, rows in found if rows]


def _under_its_header(
    sheet: pd.DataFrame, wanted: Sequence[str], header: bool | None
) -> tuple[pd.DataFrame, list[int]]:
    cells = np.frompyfunc(lambda cell: str(cell).strip(), 1, 1)(sheet.to_numpy(object))
    filled = cells != ""
    lines = np.flatnonzero(filled.any(axis=1)) + 1
    cells = cells[np.ix_(filled.any(axis=1), filled.any(axis=0))]
    if not cells.size:
        return pd.DataFrame(), []
    named_at, first = _header_and_first_row(cells[:SAMPLE_ROWS], wanted, header)
    body = pd.DataFrame(cells[first:], index=lines[first:], dtype=object)
    names = np.full(cells.shape[1], "") if named_at is None else cells[named_at]
    used = (cells[first:] != "").sum(axis=0)
    stray = (names == "") & (used > 0) & (2 * used < len(body))
    if stray.any():
        line = body.index[cells[first:, stray.argmax()] != ""][0]
        raise InputError(f"row {line} has more values than the others; make them agree")
    kept = (names != "") | (used > 0)
    body = body.loc[:, kept].set_axis(range(1, kept.sum() + 1), axis="columns")
    if named_at is not None:
        names = names[kept]
        if names[0] and not names[-1] and _opens_with_row_names(body, names):
            names = np.roll(names, 1)
        body.columns = pd.Index(names, dtype=object)
    return body, [int(lines[at]) for at in range(first) if at != named_at]


def _opens_with_row_names(body: pd.DataFrame, names: Array) -> bool:
    """R gives that column no name. deal.II gives none to a column of rates, which starts with a dash."""
    first = body[1]
    if list(names).count("") > 1 or not first.is_unique or body.iloc[0, -1] == "-":
        return False
    are_numbers = first.iloc[:SAMPLE_ROWS].str.fullmatch(NUMBER.pattern, case=False).all()
    return not are_numbers or first.iloc[0] == "1" or set(first) == set(names[:-1])


def _header_and_first_row(
    top: Array, wanted: Sequence[str], header: bool | None
) -> tuple[int | None, int]:
    filled = top != ""
    if wanted and header is not False and not NUMBER.fullmatch(wanted[0]):
        for at, row in enumerate(each(clean, top)):
            if set(map(clean, wanted)) <= set(row):
                return at, at + 1
    like_data = _like_data(top) & filled
    last_third = slice(2 * len(top) // 3, None)
    usual = filled[last_third].mean(axis=0) >= 0.5
    of_data = like_data[last_third].mean(axis=0) >= 0.5
    whole = filled[:, usual].all(axis=1)
    wide = 2 * filled.sum(axis=1) > usual.sum()
    # A row with a typo or a gap must stay a row, to be refused, and not pass for a title or a header.
    agreeing = like_data[:, of_data].sum(axis=1) / filled[:, of_data].sum(axis=1).clip(1)
    opens_as_data = like_data[np.arange(len(top)), filled.argmax(axis=1)]
    is_data = np.where(whole, agreeing >= 0.5, opens_as_data | (wide & (agreeing == 1)))
    first = int(is_data.argmax()) if is_data.any() else 1
    above = np.flatnonzero(wide[:first])
    if not len(above):
        has_header = header or (header is None and _numbers_the_columns(top[first:]))
        return (first, first + 1) if has_header else (None, first)
    if header is False:
        return None, int(above[0])
    named_at = int(above[-1])
    below = like_data.any(axis=1) | whole
    return named_at, next((at for at in range(named_at + 1, first) if below[at]), first)


def _like_data(top: Array) -> Mask:
    """Values, and any text that keeps coming back in its column. A lone y or t is a name."""
    text = each(clean, top)
    letters = np.isin(text, [word for word in WORDS if len(word) == 1])
    repeats = pd.DataFrame(text).apply(lambda column: column.map(column.value_counts())).to_numpy()
    values = np.isfinite(each(number, top)) | each(is_missing, top)
    return np.where(letters, letters.sum(axis=0) > 1, values | (repeats > 2))


def _numbers_the_columns(rows: Array) -> bool:
    """Whether a first row of numbers is a header: it repeats the row labels, or counts past the data."""
    if len(rows) < 2 or pd.Series(rows[0][rows[0] != ""]).duplicated().any():
        return False
    names, labels = list(rows[0]), list(rows[1:, 0])
    counting = [str(at) for at in range(len(names) + 1)]
    if not names[0]:
        repeats_labels = names[1 : len(labels) + 1] == labels
        return repeats_labels or (names[1:] == counting[:-2] and labels[:2] == ["0", "1"])
    values = each(number, rows)
    return names in (counting[:-1], counting[1:]) and values[0, -1] > 2 > np.abs(values[1:]).max()
