"""The rate table: one fit for each variable and group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from cdrate.experiments.cd.results.convergence import Convergence, convergence
from cdrate.families.estimates import REASONS
from cdrate.foundation.errors import InputError, warn
from cdrate.inputs.settings import as_real, in_range, under
from cdrate.rates.bootstrap import Statistic, interval, standard_error
from cdrate.rates.completeness import warn_if_incomplete
from cdrate.rates.curve import FEWEST_SEEDS, LACK_OF_FIT_LEVEL, Curve
from cdrate.rates.groups import Group, array_name, as_dataset, groups_of

BOUND = -1 / 3
Data = xr.Dataset | xr.DataArray
Names = str | Sequence[str] | None


class Claim(NamedTuple):
    """What a theorem says, and so what a fit of its experiment tests unless told otherwise."""

    variables: tuple[str, ...]
    statistic: str
    along: str
    bound: float


CD_CLAIM = Claim(("delta", "delta_limit"), "median", "n", BOUND)
SPD_CLAIM = Claim(("squared_gradient",), "mean", "M", -1.0)


@dataclass(frozen=True, eq=False)
class Fit:
    group: Group
    of: str
    curve: Curve
    bound: float
    level: float

    @cached_property
    def convergence(self) -> Convergence:
        if self.of == "delta":
            return convergence(self.group)
        exact = self.of in ("delta_limit", "delta_mle", "delta_mple") and self.group.has("done")
        return Convergence("exact" if exact else "none", np.full(len(self.curve.x), np.nan))

    @cached_property
    def verdict(self) -> str:
        return "not-converged" if self.convergence.unconverged.any() else self.curve.verdict(self.bound, self.level)

    @property
    def levels_off(self) -> bool:
        """Whether the curve has reached a floor that explains nearly all of the line's lack of fit."""
        record, curve = self.record, self.curve
        if self.verdict == "not-converged" or not (record["floor_c_low"] > 0 and curve.lack_of_fit < LACK_OF_FIT_LEVEL):
            return False
        x, y = curve.x[curve.usable].astype(float), curve.estimates[0, curve.usable]
        models = (
            record["constant"] * x ** record["slope"],
            record["floor_a"] * x ** -record["floor_b"] + record["floor_c"],
        )
        line_misfit, floor_misfit = (np.sum(np.log(model / y) ** 2) for model in models)
        return bool(record["floor_c"] >= y[-1] / 10 and floor_misfit < line_misfit / 5)

    @property
    def predicted_constant(self) -> float:
        """Of the line that the sandwich covariance predicts, whose slope is -1/2."""
        scaled = self.group.theory.get("sandwich", {}).get("sqrt_n_delta", {})
        return scaled.get(self.curve.statistic.name, math.nan) if self.of in ("delta", "delta_limit") else math.nan

    @cached_property
    def record(self) -> dict[str, Any]:
        curve, points = self.curve, self.curve.usable
        slopes, intercepts = curve.line(points)
        with np.errstate(over="ignore"):
            estimates = {"slope": slopes, "constant": np.exp(intercepts)}
        record = {**self.group.labels, "of": self.of, "statistic": curve.statistic.name}
        for name, values in estimates.items():
            record |= dict(zip((name, f"{name}_low", f"{name}_high"), curve.summary(values, self.level), strict=True))
        a, b, c = curve.floor_model()
        return record | {
            "slope_se": standard_error(slopes[1:]) if curve.has_intervals else math.nan,
            "verdict": self.verdict,
            "convergence_checked": self.convergence.check != "none",
            "convergence_check": self.convergence.check,
            "predicted_constant": self.predicted_constant,
            **self._envelopes(),
            **self._counts(),
            "points": len(points),
            "lack_of_fit_p": curve.lack_of_fit,
            "slope_without_smallest": float(curve.line(points[1:])[0][0]),
            "floor_a": float(a[0]),
            "floor_b": float(b[0]),
            **dict(zip(("floor_c", "floor_c_low", "floor_c_high"), curve.summary(c, self.level), strict=True)),
            "note": "; ".join(self._notes()),
        }

    def _envelopes(self) -> dict[str, float]:
        """The least K for which K x^bound covers the statistic, and every finite run."""
        curve, positive = self.curve, self.curve.x > 0
        scale = curve.x[positive, None].astype(float) ** -self.bound
        covered = {
            "envelope": curve.estimates[0, positive, None] * scale,
            "envelope_all_runs": curve.values[positive] * scale,
        }
        return {
            name: float(np.max(v[np.isfinite(v)])) if np.isfinite(v).any() else math.nan for name, v in covered.items()
        }

    def _counts(self) -> dict[str, int]:
        group, values = self.group, self.curve.values
        masks = {
            "attempted": group.done,
            "used": np.isfinite(values),
            "infinite": np.isinf(values),
            "undetermined": np.isnan(values) & group.done & ~group.failed,
            "failed": group.failed,
            "pending": group.pending,
        }
        return {name: int(mask.sum()) for name, mask in masks.items()}

    def _notes(self) -> list[str]:
        curve, group, along, notes = self.curve, self.group, self.group.source.along, []
        if len(left_out := np.setdiff1d(np.flatnonzero(curve.runs), curve.usable)):
            sizes = ", ".join(f"{x:g}" for x in curve.x[left_out])
            notes.append(f"{along} = {sizes} left out of the line: too few runs, or no finite, positive statistic")
        if self.convergence.check == "limit" and (np.isnan(self.convergence.ratios) & (curve.runs > 0)).any():
            notes.append("at some n most datasets have no finite limit, so delta there only reflects the horizon")
        if self.convergence.check == "movement":
            notes.append("with no exact limit, convergence was judged from how far runs still move: a weaker check")
        if self.of == "delta" and group.setting("method") == "online":
            notes.append("a single pass has no limit to converge to, so this is its error as it stands")
        if group.has(status := f"{self.of.removeprefix('delta_')}_status"):
            counts = group.flag_counts(status)
            notes += [f"{REASONS[key]} ({count:,} runs)" for key, count in counts.items() if key != "found"]
        return notes


def fits_of(
    data: Data,
    of: Names = None,
    statistic: str | float | None = None,
    along: str | None = None,
    bound: float | None = None,
    level: float = 0.95,
) -> list[Fit]:
    dataset = as_dataset(data)
    claim = SPD_CLAIM if "squared_gradient" in dataset and "M" in dataset.coords else CD_CLAIM
    summary = Statistic.parse(claim.statistic if statistic is None else statistic)
    with under("level"):
        in_range(level, above=0, below=1)
    with under("bound"):
        bound = claim.bound if bound is None else as_real(bound)
    if isinstance(data, xr.DataArray):
        names = [array_name(data)]
    elif of is None:
        if dataset.attrs.get("experiment") == "training":
            raise InputError("a training study has no rate to fit; `cdrate fit STORE` prints its log-likelihoods")
        names = [name for name in claim.variables if name in dataset] or [str(name) for name in dataset][:1]
    else:
        names = [of] if isinstance(of, str) else list(of)
    if not names:
        raise InputError("there is no variable to fit")
    return [
        Fit(group, name, Curve(group.x, group.values(name), summary), bound, level)
        for name in names
        for group in groups_of(dataset, name, along or claim.along)
    ]


def fit_rate(
    data: Data,
    of: Names = None,
    *,
    statistic: str | float | None = None,
    along: str | None = None,
    bound: float | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Regress the log of a statistic over seeds on log n, for each variable and group.

    `data` is a store's Dataset, or any DataArray with the dimensions `along` and `seed`. `statistic` is
    "median", "mean", "rms" or a quantile. The verdict compares the slope's interval with `bound`. The defaults
    are the median of `delta` and `delta_limit` along n, against -1/3; for a study of SPD's rate, the mean of
    `squared_gradient` along M, against -1.
    """
    warn_about(data)
    return rate_table(fits_of(data, of, statistic, along, bound, level))


def rate_curve(
    data: Data, of: Names = None, *, statistic: str | float | None = None, along: str | None = None
) -> pd.DataFrame:
    """The points behind each fit: the statistic at each n with its standard error, and the slopes from there."""
    warn_about(data)
    return curve_table(fits_of(data, of, statistic, along))


def warn_about(data: Data) -> None:
    if isinstance(data, xr.Dataset):
        warn_if_incomplete(data)
    elif getattr(data, "name", None) == "delta" and "long_name" in data.attrs:
        warn("a bare array cannot show whether its runs converged; pass the whole Dataset, as in fit_rate(ds)")


def rate_table(fits: list[Fit]) -> pd.DataFrame:
    return pd.DataFrame([fit.record for fit in fits])


def curve_table(fits: list[Fit]) -> pd.DataFrame:
    rows = []
    for fit in fits:
        curve = fit.curve
        for at in np.flatnonzero(curve.runs):
            replicates, enough = curve.estimates[1:, at], curve.runs[at] >= FEWEST_SEEDS
            onward = curve.usable[curve.usable >= at] if at in curve.usable else curve.usable[:0]
            local = curve.summary(curve.line(onward[:2])[0])
            rows.append(
                {
                    **fit.group.labels,
                    "of": fit.of,
                    fit.group.source.along: curve.x[at],
                    "runs": curve.runs[at],
                    "value": curve.estimates[0, at],
                    "se": standard_error(replicates) if enough else math.nan,
                    **dict(zip(("low", "high"), interval(replicates) if enough else (math.nan,) * 2, strict=True)),
                    "predicted": fit.predicted_constant / math.sqrt(curve.x[at]) if curve.x[at] > 0 else math.nan,
                    **dict(zip(("local_slope", "local_slope_low", "local_slope_high"), local, strict=True)),
                    "slope_from_here": curve.line(onward)[0][0],
                }
            )
    return pd.DataFrame(rows)
