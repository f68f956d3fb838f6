"""Questions beyond the slope: the theorem's own statement, the effect of m, and where the error comes from."""

import math

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from cdrate.experiments.cd.results.convergence import gap_to_limit
from cdrate.rates.bootstrap import MEDIAN
from cdrate.rates.fit import Fit
from cdrate.rates.groups import Group


def exceedance_table(
    groups: list[Group], of: str, gamma: float | None = None, K: float | None = None
) -> pd.DataFrame:
    rows = []
    for group in groups:
        exponent = group.source.about.theory.get("gamma", 0.25) if gamma is None else gamma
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
                "constant_ratio": np.exp(
                    (fit.curve.logs - first.curve.logs)[:, points].mean(axis=1)
                ),
            }
        row = {**fit.group.labels, "of": fit.of, "against": first.group.labels[across]}
        for name, values in estimates.items():
            row |= fit.curve.summary(values).columns(name)
        row["predicted_ratio"] = fit.predicted_constant / first.predicted_constant
        rows.append(row | {"converged": "not-converged" not in (fit.verdict, first.verdict)})
    return pd.DataFrame(rows)


def split_table(groups: list[Group]) -> pd.DataFrame:
    rows = []
    for group in groups:
        parts = {
            "delta": group.values("delta"),
            "sampling": group.values("delta_mle"),
            "cd_against_mle": np.linalg.norm(
                group.values("theta_limit") - group.values("theta_mle"), axis=2
            ),
            "optimisation": gap_to_limit(group),
        }
        medians = {name: MEDIAN.of(values) for name, values in parts.items()}
        floors = {entry["n"]: entry.get("floor") for entry in group.theory.get("by_n", [])}
        for at in np.flatnonzero(group.done.any(axis=1)):
            floor = floors.get(group.x[at])
            row = {
                **group.labels,
                "n": group.x[at],
                **{name: values[at] for name, values in medians.items()},
            }
            rows.append(row | {"predicted_floor": math.nan if floor is None else floor})
    return pd.DataFrame(rows)
