"""The command that takes the user's own observations."""

from pathlib import Path
from typing import Annotated, Any

import typer

import cdrate
from cdrate.cli.shared import Json, print_json, print_table, print_wrapped
from cdrate.foundation.errors import InputError


def estimate(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA", help="CSV, TSV or .npy: one row an observation.", readable=False
        ),
    ],
    family: Annotated[
        str,
        typer.Option(metavar="NAME", help='fvbm, ising, potts, ergm, gaussian or "file.py:name".'),
    ] = "fvbm",
    rows: Annotated[int | None, typer.Option(help="Of an ising or potts lattice.")] = None,
    cols: Annotated[int | None, typer.Option(help="Of an ising or potts lattice.")] = None,
    periodic: Annotated[bool, typer.Option("--periodic", help="The lattice wraps around.")] = False,
    q: Annotated[int | None, typer.Option(help="Colours of a potts model.")] = None,
    term: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Of an ergm; may be repeated.")
    ] = None,
    rho: Annotated[float | None, typer.Option(help="Known correlation of the gaussian.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Use only this column; may be repeated."),
    ] = None,
    header: Annotated[
        bool | None, typer.Option(help="Whether the first row holds names. Default: detect.")
    ] = None,
    m: Annotated[int, typer.Option(help="Transitions a step.")] = 1,
    kernel: Annotated[
        str, typer.Option(metavar="NAME", help="gibbs-random, gibbs-sweep or metropolis.")
    ] = "gibbs-sweep",
    steps: Annotated[
        int | None, typer.Option(help="Default: what the drift's rates call for.")
    ] = None,
    errors: Annotated[
        str, typer.Option(metavar="KIND", help="Standard errors: sandwich or bootstrap.")
    ] = "sandwich",
    resamples: Annotated[int, typer.Option(help="For the bootstrap.")] = 100,
    seed: Annotated[int, typer.Option(help="Of the chains and the bootstrap.")] = 0,
    json: Json = False,
) -> None:
    """Fit your own observations by CD, with standard errors."""
    from cdrate.reporting.tables import Table

    keys: dict[str, Any] = {
        "rows": rows,
        "cols": cols,
        "periodic": periodic or None,
        "q": q,
        "terms": term or None,
        "rho": rho,
    }
    model = {"family": family} | {name: value for name, value in keys.items() if value is not None}
    if family in ("ising", "potts") and None in (rows, cols):
        raise InputError(f"--family {family} needs the lattice's size; add --rows and --cols")
    fitted = cdrate.estimate(
        data,
        model,
        columns=column or None,
        header=header,
        m=m,
        kernel=kernel,
        steps=steps,
        errors=errors,
        resamples=resamples,
        seed=seed,
    )
    frame, about = fitted.reset_index(), fitted.attrs
    if json:
        return print_json(about | {"parameters": frame.to_dict("records")})
    caption = (
        f"{about['n']:,} observations, {about['steps']:,} steps of CD-{m} with {kernel}, "
        f"{errors} standard errors."
    )
    print_table(Table("estimate", "Estimate", caption, frame.dropna(axis="columns", how="all")))
    for note in about["notes"]:
        print_wrapped(f"Note: {note}")
    return None
