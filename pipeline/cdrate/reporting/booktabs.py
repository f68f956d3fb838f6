"""A table for a paper, in LaTeX with the booktabs package."""

import itertools
import re
from collections.abc import Sequence

import pandas as pd

from cdrate.reporting.look import MATHEMATICS, VARIABLE, Look

ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
NUMBER = r"[-+]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]\d+)?|-?inf|\?"
INTERVAL = re.compile(rf"({NUMBER}) \[({NUMBER}), ({NUMBER})\]")
DIGITS = 4  # significant ones, as in every table
PROSE = 40  # letters; a column with a longer cell is set as a paragraph
OF_VARIABLES = ("of", "variable")  # the columns whose cells name variables


def escaped_for_latex(text: str) -> str:
    """pdflatex knows no Greek letter or relation sign, so those become commands."""
    from pylatexenc.latexencode import unicode_to_latex

    escaped = text.translate(str.maketrans(ESCAPES))
    return unicode_to_latex(escaped, non_ascii_only=True, unknown_char_warning=False)


def _marked(given: str | None, otherwise: str) -> str:
    """Return a text from `labels` with its mathematics kept, or else the plain text."""
    if given is None:
        return escaped_for_latex(otherwise)
    parts = re.split(f"({MATHEMATICS.pattern})", given)
    return "".join(
        part if at % 2 else escaped_for_latex(part.replace(r"\$", "$"))
        for at, part in enumerate(parts)
    )


def _mathematics(text: str) -> str:
    """Return a number, or a part of one, as it is written between dollar signs."""
    text = re.sub(r"e([-+]\d+)", lambda found: rf"{{\times}}10^{{{int(found[1])}}}", text)
    return text.replace(",", "{,}").replace("inf", r"\infty")


def _aligned(numbers: Sequence[str]) -> list[str]:
    """Pad numbers with blank space of a digit's width, so that their decimal points stand in line."""
    parts = [[*re.split(r"(?=[.e])", number, maxsplit=1), ""] for number in numbers]
    whole, rest = (max((part[side] for part in parts), key=len) for side in (0, 1))
    cells = []
    for left, right, *_ in parts:
        before, after = whole[: len(whole) - len(left)], rest[len(right) :]
        if "e" in rest + right and right != rest:  # a power of ten has no digits' width
            cell = rf"{{{_mathematics(left)}}}\rlap{{${_mathematics(right)}$}}\phantom{{{_mathematics(rest)}}}"
        else:
            cell = f"{{{_mathematics(left + right)}}}" + rf"\phantom{{{after}}}" * bool(after)
        cells.append(rf"\phantom{{{_mathematics(before)}}}" * bool(before) + cell)
    return cells


def _with_trailing_zeros(cells: Sequence[str]) -> list[str]:
    """Write 79 as 79.00 beside 76.55, where the zeros are among its significant digits."""
    decimals = max((len(cell.partition(".")[2]) for cell in cells if "e" not in cell), default=0)
    padded = []
    for cell in cells:
        if re.fullmatch(r"-?\d+(\.\d+)?", cell):
            significant = len(cell.lstrip("-0.").replace(".", "")) or 1
            own = len(cell.partition(".")[2])
            cell = f"{float(cell):.{max(own, min(decimals, own + DIGITS - significant))}f}"
        padded.append(cell)
    return padded


def _column(
    name: str, values: pd.Series, cells: Sequence[str], look: Look
) -> tuple[str, list[str]]:
    """Return a column's alignment and its cells."""
    holds_labels = name in look.dataset.coords or values.dtype.kind not in "iufb"
    given = [look.given_label(name, value) if holds_labels else None for value in values.tolist()]
    if name in OF_VARIABLES:
        given = [look.given_label(VARIABLE, cell) for cell in cells]
    if values.dtype.kind in "iuf" and not any(given):
        numbers = _aligned(_with_trailing_zeros(cells) if values.dtype.kind == "f" else cells)
        return "r", [
            f"${number}$" * bool(cell) for cell, number in zip(cells, numbers, strict=True)
        ]
    found = [INTERVAL.fullmatch(cell) for cell in cells]
    is_numeric = all(
        each or re.fullmatch(f"{NUMBER}|", cell) for each, cell in zip(found, cells, strict=True)
    )
    if any(found) and is_numeric and name not in look.dataset.coords:
        triples = [
            each.groups() if each else (cell, "", "")
            for each, cell in zip(found, cells, strict=True)
        ]
        rows = zip(cells, found, *map(_aligned, zip(*triples, strict=True)), strict=True)
        return "l", [
            (rf"${value}\ [{low}, {high}]$" if each else f"${value}$") * bool(cell)
            for cell, each, value, low, high in rows
        ]
    alignment = r"p{0.35\linewidth}" if max(map(len, cells)) > PROSE else "l"
    return alignment, list(map(_marked, given, cells))


def _spanning_row(titles: Sequence[str]) -> str:
    """Return an upper row of a header, with each title over its run of columns."""
    cells, rules, first = [], "", 1
    for title, run in itertools.groupby(titles):
        width = len(list(run))
        cells.append(rf"\multicolumn{{{width}}}{{c}}{{{title}}}")
        rules += rf"\cmidrule(lr){{{first}-{first + width - 1}}}" * bool(title)
        first += width
    return " & ".join(cells) + rf" \\ {rules}"


def booktabs(caption: str, frame: pd.DataFrame, rows: list[list[str]], look: Look) -> str:
    """Return a table environment. `rows` are the frame's cells as text.

    A column that is the same in every row moves to the caption.
    """
    alignments, header, columns, constants = "", [], [], []
    texts = list(zip(*rows, strict=True))
    varies = any(len(set(cells)) > 1 for cells in texts)
    spans: list[list[str]] = []
    for (levels, values), cells in zip(frame.items(), texts, strict=False):
        *above, name = levels if isinstance(levels, tuple) else (levels,)
        title = _marked(
            look.given_text(str(name)),
            str(name) if name in look.dataset.coords else str(name).replace("_", " "),
        )
        title = "variable" if title == "of" else title
        alignment, typeset = _column(str(name), values, cells, look)
        if varies and len(set(cells)) == 1 and not above:
            constants += [f"{title} = {typeset[0]}"] * bool(cells[0])
            continue
        alignments += alignment
        header.append(title)
        spans.append([_marked(look.given_text(str(each)), str(each)) for each in above])
        columns.append(typeset)
    caption = escaped_for_latex(caption.replace("`", ""))
    if constants:
        caption += f" In every row, {', '.join(constants)}."
    lines = [" & ".join(cells) + r" \\" for cells in [header, *zip(*columns, strict=True)]]
    opening = [
        r"\begin{table}",
        r"\centering",
        r"\small\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{caption}}}",
    ]
    body = [
        r"\toprule",
        *map(_spanning_row, zip(*spans, strict=True)),
        lines[0],
        r"\midrule",
        *lines[1:],
        r"\bottomrule",
    ]
    tabular = [rf"\begin{{tabular}}{{{alignments or 'l'}}}", *body, r"\end{tabular}"]
    return "\n".join([*opening, *tabular, r"\end{table}"])
