"""Commands that take a study."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cdrate
from cdrate.cli.shared import (
    JSON,
    QUIET,
    STORE,
    Flag,
    StudyFile,
    print_json,
    print_summary,
    print_table,
    print_wrapped,
    with_flags,
)
from cdrate.cli.starting import KINDS, NEW_STUDY, write_starter
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import byte_size, command_line, counted, duration

if TYPE_CHECKING:
    import xarray as xr


NewFile = Annotated[Path, typer.Argument(help="The file to write, or a folder for it.")]


@with_flags(Flag("kind", str, "NAME", f"{', '.join(KINDS)}.", "cd"))
def init(path: NewFile = NEW_STUDY, *, kind: str) -> None:
    """Write a commented starter study."""
    written = write_starter(path, kind)
    names = " and ".join(map(str, written))
    print(f"Wrote {names}. Next: {command_line('cdrate', 'run', str(written[0]))}")


@with_flags(JSON)
def theory(study: StudyFile, json: bool) -> None:
    """Check the theorem's assumptions, and predict the result."""
    from cdrate.experiments.study import parsed

    given = cdrate.Study.from_file(study)
    predicted = dict[str, Any](cdrate.theory(given))
    if json:
        return print_json(predicted)
    read = parsed(given)
    for table in read.kind.theory_tables(predicted, read.experiment().layout):
        print_table(table)
    notes = (note for group in predicted.get("groups", []) for note in group.get("notes", []))
    for note in dict.fromkeys(notes):
        print_wrapped(f"Note: {note}")
    for warning in predicted["warnings"]:
        print_wrapped(f"Warning: {warning}")
    return None


@with_flags(STORE, JSON)
def plan(study: StudyFile, store: str | None, json: bool) -> None:
    """Count the cells to do, and forecast CPU time and store size."""
    from cdrate.engine.hosting import usable_cores

    found = cdrate.plan(study, store)
    if json:
        return print_json(found)
    print(
        f"Store:     {found['store']}, at most {byte_size(found['store_bytes'])} (before compression)"
    )
    print(f"Cells:     {found['total']:,} in all, {found['done']:,} done, {found['to_do']:,} to do")
    seconds = found["cpu_seconds"]
    cores = max(min(usable_cores(), found["to_do"]), 1)
    print(
        f"CPU time:  about {duration(seconds)}, so at least {duration(seconds / cores)} on "
        f"{counted(cores, 'core')} of this machine"
    )
    precision = found.get("precision")
    if precision:
        seeds = "an unknown number of seeds"
        if precision["seeds"]:
            seeds = f"about {precision['seeds']:,} seeds"
        print(
            f"Precision: {seeds} and {duration(precision['cpu_seconds'])} in all; "
            f"{duration(precision['cpu_seconds_at_cap'])} at the cap of {precision['max_seeds']:,}"
        )
    for text in found["chosen"]:
        print_wrapped(f"Chosen:    {text}")
    for warning in found["warnings"]:
        print_wrapped(f"Warning: {warning}")
    return None


@with_flags(
    STORE,
    Flag("workers", int, "N", "Local worker processes; 0 for none. Default: one a core."),
    Flag("scheduler", str, "ADDRESS", "A Dask scheduler's address or file."),
    Flag("cluster", Path, "FILE", "Launch jobs on SLURM, PBS, SGE or LSF."),
    Flag("shard", str, "K/N", "Compute one of N shares, for `cdrate merge` to join."),
    Flag("cell_timeout", float, "SECONDS", "Fail a cell that runs for longer."),
    Flag("retry_failed", bool, None, "Run failed cells again.", False),
    Flag("keep", bool, None, "Keep the stored cells though your code has changed.", False),
    Flag(
        "redo",
        list[str],
        "NAME=LABEL",
        "Compute these cells again, and keep the rest; may be repeated.",
    ),
    Flag("overwrite", bool, None, "Discard the store's results and start afresh.", False),
    Flag(
        "dashboard", bool, None, "Serve Dask's dashboard on loopback, if bokeh is installed.", True
    ),
    QUIET,
)
def run(
    study: StudyFile, shard: str | None, redo: list[str] | None, quiet: bool, **flags: Any
) -> None:
    """Compute the study's missing cells, and print its results."""
    from cdrate.foundation.progress import Reporter

    reporter = Reporter(not quiet)
    with reporter.doing(f"reading {study}"):
        read = cdrate.Study.from_file(
            study
        )  # first, so that a mistake is reported before Dask loads

    _quieten_dask()
    dataset = cdrate.run(read, shard=shard, redo=_labels(redo or []), progress=not quiet, **flags)
    if shard:
        print(f"Shard {shard} is finished. When all are: cdrate merge STORE PART...")
    with reporter.doing("fitting the results"):
        _conclude(dataset, with_summary=not shard)


def _labels(given: list[str]) -> dict[str, str | list[str]]:
    labels: dict[str, list[str]] = {}
    for each in given:
        name, equals, label = each.partition("=")
        if not equals:
            raise InputError(f"--redo: {each!r} names no label; write it as method=huber")
        labels.setdefault(name, []).append(label)
    return {name: own if own[1:] else own[0] for name, own in labels.items()}


def merge(
    out: Annotated[str, typer.Argument(metavar="OUT", help="The store to write, or to add to.")],
    parts: Annotated[
        list[str], typer.Argument(metavar="PART...", help="The stores that the shards wrote.")
    ],
) -> None:
    """Join the stores of a study's shards, and print its results."""
    from cdrate.foundation.progress import Reporter

    with Reporter().doing(f"merging into {out}"):
        dataset = cdrate.merge(out, parts)
    _conclude(dataset, with_summary=True)


def _quieten_dask() -> None:
    """It logs tracebacks of faults that we handle, or explain in a line."""
    import dask

    if not dask.config.get("logging", None):
        names = ("distributed", "distributed.client", "tornado", "asyncio")
        dask.config.set(logging=dict.fromkeys(names, "critical"))  # read when distributed loads
        for name in names:
            logging.getLogger(name).setLevel(logging.CRITICAL)
            for handler in logging.getLogger(name).handlers:
                handler.setLevel(logging.CRITICAL)


def _conclude(dataset: "xr.Dataset", with_summary: bool) -> None:
    from cdrate.api.outputs import view_of
    from cdrate.rates.completeness import cell_counts

    if with_summary:
        print_summary(view_of(dataset))
    counts = cell_counts(dataset)
    if counts.failed or counts.pending:
        raise typer.Exit(1)
