"""Commands that take a store."""

from pathlib import Path
from typing import Annotated, Any

import typer

import cdrate
from cdrate.cli.fitting import VIEW_FLAGS, Results, chosen_view
from cdrate.cli.shared import JSON, Flag, Store, print_json, print_summary, print_table, with_flags
from cdrate.foundation.errors import InputError

Cell = Annotated[
    list[str] | None,
    typer.Argument(metavar="NAME=LABEL...", help="As in n=1000 m=2 schedule=tuned seed=7."),
]


@with_flags(JSON)
def status(store: Store, json: bool) -> None:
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
        print(", ".join(f"{found.get(name):,} {name}" for name in states))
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


@with_flags(
    Flag("table", str, "NAME", "Another table, such as curve, split or compare-m."),
    Flag("format", str, "KIND", "csv, markdown, latex, or booktabs for a paper."),
    Flag("out", Path, "DIR", "Write every table there, in each format."),
    JSON,
    *VIEW_FLAGS,
)
def fit(
    store: Results,
    table: str | None,
    format: str | None,
    out: Path | None,
    json: bool,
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


@with_flags(
    Flag("out", Path, "DIR", "Default: the store's path without .zarr."),
    Flag("format", list[str], "KIND", "png, pdf or svg. Default: all three."),
    Flag("row", str, "DIMENSION", "It gets the rows of panels."),
    Flag("col", str, "DIMENSION", "It gets the columns of panels."),
    Flag("hue", str, "DIMENSION", "It gets the colours and markers."),
    Flag("width", str, "SIZE", "column, full, or a number of inches."),
    *VIEW_FLAGS,
)
def plot(store: Results, out: Path | None, format: list[str] | None, **flags: Any) -> None:
    """Draw every figure, from the store alone."""
    from cdrate.api.outputs import output_folder
    from cdrate.inputs.settings import under, word
    from cdrate.reporting.figure_options import FigureOptions
    from cdrate.reporting.files import FIGURE_FORMATS, write_figures

    with under("--format"):
        formats = [word(kind, FIGURE_FORMATS) for kind in format or FIGURE_FORMATS]
    options = FigureOptions.parse({key: flags.get(key) for key in FigureOptions.model_fields})
    view = chosen_view(store, flags)
    print(*write_figures(view, out or output_folder(store), formats, view.look(options)), sep="\n")


@with_flags(Flag("out", Path, "FILE", "Default: report.html beside the figures."), *VIEW_FLAGS)
def report(store: Results, out: Path | None, **flags: Any) -> None:
    """Write one self-contained HTML report."""
    from cdrate.api.outputs import output_folder, write_report

    print(write_report(chosen_view(store, flags), out or output_folder(store) / "report.html"))


@with_flags(
    Flag("out", Path, "FILE", "Its ending picks the format: .csv, .parquet or .nc."),
    Flag("format", str, "KIND", "csv (the default), parquet or netcdf."),
    Flag("variable", list[str], "NAME", "Export only this; may be repeated."),
)
def export(store: Store, out: Path | None, format: str | None, variable: list[str] | None) -> None:
    """Write tidy CSV or Parquet, or the whole store as NetCDF."""
    from cdrate.api.outputs import open_lazily, output_folder
    from cdrate.experiments.registry import kind_of
    from cdrate.inputs.settings import under, word
    from cdrate.inputs.settings.values import choose
    from cdrate.reporting.export import ENDINGS
    from cdrate.reporting.export import export as write

    by_ending = {ending: kind for kind, ending in ENDINGS.items()}
    ending = out.suffix.lower() if out else ".csv"
    with under("--format" if format else "--out"):
        kind = word(format, ENDINGS) if format else choose(ending, by_ending)
    path = out or output_folder(store) / f"cells{ENDINGS[kind]}"
    dataset = open_lazily(store)
    write(dataset, path, kind, variable or [], kind_of(dataset).series)
    print(path)


@with_flags(
    Flag("study", Path, "FILE", "Needed where the study has code of its own."),
    Flag("trajectory", Path, "FILE", "Save every step as CSV."),
    Flag("debug", bool, None, "Run your code as it is now, and let its exception through.", False),
)
def replay(
    store: Store, cell: Cell = None, *, study: Path | None, trajectory: Path | None, debug: bool
) -> None:
    """Run one cell again, and check it against the store."""
    from cdrate.api.replaying import headline
    from cdrate.foundation.folders import replacing
    from cdrate.reporting.tables import spreadsheet_safe

    labels = dict(part.partition("=")[::2] for part in cell or [] if "=" in part)
    if len(labels) != len(cell or []):
        raise InputError("name each dimension once, as in n=1000 m=2 schedule=tuned seed=7")
    found = cdrate.replay(store, labels, study, trajectory=trajectory is not None, debug=debug)
    address = " ".join(f"{name}={label}" for name, label in found["cell"].items())
    print(f"{address}: {found['status']}")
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
