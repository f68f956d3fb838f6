"""Fits as the DataFrames that users get."""

import math
from typing import Any

import numpy as np
import pandas as pd

from cdrate.rates.fit import Fit, RunCounts
from cdrate.rates.verdict import NOT_CONVERGED

# The columns of tables of fits, but for those that begin like the families below.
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


def column_for(dimension: str) -> str:
    """Users name their own dimensions, and a label must not be lost under a column of ours."""
    is_taken = dimension in COLUMNS or dimension.startswith(COLUMN_FAMILIES)
    return f"{dimension}_" if is_taken else dimension


def fit_labels(fit: Fit) -> dict[str, Any]:
    labels = {column_for(name): label for name, label in fit.group.labels.items()}
    loss = {"loss": fit.loss.name} if fit.loss else {}
    return {**labels, "of": fit.of, **loss}


def _rate_row(fit: Fit) -> dict[str, Any]:
    curve = fit.curve
    floor = fit.floor
    return {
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
        "slope_without_smallest": float(curve.line(curve.usable[1:])[0][0]),
        "floor_a": floor.a if floor.has_rate else math.nan,
        "floor_b": floor.b if floor.has_rate else math.nan,
        **floor.c.columns("floor_c"),
        "note": fit.note,
        "bound": fit.bound,
        "cause": fit.convergence.cause,
        "predicted_slope": fit.prediction.slope if fit.prediction else math.nan,
        "log_a": fit.log_factor.a,
        **fit.log_factor.b.columns("log_b"),
        **fit.log_factor.c.columns("log_c"),
        "log_lack_of_fit_p": fit.log_factor.lack_of_fit,
    }


def curve_table(fits: list[Fit]) -> pd.DataFrame:
    return pd.DataFrame(
        [_point_row(fit, at) for fit in fits for at in np.flatnonzero(fit.curve.runs).tolist()]
    )


def _point_row(fit: Fit, at: int) -> dict[str, Any]:
    curve = fit.curve
    x = curve.x[at]
    point = curve.point(at)
    onward = curve.usable[curve.usable >= at] if at in curve.usable else curve.usable[:0]
    line = fit.prediction
    return {
        **fit_labels(fit),
        column_for(fit.along): x,
        "runs": curve.runs[at],
        "value": point.value,
        "se": curve.point_error(at),
        "low": point.low,
        "high": point.high,
        "predicted": float(line.at(np.array(x, dtype=float))) if line and x > 0 else math.nan,
        **curve.summary(curve.line(onward[:2])[0]).columns("local_slope"),
        "slope_from_here": curve.line(onward)[0][0],
    }


def comparison_table(fits: list[Fit], across: str) -> pd.DataFrame:
    """Each value of the setting against its first."""
    rows = []
    references: dict[tuple[object, ...], Fit] = {}
    for fit in fits:
        others = tuple(label for name, label in fit.group.labels.items() if name != across)
        first = references.setdefault((fit.of, *others), fit)
        points = np.intersect1d(fit.curve.usable, first.curve.usable)
        if first is fit or not len(points):
            continue
        with np.errstate(all="ignore"):
            slope_difference = fit.curve.line(points)[0] - first.curve.line(points)[0]
            constant_ratio = np.exp((fit.curve.logs - first.curve.logs)[:, points].mean(axis=1))
        rows.append(
            {
                **fit_labels(fit),
                "against": first.group.labels[across],
                **fit.curve.summary(slope_difference).columns("slope_difference"),
                **fit.curve.summary(constant_ratio).columns("constant_ratio"),
                "predicted_ratio": fit.predicted_constant / first.predicted_constant,
                "converged": NOT_CONVERGED not in (fit.verdict, first.verdict),
            }
        )
    return pd.DataFrame(rows)
