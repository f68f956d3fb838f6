"""The report: one HTML file that needs nothing else."""

import base64
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from cdrate.foundation.processes import results_of
from cdrate.rates.completeness import cell_counts, has_bookkeeping
from cdrate.rates.groups import label_text
from cdrate.reporting.arrangement import shared_labels
from cdrate.reporting.figures import draw, pages
from cdrate.reporting.look import Look
from cdrate.reporting.style import save
from cdrate.reporting.tables import FORMATS
from cdrate.reporting.view import Sheet, View
from cdrate.store.code import code_versions_of

MOST_ROWS = 500
MOST_SAVED_ROWS = 10_000


def _data_address(content: bytes | str, kind: str = "text/plain;charset=utf-8") -> str:
    data = content.encode() if isinstance(content, str) else content
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _picture(look: Look, sheet: Sheet) -> dict[str, Any]:
    """Return the first page of a figure, and what the template says of it."""
    first, *others = pages(sheet, look)
    figure = draw(sheet, look, first)
    buffer = io.BytesIO()
    save(figure, buffer, "svg")
    return {
        "source": _data_address(buffer.getvalue(), "image/svg+xml"),
        "inches": figure.get_figwidth(),
        "shared": label_text(shared_labels(sheet.series)),
        "is_whole": not others,
    }


def render(view: View, cautions: list[str], methods: str, study_file: str) -> str:
    about = view.about
    look = view.look()
    look.warn_of_unknown_names()
    shown = [sheet for sheet in view.sheets() if sheet.series]
    tasks: list[Callable[[], Any]] = [partial(_picture, look, sheet) for sheet in shown]
    tables, *pictures = results_of([view.tables, *tasks])
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["download"] = _data_address
    return templates.get_template("report.html").render(
        name=about.name or "Results",
        cautions=cautions,
        headline=view.headline(),
        findings=view.further_findings(),
        warnings=about.theory.get("warnings", []),
        counts=cell_counts(view.dataset) if has_bookkeeping(view.dataset) else None,
        code_versions=code_versions_of(view.dataset),
        sheets=list(zip(shown, pictures, strict=True)),
        tables=tables,
        look=look,
        formats=FORMATS,
        most_rows=MOST_ROWS,
        most_saved_rows=MOST_SAVED_ROWS,
        methods=methods,
        about=about,
        study_file=study_file,
    )
