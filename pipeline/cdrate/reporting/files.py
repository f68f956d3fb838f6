"""Writing tables and figures where the user asks."""

from collections.abc import Sequence
from pathlib import Path

from cdrate.foundation.folders import replacing
from cdrate.reporting.tables import FORMATS
from cdrate.reporting.view import View

FIGURE_FORMATS = ("png", "pdf", "svg")
PANELS_A_FILE = 8


def write_text(path: Path, text: str) -> Path:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return path


def write_tables(view: View, folder: Path, formats: Sequence[str] = tuple(FORMATS)) -> list[Path]:
    return [
        write_text(folder / f"{table.name}.{FORMATS[kind]}", getattr(table, kind)() + "\n")
        for table in view.tables()
        for kind in formats
    ]


def write_figures(view: View, folder: Path, formats: Sequence[str] = FIGURE_FORMATS) -> list[Path]:
    from cdrate.reporting.style import draw, house_style, save, stamp

    written = []
    with house_style():
        for sheet in view.sheets():
            for page, first in enumerate(range(0, len(sheet.panels), PANELS_A_FILE)):
                figure = draw(sheet.panels[first : first + PANELS_A_FILE])
                if view.partial:
                    stamp(figure, "partial data")
                stem = f"{sheet.name}-{page + 1}" if page else sheet.name
                for kind in formats:
                    written.append(folder / f"{stem}.{kind}")
                    with replacing(written[-1]) as scratch:
                        save(figure, scratch, kind)
    return written
