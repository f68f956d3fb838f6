"""The command that takes the user's own observations."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cdrate
from cdrate.cli.shared import (
    JSON,
    QUIET,
    Flag,
    given,
    print_json,
    print_table,
    print_wrapped,
    with_flags,
)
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
DataFile = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A table, an array or a network's file.", readable=False),
]
MODEL_FLAGS = [
    Flag(
        "family",
        str,
        "NAME",
        'fvbm, spins, ising, potts, ergm, gaussian or "file.py:name".',
        "fvbm",
    ),
    Flag("rows", int, None, "The rows of an ising or potts lattice."),
    Flag("cols", int, None, "The columns of that lattice."),
    Flag("periodic", bool, None, "The lattice wraps around.", False),
    Flag(
        "edge",
        list[str],
        "A:B",
        "For spins, two columns to couple; may be repeated. Default: all pairs.",
    ),
    Flag("q", int, None, "Colours of a potts model."),
    Flag("term", list[str], "NAME", "A term of an ergm; may be repeated."),
    Flag("nodes", int, None, "The number of nodes, if some have no edge."),
    Flag("rho", float, None, "Known correlation of the gaussian."),
]
ESTIMATE_FLAGS = [
    Flag("layout", str, "KIND", "rows, adjacency, edges or grid. Default: detect."),
    Flag("column", list[str], "NAME", "Use only this column; may be repeated."),
    Flag("exclude", list[str], "NAME", "Leave this column out; may be repeated."),
    Flag("weights", str, "NAME", "The column that counts each row."),
    Flag("missing", str, "RULE", "refuse a missing value, or drop its row.", "refuse"),
    Flag("sheet", str, "NAME", "The sheet of a workbook. Default: the first."),
    Flag("header", bool, None, "Whether the first row holds names. Default: detect."),
    Flag("coding", str, "KIND", "01 or spin: the units that the parameters of fvbm are for."),
    Flag("l2", float, None, "The weight of a ridge penalty.", 0.0),
    Flag("m", int, None, "Markov transitions in one step.", 1),
    Flag("kernel", str, "NAME", "gibbs-random, gibbs-sweep or metropolis.", "gibbs-sweep"),
    Flag("steps", int, None, "Steps of CD. Default: until it has converged."),
    Flag("errors", str, "KIND", "Standard errors: sandwich or bootstrap.", "sandwich"),
    Flag("resamples", int, None, "The number of bootstrap resamples.", 100),
    Flag("seed", int, None, "The seed of the chains and the bootstrap.", 0),
    Flag("level", float, None, "The confidence level.", 0.95),
]


@with_flags(
    *MODEL_FLAGS,
    *ESTIMATE_FLAGS,
    Flag("plot", Path, "FILE", "Draw the couplings to a .png, .pdf or .svg file."),
    Flag("out", Path, "FILE", "Write the whole table as CSV."),
    QUIET,
    JSON,
)
def estimate(
    data: DataFile, plot: Path | None, out: Path | None, quiet: bool, json: bool, **flags: Any
) -> None:
    """Fit your own observations by CD, with standard errors."""
    as_input(data)
    for target in filter(None, (plot, out)):
        check_output(target)
    if plot is not None:
        from cdrate.api.estimate_picture import picture_format, write_picture

        picture_format(plot)  # a wrong name is refused before the work
    model = given(MODEL_FLAGS, flags)
    if not model["periodic"]:  # only a lattice has that key
        del model["periodic"]
    if "edge" in model:
        model["edges"] = [each.split(":") for each in model.pop("edge")]
    if "term" in model:
        model["terms"] = model.pop("term")
    options = given(ESTIMATE_FLAGS, flags)
    columns = options.pop("column", None)
    fitted = cdrate.estimate(data, model, columns=columns, progress=not quiet, **options)
    if json:
        print_json(fitted.attrs | {"parameters": fitted.reset_index().to_dict("records")})
    else:
        _print_fit(fitted, f"CD-{flags['m']} with {flags['kernel']}")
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
