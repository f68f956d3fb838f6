"""Arguments and printing that several commands share."""

import json
import shutil
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cdrate.cli.streams import answer_stream

if TYPE_CHECKING:
    from cdrate.reporting.tables import Table
    from cdrate.reporting.view import View

WIDEST_TEXT = 110

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="A study file.", readable=False)]
Store = Annotated[
    str, typer.Argument(metavar="STORE", help="A store: a folder, or s3://bucket/name.zarr.")
]
StoreOption = Annotated[
    str | None, typer.Option(metavar="PATH", help="The store. Default: results/<name>.zarr.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def print_json(value: Any) -> None:
    from cdrate.foundation.jsonsafe import json_safe

    print(json.dumps(json_safe(value), indent=2, allow_nan=False), file=answer_stream())


def text_width() -> int:
    return min(shutil.get_terminal_size((WIDEST_TEXT, 24)).columns, WIDEST_TEXT)


def print_wrapped(text: str, indent: str = "") -> None:
    wrapper = textwrap.TextWrapper(text_width(), indent, indent, break_on_hyphens=False)
    print(wrapper.fill(text))


def print_table(table: "Table") -> None:
    print_wrapped(f"{table.title}. {table.caption}")
    print(f"\n{table.text()}\n")


def print_summary(view: "View") -> None:
    from cdrate.reporting.terminal import Findings

    print(Findings(view).text(text_width()))
