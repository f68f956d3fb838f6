"""Fits as the DataFrames that users get."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cdrate.foundation.errors import InputError
from cdrate.inputs.data.cells import number
from cdrate.inputs.settings import show
from cdrate.inputs.settings.values import suggestion
from cdrate.rates import notes
from cdrate.rates.bootstrap import Replicates
from cdrate.rates.curve import SEEDS, Interval
from cdrate.rates.fit import Fit, RunCounts
from cdrate.rates.groups import grouped, labels_apart_from
from cdrate.rates.verdict import NOT_A_POWER_LAW

# The columns that released tables of fits have, but for those that begin like the families below.
# Never add one: see `beside`.
COLUMNS = frozenset(
    {"of", "loss", "statistic", "slope", "constant", "verdict", "envelope", "K", "points", "note"}
    | {"bound", "cause", "runs", "value", "se", "low", "high", "predicted", "against", "converged"}
    | set(RunCounts._fields)
)
ANSWER = ("slope", "slope_low", "slope_high", "verdict", "note")
SHOWN_COLUMNS = 10
COLUMN_FAMILIES = (
    *("slope_", "constant_", "convergence_", "predicted_", "envelope_", "floor_", "local_slope"),
    *("log_a", "log_b", "log_c", "log_lack", "lack_of_fit"),
)


def rate_table(fits: list[Fit]) -> pd.DataFrame:
    """A notebook shows the first and the last columns of a wide table, so the answer stands at one end."""
    frame = pd.DataFrame([_rate_row(fit) for fit in fits])
    if len(frame) and list(frame).index("note") >= SHOWN_COLUMNS:
        return frame[[*(name for name in frame if name not in ANSWER), *ANSWER]]
    return frame


def stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return the rows of all these frames, of which there may be none."""
    filled = [frame for frame in frames if len(frame)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()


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
    # At a floor the average of fits may even rise. A plain line that was asked for stays.
    has_a_rate = not (fit.verdict == NOT_A_POWER_LAW and curve.is_averaged)
    slope, constant = (fit.slope, curve.constant) if has_a_rate else [Interval(math.nan)] * 2
    later = curve.usable[curve.x[curve.usable] != curve.x[curve.usable[:1]]]
    row = {
        **fit_labels(fit),
        **slope.columns("slope"),
        "verdict": fit.verdict,
        "note": notes.note(fit),
        "statistic": fit.statistic.name,
        **constant.columns("constant"),
        "slope_se": curve.slope_error if has_a_rate else math.nan,
        "convergence_checked": fit.convergence.check != "none",
        "convergence_check": fit.convergence.check,
        "predicted_constant": fit.predicted_constant,
        "envelope": fit.envelope(curve.points[:, None]),
        "envelope_all_runs": fit.envelope(curve.values),
        **fit.counts._asdict(),
        "points": len(curve.usable),
        "lack_of_fit_p": curve.lack_of_fit,
        "slope_without_smallest": float(curve.line(later, curve.logs[:1])[1, 0]),
        "floor_a": floor.a if floor.has_rate else math.nan,
        "floor_b": floor.b if floor.has_rate else math.nan,
        **floor.c.columns("floor_c"),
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
    form |= curve.overall_slope.columns("overall_slope") | {"errors_from": curve.errors_from}
    return beside(row, form | (fit.best_slope.columns("best_slope") if fit.tuning else {}))


def curve_table(fits: list[Fit]) -> pd.DataFrame:
    """List each point once, though a joint fit has a row for each axis."""
    once = [fit for fit in fits if fit.along == fits[0].along]
    return pd.DataFrame([row for fit in once for row in _point_rows(fit)])


def _point_rows(fit: Fit) -> Iterator[dict[str, Any]]:
    curve, line, tuning = fit.curve, fit.prediction, fit.tuning
    alone = replace(curve, axes={curve.scale: curve.x})
    places = {scale.name: x for scale, x in curve.axes.items()}
    if not curve.is_joint:  # with `against`, the group's own axis comes first
        places = {fit.group.source.along: fit.group.x} | places
    left_out = notes.left_out(fit)
    for at in np.flatnonzero(curve.runs).tolist():
        x, point = curve.x[at], curve.point(at)
        # Onward along the first axis, with any others as they are here.
        in_line = (curve.positions[:, 1:] == curve.positions[at, 1:]).all(axis=1)
        onward = curve.sound[in_line[curve.sound]]
        onward = onward[onward.tolist().index(at) :] if at in onward else onward[:0]
        slopes = alone.line(onward[:2], curve.logs)[1]
        local = curve.summary(slopes) if curve.errors_from == SEEDS else Interval(slopes[0])
        row = {
            **_group_labels(fit),
            **{column_for(name): values[at] for name, values in places.items()},
            "runs": curve.runs[at],
            "value": point.value,
            "se": curve.point_error(at),
            "low": point.low,
            "high": point.high,
            "predicted": float(line.at(np.array(x, dtype=float))) if line and x > 0 else math.nan,
            **local.columns("local_slope"),
            "slope_from_here": alone.line(onward, curve.logs[:1])[1, 0],
        }
        reason = next((reason for reason, points in left_out.items() if points[at]), "")
        best = {"best": tuning.best[at], "tied": tuning.tied[at]} if tuning else {}
        yield beside(row, best | {"weight": curve.weights[at], "left_out": reason})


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
    labels = list(dict.fromkeys(fit.group.labels[across] for fit in fits))
    chosen = None if reference is None else reference_of(reference, across, labels)

    def others(fit: Fit) -> tuple[Any, ...]:
        return fit.of, fit.along, *labels_apart_from(fit.group, [across]).values()

    bases = grouped((fit for fit in fits if chosen in (None, fit.group.labels[across])), others)
    pairs = ((fit, bases.get(others(fit), [fit])[0]) for fit in fits)
    rows = [_comparison(fit, base, across) for fit, base in pairs if base is not fit]
    return with_convergence(pd.DataFrame([row for row in rows if row]))


def with_convergence(frame: pd.DataFrame) -> pd.DataFrame:
    """Give the column `converged` a type that can say that it was not checked."""
    is_open = "converged" in frame and frame["converged"].isna().any()
    return frame.astype({"converged": "boolean"}) if is_open else frame


def _comparison(fit: Fit, base: Fit, across: str) -> dict[str, Any]:
    """The difference of the two curves' logs is fitted as one curve."""
    is_comparable = np.array_equal(fit.curve.positions, base.curve.positions, equal_nan=True)
    points = np.intersect1d(fit.curve.usable, base.curve.usable)
    if not (is_comparable and len(points)):
        return {}
    others = ~np.isin(np.arange(len(fit.curve.x)), points)
    curve, other = (replace(each.curve, excluded=others) for each in (fit, base))
    with np.errstate(all="ignore"):
        if curve.errors_from == other.errors_from == SEEDS:
            logs = Replicates(*np.subtract(curve.all_logs, other.all_logs))
            difference = replace(curve, other_logs=logs)
            slope_difference = difference.slope
            constant_ratio = difference.summary(np.exp(difference.final_logs))
        else:  # nothing shows how the two curves' errors go together
            slope_difference = Interval(curve.slope.value - other.slope.value)
            constant_ratio = Interval((curve.points / other.points)[curve.sound[-1]])
    if NOT_A_POWER_LAW in (fit.verdict, base.verdict) and curve.is_averaged:
        slope_difference = Interval(math.nan)
    checks = (fit.converged, base.converged)
    is_predicted = not (fit.convergence.has_a_remainder or base.convergence.has_a_remainder)
    predicted = fit.predicted_constant / base.predicted_constant if is_predicted else math.nan
    return {
        **fit_labels(fit),
        "against": base.group.labels[across],
        **slope_difference.columns("slope_difference"),
        **constant_ratio.columns("constant_ratio"),
        "predicted_ratio": predicted,
        "converged": False if False in checks else checks[0] and checks[1],
    }
