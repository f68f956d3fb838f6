"""Questions beyond the slope: the theorem's own statement, the effect of m, and where the error comes from."""

import math

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import betaincinv

from cdrate.experiments.cd.results.convergence import MEDIAN, gap_to_limit
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import in_range, under
from cdrate.rates.fit import Fit, Names, fits_of, warn_about
from cdrate.rates.groups import Group, groups_of


def exceedance(
    dataset: xr.Dataset, of: str = "delta", *, gamma: float | None = None, K: float | None = None
) -> pd.DataFrame:
    """P(delta_n >= K n^(-(1 - 2 gamma)/3)) at each n, with exact 95% intervals: statement (8).

    `gamma` defaults to the study's. The proof's K_m is far too large ever to be exceeded, so K defaults to the
    value that half of a group's runs exceed at its smallest n. `probability_K_m` uses K_m, where it exists.
    """
    warn_about(dataset)
    for name, value, limits in (("gamma", gamma, {"least": 0, "below": 0.5}), ("K", K, {"above": 0})):
        if value is not None:
            with under(name):
                in_range(value, **limits)
    return exceedance_table(groups_of(dataset, of), of, gamma, K)


def exceedance_table(groups: list[Group], of: str, gamma: float | None = None, K: float | None = None) -> pd.DataFrame:
    rows = []
    for group in groups:
        exponent = group.source.theory.get("gamma", 0.25) if gamma is None else gamma
        scaled = group.values(of) * group.x[:, None] ** ((1 - 2 * exponent) / 3)
        medians = MEDIAN.of(scaled)
        constant = K or next(iter(medians[np.isfinite(medians)]), math.nan)
        proven = group.theory.get("constants", {})
        theorem = proven.get("K_m") if proven.get("scope") != "local" else None
        for n, row in zip(group.x, scaled, strict=True):
            if (runs := int(np.count_nonzero(~np.isnan(row)))) and not math.isnan(constant):
                over = int((row >= constant).sum())
                rows.append(
                    {
                        **group.labels,
                        "of": of,
                        "n": n,
                        "gamma": exponent,
                        "K": constant,
                        "runs": runs,
                        "probability": over / runs,
                        "low": betaincinv(over, runs - over + 1, 0.025) if over else 0.0,
                        "high": betaincinv(over + 1, runs - over, 0.975) if over < runs else 1.0,
                        "K_m": theorem or math.nan,
                        "probability_K_m": (row >= theorem).sum() / runs if theorem else math.nan,
                    }
                )
    return pd.DataFrame(rows)


def compare_rates(
    dataset: xr.Dataset, of: Names = None, *, across: str = "m", statistic: str | float | None = None
) -> pd.DataFrame:
    """Each value of `across` against its first: the difference of slopes and the ratio of constants.

    Both are paired, as the same resample of seeds serves both groups. The ratio is the geometric mean over n
    of the ratio of the statistics, which is the ratio of the constants if the slopes are equal.
    """
    warn_about(dataset)
    if across not in dataset.dims or across in ("n", "seed"):
        raise InputError(f"there is no dimension {across!r} to compare across")
    if dataset.sizes[across] < 2:
        raise InputError(f"{across} has only one value; add another to the study")
    return comparison_table(fits_of(dataset, of, statistic), across)


def comparison_table(fits: list[Fit], across: str) -> pd.DataFrame:
    rows, references = [], dict[tuple[object, ...], Fit]()
    for fit in fits:
        others = tuple(label for name, label in fit.group.labels.items() if name != across)
        first = references.setdefault((fit.of, *others), fit)
        points = np.intersect1d(fit.curve.usable, first.curve.usable)
        if first is fit or not len(points):
            continue
        with np.errstate(all="ignore"):
            estimates = {
                "slope_difference": fit.curve.line(points)[0] - first.curve.line(points)[0],
                "constant_ratio": np.exp((fit.curve.logs - first.curve.logs)[:, points].mean(axis=1)),
            }
        row = {**fit.group.labels, "of": fit.of, "against": first.group.labels[across]}
        for name, values in estimates.items():
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), fit.curve.summary(values), strict=True))
        row["predicted_ratio"] = fit.predicted_constant / first.predicted_constant
        rows.append(row | {"converged": "not-converged" not in (fit.verdict, first.verdict)})
    return pd.DataFrame(rows)


def split_error(dataset: xr.Dataset) -> pd.DataFrame:
    """Median lengths of the three terms of theta_bar - theta*: sampling (MLE less truth), CD against the MLE
    (limit less MLE) and unfinished optimisation (average less limit). Lengths need not add up."""
    warn_about(dataset)
    return split_table(groups_of(dataset, "delta"))


def split_table(groups: list[Group]) -> pd.DataFrame:
    rows = []
    for group in groups:
        parts = {
            "delta": group.values("delta"),
            "sampling": group.values("delta_mle"),
            "cd_against_mle": np.linalg.norm(group.values("theta_limit") - group.values("theta_mle"), axis=2),
            "optimisation": gap_to_limit(group),
        }
        medians = {name: MEDIAN.of(values) for name, values in parts.items()}
        floors = {entry["n"]: entry.get("floor") for entry in group.theory.get("by_n", [])}
        for at in np.flatnonzero(group.done.any(axis=1)):
            floor = floors.get(group.x[at])
            row = {**group.labels, "n": group.x[at], **{name: values[at] for name, values in medians.items()}}
            rows.append(row | {"predicted_floor": math.nan if floor is None else floor})
    return pd.DataFrame(rows)
