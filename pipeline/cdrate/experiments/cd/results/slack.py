"""How much room each inequality of the proof has on real runs."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Floats
from cdrate.rates.bootstrap import MEDIAN
from cdrate.rates.groups import Group

# The name of a check; for each run, the observed side and the bound; and why the bound says nothing, if so.
Check = tuple[str, Floats, Floats | float, str]


def slack_table(groups: list[Group]) -> pd.DataFrame:
    rows = []
    for group in groups:
        names = [
            str(name)
            for name, variable in group.source.dataset.items()
            if set(variable.dims) >= {"n", "seed"}
        ]
        values = {
            name: group.values(name) for name in names if not name.startswith(("theta", "reason"))
        }
        for at in np.flatnonzero((group.done & ~group.failed).any(axis=1)):
            runs = {name: table[at] for name, table in values.items()}
            meets = (runs["mle_deviation"] < 1) & (runs["kernel_deviation"] < 1)
            for check, observed, bound, vacuous in _checks(group, group.x[at], runs):
                bounds = np.broadcast_to(bound, observed.shape)
                slack = observed - bounds if ">=" in check else bounds - observed
                known = ~np.isnan(slack)
                medians = MEDIAN.of(np.array([observed, bounds, slack]))
                rows.append(
                    {
                        **group.labels,
                        "n": group.x[at],
                        "check": check,
                        "runs": int(known.sum()),
                        "holds": float(np.mean(slack[known] >= -1e-15))
                        if known.any()
                        else math.nan,
                        **dict(zip(("observed", "bound", "slack"), medians, strict=True)),
                        "violations_under_12_13": int(np.sum(meets & (slack < -1e-15))),
                        "vacuous": vacuous,
                    }
                )
    return pd.DataFrame(rows)


def _pick(scores: Floats, *series: Floats) -> list[Floats]:
    """Each run's values at the checkpoint of its highest score."""
    at = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=1)
    return [values[np.arange(len(at)), at] for values in series]


def _last(series: Floats) -> Floats:
    return _pick(np.where(np.isnan(series), np.nan, np.arange(series.shape[1])), series)[0]


def _checks(group: Group, n: int, runs: dict[str, Floats]) -> Iterator[Check]:
    theory = group.source.about.theory
    constants, beta = group.theory.get("constants", {}), theory["beta"]
    entry: dict[str, Any] = next(
        (entry for entry in group.theory.get("by_n", []) if entry["n"] == n), {}
    )
    a, b = constants.get("a_m") or math.nan, entry.get("b_nm") or math.nan
    no_ball = "" if a > 0 else "a_m <= 0: the theorem does not cover this m"
    no_ball = no_ball or (
        "the ball covers all of Theta" if beta * b / a >= constants["diameter"] else ""
    )
    yield "(12) MLE near the truth", runs["mle_deviation"], 1.0, ""
    yield "(13) kernel means near theirs", runs["kernel_deviation"], 1.0, ""
    bias, most = _pick(
        runs["gradient_bias"] / runs["gradient_bias_bound"],
        runs["gradient_bias"],
        runs["gradient_bias_bound"],
    )
    longest = 2 * math.sqrt(group.source.dataset.sizes["param"]) * constants.get("C", math.nan)
    yield (
        "(14) gradient bias",
        bias,
        most,
        "the bound exceeds any gradient" if MEDIAN.of(most[None])[0] >= longest else "",
    )
    drift, allowed = _pick(runs["drift"] - runs["drift_bound"], runs["drift"], runs["drift_bound"])
    promises = (runs["drift_bound"] < 0).any()
    yield (
        "(15) one-step drift",
        drift,
        allowed,
        "" if promises else "it promises a decrease at no checkpoint",
    )
    for equation, name in (("(22) Y", "expected_y"), ("(23) Z", "expected_z")):
        never = "no run was in this region at a checkpoint" if np.isnan(runs[name]).all() else ""
        yield (
            f"{equation} falls on average",
            _pick(runs[name], runs[name])[0],
            0.0,
            no_ball or never,
        )
    for equation, name in (("(18) sum of Y", "martingale_y"), ("(19) sum of Z", "martingale_z")):
        yield f"{equation} over sum of eta", _last(runs[name]), 0.0, no_ball
    least = 4 * beta * (beta - 1) / (4 * beta * (beta - 1) + 1)
    yield "(20) time in the ball >= bound", _last(runs["ball_time"]), least, no_ball
    steps = entry.get("steps", math.nan)
    unbounded = "" if group.setting("boundary") == "freeze" else "the boundary rule is not freeze"
    yield "last freeze in the first half of the run", runs["last_freeze"], steps / 2, unbounded
