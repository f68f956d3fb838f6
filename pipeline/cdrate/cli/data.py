"""The command that takes the user's own observations."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cdrate
from cdrate.cli.shared import Json, print_json, print_table, print_wrapped
from cdrate.foundation.folders import as_input, check_output

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS_ON_A_TERMINAL = 250
SHORT_TABLE = 30
ROUNDING = 1e-9  # of a standard error: anything smaller prints as 0
CODINGS = {
    "01": " The parameters are biases and couplings of 0/1 units.",
    "spin": " The parameters are fields and couplings of -1/1 spins.",
}


def estimate(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA", help="A table, an array or a network's file.", readable=False
        ),
    ],
    family: Annotated[
        str,
        typer.Option(
            metavar="NAME", help='fvbm, spins, ising, potts, ergm, gaussian or "file.py:name".'
        ),
    ] = "fvbm",
    layout: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="rows, adjacency, edges or grid. Default: detect."),
    ] = None,
    rows: Annotated[int | None, typer.Option(help="The rows of an ising or potts lattice.")] = None,
    cols: Annotated[int | None, typer.Option(help="The columns of that lattice.")] = None,
    periodic: Annotated[bool, typer.Option("--periodic", help="The lattice wraps around.")] = False,
    edge: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A:B",
            help="For spins, two columns to couple; may be repeated. Default: all pairs.",
        ),
    ] = None,
    q: Annotated[int | None, typer.Option(help="Colours of a potts model.")] = None,
    term: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A term of an ergm; may be repeated.")
    ] = None,
    nodes: Annotated[
        int | None, typer.Option(help="The number of nodes, if some have no edge.")
    ] = None,
    rho: Annotated[float | None, typer.Option(help="Known correlation of the gaussian.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Use only this column; may be repeated."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Leave this column out; may be repeated."),
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that counts each row.")
    ] = None,
    missing: Annotated[
        str, typer.Option(metavar="RULE", help="refuse a missing value, or drop its row.")
    ] = "refuse",
    sheet: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The sheet of a workbook. Default: the first."),
    ] = None,
    header: Annotated[
        bool | None, typer.Option(help="Whether the first row holds names. Default: detect.")
    ] = None,
    coding: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="01 or spin: the units that the parameters of fvbm are for."
        ),
    ] = None,
    l2: Annotated[float, typer.Option("--l2", help="The weight of a ridge penalty.")] = 0.0,
    m: Annotated[int, typer.Option(help="Markov transitions in one step.")] = 1,
    kernel: Annotated[
        str, typer.Option(metavar="NAME", help="gibbs-random, gibbs-sweep or metropolis.")
    ] = "gibbs-sweep",
    steps: Annotated[
        int | None, typer.Option(help="Steps of CD. Default: until it has converged.")
    ] = None,
    errors: Annotated[
        str, typer.Option(metavar="KIND", help="Standard errors: sandwich or bootstrap.")
    ] = "sandwich",
    resamples: Annotated[int, typer.Option(help="The number of bootstrap resamples.")] = 100,
    seed: Annotated[int, typer.Option(help="The seed of the chains and the bootstrap.")] = 0,
    level: Annotated[float, typer.Option(help="The confidence level.")] = 0.95,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the couplings to a .png, .pdf or .svg file."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the whole table as CSV.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
    json: Json = False,
) -> None:
    """Fit your own observations by CD, with standard errors."""
    as_input(data)
    for target in filter(None, (plot, out)):
        check_output(target)
    if plot is not None:
        from cdrate.api.estimate_picture import picture_format, write_picture

        picture_format(plot)  # a wrong name is refused before the work
    keys: dict[str, Any] = {
        "rows": rows,
        "cols": cols,
        "periodic": periodic or None,
        "edges": [each.split(":") for each in edge] if edge else None,
        "q": q,
        "terms": term or None,
        "nodes": nodes,
        "rho": rho,
    }
    model = {"family": family} | {name: value for name, value in keys.items() if value is not None}
    fitted = cdrate.estimate(
        data, model, layout=layout, columns=column or None, exclude=exclude, weights=weights,
        missing=missing, sheet=sheet, header=header, coding=coding, l2=l2, m=m, kernel=kernel,
        steps=steps, errors=errors, resamples=resamples, seed=seed, level=level, progress=not quiet,
    )  # fmt: skip
    if json:
        print_json(fitted.attrs | {"parameters": fitted.reset_index().to_dict("records")})
    else:
        _print_fit(fitted, f"CD-{m} with {kernel}")
    if out is not None:
        from cdrate.reporting.files import write_text
        from cdrate.reporting.tables import Table

        write_text(out, Table("estimate", "", "", fitted.reset_index()).csv() + "\n")
    if plot is not None:
        write_picture(fitted, plot)


def _print_fit(fitted: "pd.DataFrame", method: str) -> None:
    from cdrate.foundation.wording import counted
    from cdrate.reporting.tables import Table

    about = fitted.attrs
    print_wrapped(about["read"])
    coding = CODINGS.get(about["coding"], "") if about["family"] == "fvbm" else ""
    steps = f"{about['steps']:,} steps" if about["simulated"] else "the exact limit"
    caption = (
        f"{counted(about['n'], 'observation')}, {steps} of {method}, {about['errors']} standard "
        f"errors, {100 * about['level']:g}% intervals.{coding}"
    )
    if about["degenerate"]:
        caption += f" The fitted model is degenerate: {about['degeneracy']}."
    frame = fitted.reset_index().dropna(axis="columns", how="all")
    for name in frame.columns.intersection(["estimate", "mle", "mple", "z"]):
        scale = 1.0 if name == "z" else fitted["se"].to_numpy()
        frame[name] = frame[name].mask(frame[name].abs() < ROUNDING * scale, 0.0)
    if len(frame) > MOST_ROWS_ON_A_TERMINAL and sys.stdout.isatty():
        caption += (
            f" These are the {SHORT_TABLE} of {len(frame):,} parameters with the largest |z|; "
            "--out FILE writes all."
        )
        frame = frame.loc[fitted["z"].abs().reset_index(drop=True).nlargest(SHORT_TABLE).index]
    print_table(Table("estimate", "Estimate", caption, frame))
    for note in about["notes"]:
        print_wrapped(f"Note: {note}")
