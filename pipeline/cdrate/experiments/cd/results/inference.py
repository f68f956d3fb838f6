"""Questions beyond the slope: the theorem's own statement, the effect of m, and where the error comes from."""

import math

import numpy as np
import pandas as pd

from cdrate.experiments.parametric.convergence import Runs
from cdrate.experiments.parametric.losses import estimates_in
from cdrate.rates.bootstrap import share_interval
from cdrate.rates.frames import stacked
from cdrate.rates.groups import Group
from cdrate.rates.statistics import MEDIAN

DEFAULT_GAMMA = 0.25


def exceedance_table(
    groups: list[Group], of: str, gamma: float | None = None, K: float | None = None
) -> pd.DataFrame:
    return stacked(_exceedance(group, of, gamma, K) for group in groups)


def _exceedance(group: Group, of: str, gamma: float | None, K: float | None) -> pd.DataFrame:
    gamma = group.source.about.theory.get("gamma", DEFAULT_GAMMA) if gamma is None else gamma
    scaled = group.values(of) * group.x[:, None] ** ((1 - 2 * gamma) / 3)
    medians = MEDIAN.of(scaled)
    K = K or next(iter(medians[np.isfinite(medians)]), math.nan)
    proven = group.theory.get("constants", {})
    K_m = proven.get("K_m") if proven.get("scope") != "local" else None
    runs = np.count_nonzero(~np.isnan(scaled), axis=1)
    over = (scaled >= K).sum(axis=1)
    frame = pd.DataFrame(group.labels | {"of": of, "n": group.x, "gamma": gamma, "K": K})
    frame["runs"] = runs
    frame["probability"] = over / frame["runs"]
    frame["low"], frame["high"] = share_interval(over, runs)
    frame["K_m"] = K_m or math.nan
    frame["probability_K_m"] = (scaled >= K_m).sum(axis=1) / frame["runs"] if K_m else math.nan
    return frame[(runs > 0) & ~np.isnan(K)]


def split_table(groups: list[Group]) -> pd.DataFrame:
    return stacked(map(_split, groups))


def _split(group: Group) -> pd.DataFrame:
    runs = Runs(group)
    limit_less_mle = estimates_in(group, "theta_limit") - estimates_in(group, "theta_mle")
    columns = {
        "n": group.x,
        "delta": runs.median("delta"),
        "sampling": runs.median("delta_mle"),
        "cd_against_mle": MEDIAN.of(np.linalg.norm(limit_less_mle, axis=2)),
        "optimisation": MEDIAN.of(runs.gaps()),
        "predicted_floor": np.array([entry.get("floor") for entry in runs.expected], dtype=float),
    }
    return pd.DataFrame(group.labels | columns)[group.done.any(axis=1)]
