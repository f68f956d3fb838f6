"""The `cdrate` command."""

import contextlib
import functools
import os
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from cdrate.cli import data, results, streams, studies
from cdrate.foundation.collecting import collect_rarely
from cdrate.foundation.errors import CdrateError, CdrateWarning, is_a_command
from cdrate.foundation.processes import may_fork
from cdrate.foundation.signals import ending_signals
from cdrate.foundation.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _wrapped(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        from cdrate.foundation.folders import INPUTS

        INPUTS.clear()
        output = streams.only_the_answer if arguments.get("json") else contextlib.nullcontext
        token = is_a_command.set(True)
        try:
            with output():
                command(**arguments)
        except KeyboardInterrupt as interrupt:
            print(": ".join(["stopped", *map(str, interrupt.args)]), file=sys.stderr, flush=True)
            raise
        finally:
            is_a_command.reset(token)

    return wrapped


for command in (
    *(studies.init, studies.theory, studies.plan, studies.run, studies.merge),
    *(results.status, results.fit, results.plot, results.report, results.export, results.replay),
    data.estimate,
):
    app.command()(_wrapped(command))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cdrate {__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Measure how fast contrastive divergence converges. Start with `cdrate init`.

    Exit status: 0 done, 1 some runs failed or the work was cut short, 2 bad input.
    """


def _print_warnings_plainly() -> None:
    usual = warnings.showwarning
    seen = set()

    def show(message: Any, category: type[Warning], *place: Any, **options: Any) -> None:
        if not issubclass(category, CdrateWarning):
            usual(message, category, *place, **options)
        elif str(message) not in seen:
            seen.add(str(message))
            print(f"warning: {message}", file=sys.stderr, flush=True)

    warnings.showwarning = show
    warnings.simplefilter("always", CdrateWarning)


def main() -> None:
    collect_rarely()
    may_fork.set()
    _print_warnings_plainly()
    for number in ending_signals():
        signal.signal(number, signal.default_int_handler)
    streams.outlast_readers()
    try:
        app(prog_name="cdrate")
    except CdrateError as error:
        lines = (" ".join(item.splitlines()) for item in str(error).split("\n- "))  # of a list
        print("error:", "\n- ".join(lines), file=sys.stderr)
        sys.exit(error.exit_status)
    except SystemExit as exit_:
        if exit_.code != 128 + signal.SIGINT:  # Typer's answer to an interrupt
            raise
        os._exit(1)  # a thread that is still connecting must not hold the exit up
