"""Fits as the DataFrames that users get."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cdrate.foundation.errors import InputError
from cdrate.inputs.data.cells import number
from cdrate.inputs.settings import show
from cdrate.inputs.settings.values import suggestion
from cdrate.rates.fit import Fit, RunCounts
from cdrate.rates.groups import labels_apart_from

# The columns that released tables of fits have, but for those that begin like the families below.
# Never add one: see `beside`.
COLUMNS = frozenset(
    {"of", "loss", "statistic", "slope", "constant", "verdict", "envelope", "K", "points", "note"}
    | {"bound", "cause", "runs", "value", "se", "low", "high", "predicted", "against", "converged"}
    | set(RunCounts._fields)
)
COLUMN_FAMILIES = (
    *("slope_", "constant_", "convergence_", "predicted_", "envelope_", "floor_", "local_slope"),
    *("log_a", "log_b", "log_c", "log_lack", "lack_of_fit"),
)


def rate_table(fits: list[Fit]) -> pd.DataFrame:
    return pd.DataFrame([_rate_row(fit) for fit in fits])


def beside(labels: dict[str, Any], columns: dict[str, Any]) -> dict[str, Any]:
    """Return a row with both. A setting keeps its name, and a column of that name gains an underscore."""
    row = dict(labels)
    for name, value in columns.items():
        while name in row:
            name += "_"
        row[name] = value
    return row


def column_for(dimension: str) -> str:
    """Users name their own dimensions, and a label must not be lost under a column of ours."""
    is_taken = dimension in COLUMNS or dimension.startswith(COLUMN_FAMILIES)
    return f"{dimension}_" if is_taken else dimension


def fit_labels(fit: Fit) -> dict[str, Any]:
    """Return the columns that tell a fit from others."""
    return beside(_group_labels(fit), {"along": fit.along} if fit.curve.is_joint else {})


def _group_labels(fit: Fit) -> dict[str, Any]:
    labels = {column_for(name): label for name, label in fit.group.labels.items()}
    loss = {"loss": fit.loss.name} if fit.loss else {}
    return {**labels, "of": fit.of, **loss}


def _rate_row(fit: Fit) -> dict[str, Any]:
    curve = fit.curve
    floor, log_factor = fit.shape.floor, fit.shape.log_factor
    row = {
        **fit_labels(fit),
        "statistic": fit.statistic.name,
        **fit.slope.columns("slope"),
        **fit.constant.columns("constant"),
        "slope_se": curve.slope_error,
        "verdict": fit.verdict,
        "convergence_checked": fit.convergence.check != "none",
        "convergence_check": fit.convergence.check,
        "predicted_constant": fit.predicted_constant,
        "envelope": fit.envelope(curve.points[:, None]),
        "envelope_all_runs": fit.envelope(curve.values),
        **fit.counts._asdict(),
        "points": len(curve.usable),
        "lack_of_fit_p": curve.lack_of_fit,
        "slope_without_smallest": float(curve.slopes(curve.at_sizes(1, len(curve.sizes)))[0]),
        "floor_a": floor.a if floor.has_rate else math.nan,
        "floor_b": floor.b if floor.has_rate else math.nan,
        **floor.c.columns("floor_c"),
        "note": fit.note,
        "bound": fit.bound,
        "cause": fit.convergence.cause,
        "predicted_slope": fit.prediction.slope if fit.prediction else math.nan,
        "log_a": log_factor.a,
        **log_factor.b.columns("log_b"),
        **log_factor.c.columns("log_c"),
        "log_lack_of_fit_p": log_factor.lack_of_fit,
    }
    scale = fit.scale
    form: dict[str, Any] = {} if curve.is_joint else {"along": scale.name}
    form |= {"towards": scale.towards, "form": scale.form, "log_power": scale.log_power}
    return beside(row, form | (fit.best_slope.columns("best_slope") if fit.tuning else {}))


def curve_table(fits: list[Fit]) -> pd.DataFrame:
    """List each point once, though a joint fit has a row for each axis."""
    return pd.DataFrame(
        [
            _point_row(fit, at)
            for fit in fits
            if fit.along == fits[0].along
            for at in np.flatnonzero(fit.curve.runs).tolist()
        ]
    )


def _point_row(fit: Fit, at: int) -> dict[str, Any]:
    curve = fit.curve
    x = curve.x[at]
    point = curve.point(at)
    # Onward along the first axis, with any others as they are here.
    in_line = (curve.positions[:, 1:] == curve.positions[at, 1:]).all(axis=1)
    onward = curve.usable[in_line[curve.usable]][:: fit.scale.direction]
    onward = onward[onward.tolist().index(at) :] if at in onward else onward[:0]
    alone = replace(curve, scales=curve.scales[:1], coordinates=curve.coordinates[:1])
    alone = alone if curve.is_joint else curve
    line = fit.prediction
    places = zip(curve.scales, curve.coordinates, strict=True)
    row = {
        **_group_labels(fit),
        **{column_for(scale.name): values[at] for scale, values in places},
        "runs": curve.runs[at],
        "value": point.value,
        "se": curve.point_error(at),
        "low": point.low,
        "high": point.high,
        "predicted": float(line.at(np.array(x, dtype=float))) if line and x > 0 else math.nan,
        **curve.summary(alone.slopes(onward[:2])).columns("local_slope"),
        "slope_from_here": alone.slopes(onward)[0],
    }
    reason = next((reason for reason, points in fit.left_out.items() if points[at]), "")
    best = {"best": fit.tuning.best[at]} if fit.tuning else {}
    return beside(row, best | {"left_out": reason})


class NoReferenceError(InputError):
    """The label named as the reference is not one of a dimension's."""


def reference_of(reference: object, dim: str, labels: Sequence[Any]) -> Any:
    """Return the label that the others of a dimension are compared with: the one named, or the first.

    `reference` is a label, or a table of labels by dimension. Text may stand for a number.
    """
    named = reference.get(dim) if isinstance(reference, Mapping) else reference
    if named is None:
        return labels[0]
    for label in labels:
        is_number = isinstance(label, int | float) and not isinstance(label, bool)
        if named == label or str(named) == str(label) or (is_number and number(named) == label):
            return label
    options = suggestion(named, map(str, labels))
    raise NoReferenceError(f"reference: {show(named)} is not a value of {dim}; {options}")


def comparison_table(fits: list[Fit], across: str, reference: object = None) -> pd.DataFrame:
    """Compare each value of a setting with one of them, by default the first."""
    together: dict[tuple[object, ...], dict[object, Fit]] = {}
    for fit in fits:
        others = labels_apart_from(fit.group, [across]).values()
        together.setdefault((fit.of, fit.along, *others), {})[fit.group.labels[across]] = fit
    labels = list(dict.fromkeys(fit.group.labels[across] for fit in fits))
    chosen = None if reference is None else reference_of(reference, across, labels)
    bases = {
        fit: next(iter(rivals.values())) if chosen is None else rivals.get(chosen, fit)
        for rivals in together.values()
        for fit in rivals.values()
    }
    rows = [_comparison(fit, bases[fit], across) for fit in fits if bases[fit] is not fit]
    return with_convergence(pd.DataFrame([row for row in rows if row]))


def with_convergence(frame: pd.DataFrame) -> pd.DataFrame:
    """Give the column `converged` a type that can say that it was not checked."""
    is_open = "converged" in frame and frame["converged"].isna().any()
    return frame.astype({"converged": "boolean"}) if is_open else frame


def _comparison(fit: Fit, base: Fit, across: str) -> dict[str, Any]:
    curve = fit.curve
    is_comparable = np.array_equal(curve.positions, base.curve.positions, equal_nan=True)
    points = np.intersect1d(curve.usable, base.curve.usable)
    if not (is_comparable and len(points)):
        return {}
    with np.errstate(all="ignore"):
        slope_difference = curve.slopes(points) - base.curve.slopes(points)
        constant_ratio = np.exp((curve.logs - base.curve.logs)[:, points].mean(axis=1))
    checks = (fit.converged, base.converged)
    return {
        **fit_labels(fit),
        "against": base.group.labels[across],
        **curve.summary(slope_difference).columns("slope_difference"),
        **curve.summary(constant_ratio).columns("constant_ratio"),
        "predicted_ratio": fit.predicted_constant / base.predicted_constant,
        "converged": False if False in checks else checks[0] and checks[1],
    }
