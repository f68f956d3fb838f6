"""Writing tables and figures where the user asks."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.folders import check_output, replacing
from cdrate.foundation.processes import results_of
from cdrate.reporting.arrangement import Arrangement
from cdrate.reporting.look import Look
from cdrate.reporting.tables import FORMATS
from cdrate.reporting.view import Sheet, View

FIGURE_FORMATS = ("png", "pdf", "svg")


def write_text(path: Path, text: str) -> Path:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return path


def _file_in(folder: Path, name: str, ending: str) -> Path:
    """A name may hold a column of the user's table, such as "signal/noise", which must not become a folder."""
    stem = re.sub(r'[/\\:*?"<>|]', "_", name)
    return folder / f"{stem}.{ending}"


def write_tables(view: View, folder: Path, formats: Sequence[str]) -> list[Path]:
    look = view.look()
    texts = {
        _file_in(folder, table.name, FORMATS[kind]): table.written(kind, look) + "\n"
        for table in view.tables()
        for kind in formats
    }
    for path in texts:  # before any is written
        check_output(path)
    return [write_text(path, text) for path, text in texts.items()]


def write_figures(view: View, folder: Path, formats: Sequence[str], look: Look) -> list[Path]:
    from cdrate.reporting.figures import check_panels, draw, pages
    from cdrate.reporting.style import save

    look.warn_of_unknown_names()

    def write(sheet: Sheet, page: Arrangement, stem: str) -> list[Path]:
        figure = draw(sheet, look, page)
        paths = [_file_in(folder, stem, kind) for kind in formats]
        for path, kind in zip(paths, formats, strict=True):
            with replacing(path) as scratch:
                save(figure, scratch, kind)
        return paths

    tasks: list[partial[list[Path]]] = []
    for sheet in (each for each in view.sheets() if each.series):
        every = pages(sheet, look)
        try:
            check_panels(sheet, every)
        except InputError as refusal:
            if not tasks:  # it is the main figure
                raise
            warn(str(refusal))
            continue
        for at, page in enumerate(every):
            stem = f"{sheet.name}-{at + 1}" if at else sheet.name
            tasks.append(partial(write, sheet, page, stem))
    return [path for paths in results_of(tasks) for path in paths]
