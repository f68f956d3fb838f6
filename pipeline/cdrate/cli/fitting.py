"""The flags that `fit`, `plot` and `report` share, and the view of the results that they choose."""

import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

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
# Each flag's type, the name of its value, and its help. One that is left out comes from [fit].
FIT_FLAGS: dict[str, tuple[Any, str, str]] = {
    "of": (list[str], "VARIABLE", "What to fit; may be repeated. For CD: delta and delta_limit."),
    "statistic": (str, "NAME", "median, mean, rms, mse, bias, sd, var, or a quantile such as 0.9."),
    "loss": (str, "NAME", "euclidean, sup, squared, kl, tv or none, of the estimate behind --of."),
    "along": (list[str], "AXIS", "The numeric setting to fit along; repeat it for a joint fit."),
    "bound": (
        list[str],
        "SLOPE",
        "The slope to compare with, such as -4/5, or none. Or repeat it, as n=-1/2 or d=5=-1/5.",
    ),
    "towards": (list[str], "LIMIT", f"infinity or zero: where the axis runs. {BY_AXIS}"),
    "log_power": (list[str], "C", f"Divide out a factor (log n)^C. {BY_AXIS}"),
    "form": (str, "NAME", "power or exponential."),
    "window": (
        list[str],
        "SIZES",
        "auto for the limit's slope; all, or FIRST,LAST, for a plain line.",
    ),
    "against": (str, "VARIABLE", "Place each point at its mean of this, such as a measured cost."),
    "best_over": (list[str], "SETTING", "Take the least statistic over it; may be repeated."),
    "level": (float, "SHARE", "The confidence level. Default: 0.95."),
    "target": (float, "VALUE", "Find the size at which the statistic reaches this value."),
    "reference": (str, "LABEL", "What paired comparisons are made with. Default: the first."),
}
TABLE_FLAGS: dict[str, tuple[Any, str, str]] = {
    "seed": (
        str,
        "COLUMN",
        "For a table: the column of replicates. Default: seed, if there is one.",
    ),
    "values": (
        list[str],
        "COLUMN",
        "For a table: a column of results; may be repeated. Default: --of.",
    ),
    "exclude": (
        list[str],
        "COLUMN",
        "For a table: a column that is neither a result nor a setting.",
    ),
    "sheet": (str, "NAME", "For a workbook: its sheet. Default: the first."),
}
PERFORMANCE_FLAGS: dict[str, tuple[Any, str, str]] = {
    "estimate": (str, "VARIABLE", "For the table performance: each run's estimate."),
    "truth": (str, "VALUE", "Its true value, or the setting that holds it."),
    "se": (str, "VARIABLE", "Its standard error."),
    "df": (str, "VALUE", "The degrees of freedom of that, or the variable that holds them."),
    "lower": (str, "VARIABLE", "The lower end of its own interval."),
    "upper": (str, "VARIABLE", "The upper end."),
}


def with_fit_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that takes `**flags` a parameter for each of them."""
    signature = inspect.signature(command)
    own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(metavar=metavar, help=text)],
        )
        for name, (kind, metavar, text) in (FIT_FLAGS | TABLE_FLAGS | PERFORMANCE_FLAGS).items()
    ]
    command.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    return command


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

    options = {name: flags[name] for name in FIT_FLAGS if flags[name] not in (None, [])}
    for name in ("bound", "towards", "log_power", "window"):
        if name in options:
            options[name] = _by_axis(f"--{name.replace('_', '-')}", options[name])
    measured = {name: flags[name] for name in PERFORMANCE_FLAGS if flags[name]}
    if measured:
        level = {"level": options.pop("level")} if "level" in options else {}
        options["performance"] = measured | level
    if not (os.path.isfile(store) or any(flags[name] for name in TABLE_FLAGS)):
        return view_of(open_lazily(store), **options)
    of_runs = [
        text for name, text in measured.items() if name != "truth" and as_number(text) is None
    ]
    values = list(dict.fromkeys([*(flags["values"] or flags["of"] or ()), *of_runs]))
    if not values:
        raise InputError(
            f"{store} is a file, and no store; to read it as a table, name its results with --values"
        )
    dataset = from_table(
        store,
        seed=flags["seed"],
        values=values,
        exclude=flags["exclude"],
        sheet=flags["sheet"],
    )
    return view_of(dataset, **options)
