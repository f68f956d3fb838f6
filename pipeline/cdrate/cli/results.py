"""Commands that take a store."""

from pathlib import Path
from typing import Annotated, Any

import typer

import cdrate
from cdrate.cli.fitting import Results, chosen_view, with_fit_flags
from cdrate.cli.shared import Json, Store, print_json, print_summary, print_table
from cdrate.foundation.errors import InputError


def status(store: Store, json: Json = False) -> None:
    """Count finished, failed and damaged cells. Works during a run."""
    from cdrate.store.code import CodeVersion

    found = cdrate.status(store)
    if json:
        print_json(found)
    else:
        sizes = ", ".join(f"{name}: {size:,}" for name, size in found["dimensions"].items())
        state = "partial" if found["pending"] else "complete"
        print(
            f"{found['name']} ({sizes}) is {state}: {found['done']:,} of {found['total']:,} cells are done"
        )
        states = ("ok", "diverged", "failed", "pending")
        print(", ".join(f"{found[name]:,} {name}" for name in states))
        if found["driver"]:
            print(f"Running: {found['driver']}")
        if found["skipped"]:
            print(f"Skipped, and in no count: {found['skipped']:,}")
        for version in found["code"]:
            print(f"{CodeVersion(**version)}.")
        for failure in found["failures"]:
            print(f"Failed, {failure['cells']:,} such as {failure['example']}: {failure['reason']}")
        for flag in found["flagged"]:
            print(f"Flagged, {flag['cells']:,}: {flag['fault']}")
        for key in found["damaged"][:20]:
            print(f"Damaged or missing: {key}; run the study again to recompute it")
    if found["damaged"]:
        raise typer.Exit(1)


@with_fit_flags
def fit(
    store: Results,
    table: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Another table, such as curve, split or compare-m."),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="csv, markdown, latex, or booktabs for a paper."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write every table there, in each format.")
    ] = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Fit the rate in each group, and give a verdict."""
    from cdrate.inputs.settings import under, word
    from cdrate.inputs.settings.values import choose
    from cdrate.reporting.files import write_tables
    from cdrate.reporting.tables import FORMATS

    with under("--format"):
        formats = [word(format, FORMATS)] if format else list(FORMATS)
    view = chosen_view(store, flags)
    makers = view.table_makers()
    with under("--table"):
        make = choose(table or next(iter(makers)), makers)
    if out:
        print(*write_tables(view, out, formats), sep="\n")
    elif json:
        print_json(make().frame.to_dict("records"))
    elif format:
        print(make().written(formats[0], view.look()))
    elif table:
        print_table(make())
    else:
        print_summary(view)


@with_fit_flags
def plot(
    store: Results,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the store's path without .zarr.")
    ] = None,
    format: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="png, pdf or svg. Default: all three.")
    ] = None,
    row: Annotated[
        str | None, typer.Option(metavar="DIMENSION", help="It gets the rows of panels.")
    ] = None,
    col: Annotated[
        str | None, typer.Option(metavar="DIMENSION", help="It gets the columns of panels.")
    ] = None,
    hue: Annotated[
        str | None, typer.Option(metavar="DIMENSION", help="It gets the colours and markers.")
    ] = None,
    width: Annotated[
        str | None, typer.Option(metavar="SIZE", help="column, full, or a number of inches.")
    ] = None,
    **flags: Any,
) -> None:
    """Draw every figure, from the store alone."""
    from cdrate.api.outputs import output_folder
    from cdrate.inputs.settings import under, word
    from cdrate.reporting.figure_options import FigureOptions
    from cdrate.reporting.files import FIGURE_FORMATS, write_figures

    with under("--format"):
        formats = [word(kind, FIGURE_FORMATS) for kind in format or FIGURE_FORMATS]
    given = FigureOptions.of_arguments(row=row, col=col, hue=hue, width=width)
    view = chosen_view(store, flags)
    print(*write_figures(view, out or output_folder(store), formats, view.look(given)), sep="\n")


@with_fit_flags
def report(
    store: Results,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: report.html beside the figures.")
    ] = None,
    **flags: Any,
) -> None:
    """Write one self-contained HTML report."""
    from cdrate.api.outputs import output_folder, write_report

    print(write_report(chosen_view(store, flags), out or output_folder(store) / "report.html"))


def export(
    store: Store,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Its ending picks the format: .csv, .parquet or .nc."),
    ] = None,
    format: Annotated[
        str | None, typer.Option(metavar="KIND", help="csv (the default), parquet or netcdf.")
    ] = None,
    variable: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Export only this; may be repeated.")
    ] = None,
) -> None:
    """Write tidy CSV or Parquet, or the whole store as NetCDF."""
    from cdrate.api.outputs import open_lazily, output_folder
    from cdrate.experiments.registry import kind_of
    from cdrate.inputs.settings import under, word
    from cdrate.inputs.settings.values import choose
    from cdrate.reporting.export import ENDINGS
    from cdrate.reporting.export import export as write

    with under("--format" if format else "--out"):
        by_ending = {ending: kind for kind, ending in ENDINGS.items()}
        kind = (
            word(format, ENDINGS)
            if format
            else choose(out.suffix.lower() if out else ".csv", by_ending)
        )
    path = out or output_folder(store) / f"cells{ENDINGS[kind]}"
    dataset = open_lazily(store)
    write(dataset, path, kind, variable or [], kind_of(dataset).series)
    print(path)


def replay(
    store: Store,
    cell: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=LABEL...", help="As in n=1000 m=2 schedule=tuned seed=7."),
    ] = None,
    study: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Needed where the study has code of its own."),
    ] = None,
    trajectory: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save every step as CSV.")
    ] = None,
    debug: Annotated[
        bool,
        typer.Option("--debug", help="Run your code as it is now, and let its exception through."),
    ] = False,
) -> None:
    """Run one cell again, and check it against the store."""
    from cdrate.api.replaying import headline
    from cdrate.foundation.folders import replacing
    from cdrate.reporting.tables import spreadsheet_safe

    labels = dict(part.partition("=")[::2] for part in cell or [] if "=" in part)
    if len(labels) != len(cell or []):
        raise InputError("name each dimension once, as in n=1000 m=2 schedule=tuned seed=7")
    found = cdrate.replay(store, labels, study, trajectory=trajectory is not None, debug=debug)
    print(
        " ".join(f"{name}={label}" for name, label in found["cell"].items())
        + f": {found['status']}"
    )
    for name, value in headline(store, found["values"]).items():
        print(f"  {name} = {value}")
    if debug:
        return
    if found["matches"] is None:
        print("The store has no result for this cell yet.")
    elif found["matches"] and found["status"] == "failed":
        print("It failed in the store too.")
    elif found["matches"]:
        print(f"It matches the store {'bit for bit' if found['bit_for_bit'] else 'to rounding'}.")
    else:
        different = ", ".join(found["different"]) or "status"
        print(f"It differs from the store, where it is {found['stored_status']}: {different}.")
    if found["environment_changes"]:
        changes = ", ".join(found["environment_changes"])
        print(
            f"The platform or libraries differ ({changes} here), so results need not match bit for bit."
        )
    if trajectory and found["trajectory"] is not None:
        with replacing(trajectory) as scratch:
            spreadsheet_safe(found["trajectory"]).to_csv(scratch, index=False)
        print(f"Wrote {trajectory}")
    if found["matches"] is False or found["status"] == "failed":
        raise typer.Exit(1)
