"""Arguments and printing that several commands share."""

import inspect
import json
import shutil
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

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
Command = Callable[..., None]


class Flag(NamedTuple):
    """Its value has the type `kind`, and `metavar` stands for that in the help."""

    name: str
    kind: Any
    metavar: str | None
    help: str
    default: Any = None


STORE = Flag("store", str, "PATH", "The store. Default: results/<name>.zarr.")
JSON = Flag("json", bool, None, "Print JSON.", False)
QUIET = Flag("quiet", bool, None, "Show no progress.", False)


def with_flags(*flags: Flag) -> Callable[[Command], Command]:
    """Declare a command's flags. Each goes to the parameter of its name, or else to `**flags`."""

    def parameter(flag: Flag) -> inspect.Parameter:
        # A switch that is off by default has no form with --no.
        names = [f"--{flag.name.replace('_', '-')}"] if flag.default is False else []
        option = typer.Option(*names, metavar=flag.metavar, help=flag.help)
        kind: Any = Annotated[flag.kind, option]
        keyword = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(flag.name, keyword, default=flag.default, annotation=kind)

    def extended(command: Command) -> Command:
        taken = {"flags", *(flag.name for flag in flags)}
        parameters = inspect.signature(command).parameters.values()
        every = [each for each in parameters if each.name not in taken] + list(
            map(parameter, flags)
        )
        # Typer reads both of these.
        command.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in every}
        return command

    return extended


def given(table: list[Flag], values: dict[str, Any]) -> dict[str, Any]:
    """Return the values of those flags of a table that have one."""
    return {flag.name: values[flag.name] for flag in table if values[flag.name] not in (None, [])}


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
