"""The flags that `fit`, `plot` and `report` share, and the view of the results that they choose."""

import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cdrate.cli.shared import Flag, given
from cdrate.foundation.errors import InputError

if TYPE_CHECKING:
    from cdrate.reporting.view import View

Results = Annotated[
    str,
    typer.Argument(
        metavar="STORE",
        help="A store: a folder, or s3://bucket/name.zarr. Or a table with a row for each run.",
    ),
]
BY_AXIS = "For a joint fit, repeat it as AXIS=VALUE."
# One that is left out comes from [fit].
FIT_FLAGS = [
    Flag(
        "of", list[str], "VARIABLE", "What to fit; may be repeated. For CD: delta and delta_limit."
    ),
    Flag(
        "statistic",
        str,
        "NAME",
        "median, mean, rms, mse, bias, sd, var, or a quantile such as 0.9.",
    ),
    Flag(
        "loss", str, "NAME", "euclidean, sup, squared, kl, tv or none, of the estimate behind --of."
    ),
    Flag("along", list[str], "AXIS", "The numeric setting to fit along; repeat for a joint fit."),
    Flag(
        "bound",
        list[str],
        "SLOPE",
        "The slope to compare with, such as -4/5, or none. Or repeat it, as n=-1/2 or d=5=-1/5.",
    ),
    Flag("towards", list[str], "LIMIT", f"infinity or zero: where the axis runs. {BY_AXIS}"),
    Flag("log_power", list[str], "C", f"Divide out a factor (log n)^C. {BY_AXIS}"),
    Flag("form", str, "NAME", "power or exponential."),
    Flag("window", list[str], "SIZES", "auto for the limit; all, or FIRST,LAST, for a plain line."),
    Flag("against", str, "VARIABLE", "Place each point at its mean of this, such as a cost."),
    Flag("best_over", list[str], "SETTING", "Take the least statistic over it; may be repeated."),
    Flag("level", float, "SHARE", "The confidence level. Default: 0.95."),
    Flag("target", float, "VALUE", "Find the size at which the statistic reaches this value."),
    Flag("reference", str, "LABEL", "What paired comparisons are made with. Default: the first."),
]
TABLE_FLAGS = [
    Flag("seed", str, "COLUMN", "A table's column of replicates. Default: seed, if there is one."),
    Flag("values", list[str], "COLUMN", "A table's results; may be repeated. Default: --of."),
    Flag("exclude", list[str], "COLUMN", "A table's column that is neither result nor setting."),
    Flag("sheet", str, "NAME", "For a workbook: its sheet. Default: the first."),
]
PERFORMANCE_FLAGS = [
    Flag("estimate", str, "VARIABLE", "For the table performance: each run's estimate."),
    Flag("truth", str, "VALUE", "Its true value, or the setting that holds it."),
    Flag("se", str, "VARIABLE", "Its standard error."),
    Flag("df", str, "VALUE", "The degrees of freedom of that, or the variable that holds them."),
    Flag("lower", str, "VARIABLE", "The lower end of its own interval."),
    Flag("upper", str, "VARIABLE", "The upper end."),
]
VIEW_FLAGS = [*FIT_FLAGS, *TABLE_FLAGS, *PERFORMANCE_FLAGS]


def _by_axis(flag: str, texts: list[str]) -> str | dict[str, str]:
    pairs = dict(text.rpartition("=")[::2] for text in texts)
    if len(pairs) < len(texts) or ("" in pairs and len(pairs) > 1):
        raise InputError(
            f"{flag}: give one value, or one for each axis, as in {flag} n={texts[-1].rpartition('=')[2]}"
        )
    return pairs.get("", pairs)


def chosen_view(store: str, flags: dict[str, Any]) -> "View":
    from cdrate.api.outputs import from_table, open_lazily, view_of
    from cdrate.inputs.data.labels import as_number

    options = given(FIT_FLAGS, flags)
    for name in ("bound", "towards", "log_power", "window"):
        if name in options:
            options[name] = _by_axis(f"--{name.replace('_', '-')}", options[name])
    if measured := given(PERFORMANCE_FLAGS, flags):
        level = {"level": options.pop("level")} if "level" in options else {}
        options["performance"] = measured | level
    reading = given(TABLE_FLAGS, flags)
    if not (os.path.isfile(store) or reading):
        return view_of(open_lazily(store), **options)
    of_runs = [
        text for name, text in measured.items() if name != "truth" and as_number(text) is None
    ]
    values = list(dict.fromkeys([*(flags["values"] or flags["of"] or ()), *of_runs]))
    if not values:
        raise InputError(
            f"{store} is a file, and no store; to read it as a table, name its results with --values"
        )
    reading["values"] = values
    return view_of(from_table(store, **reading), **options)
