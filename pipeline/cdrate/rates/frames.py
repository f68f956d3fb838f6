"""Fits as the DataFrames that users get."""

import math
from typing import Any

import numpy as np
import pandas as pd

from cdrate.rates.bootstrap import interval, standard_error
from cdrate.rates.curve import FEWEST_SEEDS
from cdrate.rates.fit import Fit


def rate_table(fits: list[Fit]) -> pd.DataFrame:
    return pd.DataFrame([_rate_row(fit) for fit in fits])


def _rate_row(fit: Fit) -> dict[str, Any]:
    curve = fit.curve
    return {
        **fit.group.labels,
        "of": fit.of,
        "statistic": curve.statistic.name,
        **fit.slope.columns("slope"),
        **fit.constant.columns("constant"),
        "slope_se": fit.slope_error,
        "verdict": fit.verdict,
        "convergence_checked": fit.convergence.check != "none",
        "convergence_check": fit.convergence.check,
        "predicted_constant": fit.predicted_constant,
        "envelope": fit.envelope(curve.estimates[0, :, None]),
        "envelope_all_runs": fit.envelope(curve.values),
        **fit.counts._asdict(),
        "points": len(curve.usable),
        "lack_of_fit_p": curve.lack_of_fit,
        "slope_without_smallest": float(curve.line(curve.usable[1:])[0][0]),
        "floor_a": fit.floor.a,
        "floor_b": fit.floor.b,
        **fit.floor.c.columns("floor_c"),
        "note": fit.note,
    }


def curve_table(fits: list[Fit]) -> pd.DataFrame:
    return pd.DataFrame(
        [_point_row(fit, at) for fit in fits for at in np.flatnonzero(fit.curve.runs).tolist()]
    )


def _point_row(fit: Fit, at: int) -> dict[str, Any]:
    curve = fit.curve
    x = curve.x[at]
    replicates = curve.estimates[1:, at]
    enough = curve.runs[at] >= FEWEST_SEEDS
    low, high = interval(replicates) if enough else (math.nan, math.nan)
    onward = curve.usable[curve.usable >= at] if at in curve.usable else curve.usable[:0]
    line = fit.prediction
    return {
        **fit.group.labels,
        "of": fit.of,
        fit.along: x,
        "runs": curve.runs[at],
        "value": curve.estimates[0, at],
        "se": standard_error(replicates) if enough else math.nan,
        "low": low,
        "high": high,
        "predicted": line.constant * float(x) ** line.slope if line and x > 0 else math.nan,
        **curve.summary(curve.line(onward[:2])[0]).columns("local_slope"),
        "slope_from_here": curve.line(onward)[0][0],
    }
