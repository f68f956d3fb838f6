"""Questions beyond the slope: the theorem's own statement, the effect of m, and where the error comes from."""

import math

import numpy as np
import pandas as pd

from cdrate.experiments.parametric.convergence import Runs, theory_of_point
from cdrate.experiments.parametric.losses import estimates_in
from cdrate.rates.bootstrap import share_interval
from cdrate.rates.groups import Group
from cdrate.rates.statistics import MEDIAN

DEFAULT_GAMMA = 0.25


def exceedance_table(
    groups: list[Group], of: str, gamma: float | None = None, K: float | None = None
) -> pd.DataFrame:
    rows = []
    for group in groups:
        exponent = group.source.about.theory.get("gamma", DEFAULT_GAMMA) if gamma is None else gamma
        scaled = group.values(of) * group.x[:, None] ** ((1 - 2 * exponent) / 3)
        medians = MEDIAN.of(scaled)
        constant = K or next(iter(medians[np.isfinite(medians)]), math.nan)
        proven = group.theory.get("constants", {})
        theorem = proven.get("K_m") if proven.get("scope") != "local" else None
        for n, row in zip(group.x, scaled, strict=True):
            runs = int(np.count_nonzero(~np.isnan(row)))
            if runs == 0 or math.isnan(constant):
                continue
            over = int((row >= constant).sum())
            low, high = map(float, share_interval(over, runs))
            rows.append(
                {
                    **group.labels,
                    "of": of,
                    "n": n,
                    "gamma": exponent,
                    "K": constant,
                    "runs": runs,
                    "probability": over / runs,
                    "low": low,
                    "high": high,
                    "K_m": theorem or math.nan,
                    "probability_K_m": (row >= theorem).sum() / runs if theorem else math.nan,
                }
            )
    return pd.DataFrame(rows)


def split_table(groups: list[Group]) -> pd.DataFrame:
    rows = []
    for group in groups:
        limit_less_mle = estimates_in(group, "theta_limit") - estimates_in(group, "theta_mle")
        parts = {
            "delta": group.values("delta"),
            "sampling": group.values("delta_mle"),
            "cd_against_mle": np.linalg.norm(limit_less_mle, axis=2),
            "optimisation": Runs(group).gaps(),
        }
        medians = {name: MEDIAN.of(values) for name, values in parts.items()}
        for at in np.flatnonzero(group.done.any(axis=1)).tolist():
            floor = theory_of_point(group, at).get("floor")
            rows.append(
                {
                    **group.labels,
                    "n": group.x[at],
                    **{name: values[at] for name, values in medians.items()},
                    "predicted_floor": math.nan if floor is None else floor,
                }
            )
    return pd.DataFrame(rows)
