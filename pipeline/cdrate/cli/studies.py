"""Commands that take a study."""

import logging
import shlex
from pathlib import Path
from typing import Annotated

import typer

import cdrate
from cdrate.cli.shared import (
    Json,
    StoreOption,
    StudyFile,
    print_json,
    print_summary,
    print_table,
    print_wrapped,
)
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import byte_size, duration

STARTER = Path(__file__).with_name("starter.toml")


def init(
    path: Annotated[Path, typer.Argument(help="The file to write, or a folder for it.")] = Path(
        "study.toml"
    ),
) -> None:
    """Write a commented starter study."""
    target = path / "study.toml" if path.is_dir() else path
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("x", encoding="utf-8") as file:
            file.write(STARTER.read_text(encoding="utf-8"))
    except OSError as error:
        raise InputError(f"{target}: not written ({error.strerror}); name a new file") from None
    print(f"Wrote {target}. Next: cdrate run {shlex.quote(str(target))}")


def theory(study: StudyFile, json: Json = False) -> None:
    """Check the theorem's assumptions, and predict the result."""
    from cdrate.api.planning import theory_of
    from cdrate.experiments.study import parsed

    read = parsed(study)
    predicted = theory_of(read)
    if json:
        return print_json(predicted)
    for table in read.kind.theory_tables(predicted, read.experiment().layout):
        print_table(table)
    for note in dict.fromkeys(
        note for group in predicted.get("groups", []) for note in group.get("notes", [])
    ):
        print_wrapped(f"Note: {note}")
    for warning in predicted["warnings"]:
        print_wrapped(f"Warning: {warning}")
    return None


def plan(study: StudyFile, store: StoreOption = None, json: Json = False) -> None:
    """Count the cells to do, and forecast CPU time and store size."""
    found = cdrate.plan(study, store)
    if json:
        return print_json(found)
    print(
        f"Store:     {found['store']}, at most {byte_size(found['store_bytes'])} (before compression)"
    )
    print(f"Cells:     {found['total']:,} in all, {found['done']:,} done, {found['to_do']:,} to do")
    print(f"CPU time:  about {duration(found['cpu_seconds'])}, from a short pilot on this machine")
    if precision := found.get("precision"):
        seeds = (
            f"about {precision['seeds']:,} seeds"
            if precision["seeds"]
            else "an unknown number of seeds"
        )
        print(
            f"Precision: {seeds} and {duration(precision['cpu_seconds'])} in all; "
            f"{duration(precision['cpu_seconds_at_cap'])} at the cap of {precision['max_seeds']:,}"
        )
    for warning in found["warnings"]:
        print_wrapped(f"Warning: {warning}")
    return None


def run(
    study: StudyFile,
    store: StoreOption = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Local worker processes. Default: one a core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler's address or file.")
    ] = None,
    cluster: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Launch jobs on SLURM, PBS, SGE or LSF.")
    ] = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Run failed cells again.")
    ] = False,
    recompute_flagged: Annotated[
        bool,
        typer.Option(
            "--recompute-flagged", help="Run again the cells that a corrected fault touched."
        ),
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Discard the store's results and start afresh.")
    ] = False,
    dashboard: Annotated[
        bool, typer.Option(help="Serve Dask's dashboard on loopback, if bokeh is installed.")
    ] = True,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Compute the study's missing cells, and print its results."""
    from cdrate.experiments.study import parsed

    read = parsed(study)  # first, so that a mistake is reported before Dask loads

    import dask

    from cdrate.api.cautions import checked
    from cdrate.api.outputs import view_of
    from cdrate.api.running import Redo, complete
    from cdrate.engine.execute import Workers
    from cdrate.engine.progress import Reporter
    from cdrate.rates.completeness import cell_counts

    if not dask.config.get(
        "logging", None
    ):  # Dask logs tracebacks of faults that we handle, or explain in a line
        for name in ("distributed", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
            for handler in logging.getLogger(name).handlers:
                handler.setLevel(logging.CRITICAL)
    where = Workers(None, workers, scheduler, cluster, dashboard)
    dataset = complete(
        read, store, where, Reporter(not quiet), Redo(overwrite, retry_failed, recompute_flagged)
    )
    print_summary(view_of(dataset))
    if cell_counts(checked(dataset)).failed:
        raise typer.Exit(1)
