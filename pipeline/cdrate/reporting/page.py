"""The report: one HTML file that needs nothing else."""

import base64
import io
import json
from pathlib import Path

import jinja2

from cdrate.rates.completeness import cell_counts, has_bookkeeping
from cdrate.reporting.style import draw, house_style, save
from cdrate.reporting.tables import FORMATS
from cdrate.reporting.view import Panel, View
from cdrate.store.code import code_versions_of

MOST_PANELS = 24
MOST_ROWS = 500
MOST_SAVED_ROWS = 10_000
OPEN_TABLES = ("rates", "sample-size", "efficiency", "summary", "audit", "counts", "compare-m")


def _data_address(content: bytes | str, kind: str = "text/plain;charset=utf-8") -> str:
    data = content.encode() if isinstance(content, str) else content
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _image(panel: Panel) -> dict[str, str]:
    """Each panel is an image of its own, so that a narrow screen stacks them instead of shrinking them."""
    figure = draw([panel])
    buffer = io.BytesIO()
    save(figure, buffer, "svg")
    title = figure.axes[0].get_title().replace("\n", " ").replace(r"\$", "$")
    return {"source": _data_address(buffer.getvalue(), "image/svg+xml"), "title": title}


def render(view: View, cautions: list[str]) -> str:
    about = view.about
    with house_style():
        sheets = [
            (sheet, [_image(panel) for panel in sheet.panels[:MOST_PANELS]])
            for sheet in view.sheets()
            if sheet.panels
        ]
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters["download"] = _data_address
    return pages.get_template("report.html").render(
        name=about.name or "Results",
        cautions=cautions,
        headline=view.headline(),
        findings=view.findings(),
        warnings=about.theory.get("warnings", []),
        counts=cell_counts(view.dataset) if has_bookkeeping(view.dataset) else None,
        code_versions=code_versions_of(view.dataset),
        sheets=sheets,
        tables=view.tables(),
        formats=FORMATS,
        open_tables=OPEN_TABLES,
        most_rows=MOST_ROWS,
        most_saved_rows=MOST_SAVED_ROWS,
        methods=view.methods(),
        about=about,
        study=json.dumps(about.study, ensure_ascii=False),
    )
