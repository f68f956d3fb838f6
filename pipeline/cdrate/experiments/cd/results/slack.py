"""How much room each inequality of the proof has on real runs."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cdrate.experiments.cd.variables import PROOF
from cdrate.experiments.parametric.convergence import Runs
from cdrate.foundation.arrays import Floats, Mask
from cdrate.rates.groups import Group
from cdrate.rates.statistics import MEDIAN

ROUNDING = 1e-15
NOT_COVERED = "a_m <= 0: the theorem does not cover this m"
NEEDED = ("delta", "last_freeze", *(variable.name for variable in PROOF))


def least_ball_time(beta: float) -> float:
    """The right side of (20)."""
    return 4 * beta * (beta - 1) / (4 * beta * (beta - 1) + 1)


def slack_table(groups: list[Group]) -> pd.DataFrame:
    rows = []
    for group in groups:
        values = {name: group.values(name) for name in NEEDED}
        for at in np.flatnonzero((group.done & ~group.failed).any(axis=1)).tolist():
            runs = {name: table[at] for name, table in values.items()}
            place = {**group.labels, "n": group.x[at]}
            rows += [place | row for row in _checks(group, at, runs)]
    return pd.DataFrame(rows)


def _row(
    meets: Mask, name: str, observed: Floats, bound: Floats | float, idle: str = "", sign: int = 1
) -> dict[str, Any]:
    """`idle` is why the bound says nothing, if so. A lower bound has the sign -1."""
    bounds = np.broadcast_to(bound, observed.shape)
    slack = sign * (bounds - observed)
    known = slack[~np.isnan(slack)]
    observed, bound, room = MEDIAN.of(np.array([observed, bounds, slack]))
    return {
        "check": name,
        "runs": len(known),
        "holds": float(np.mean(known >= -ROUNDING)) if len(known) else math.nan,
        "observed": observed,
        "bound": bound,
        "slack": room,
        "violations_under_12_13": int(np.sum(meets & (slack < -ROUNDING))),
        "vacuous": idle,
    }


def _pick(scores: Floats, *series: Floats) -> list[Floats]:
    """Each run's values at the checkpoint of its highest score."""
    at = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=1)
    return [values[np.arange(len(at)), at] for values in series]


def _last(series: Floats) -> Floats:
    return _pick(np.where(np.isnan(series), np.nan, np.arange(series.shape[1])), series)[0]


def _checks(group: Group, at: int, runs: dict[str, Floats]) -> Iterator[dict[str, Any]]:
    theory = group.source.about.theory
    constants = group.theory.get("constants", {})
    entry = Runs(group).expected[at]
    a = constants.get("a_m") or math.nan
    ball = theory["beta"] * (entry.get("b_nm") or math.nan) / a
    no_ball = NOT_COVERED
    if a > 0:
        no_ball = "the ball covers all of Theta" if ball >= constants["diameter"] else ""

    check = partial(_row, (runs["mle_deviation"] < 1) & (runs["kernel_deviation"] < 1))
    yield check("(12) MLE near the truth", runs["mle_deviation"], 1.0)
    yield check("(13) kernel means near theirs", runs["kernel_deviation"], 1.0)
    shares = runs["gradient_bias"] / runs["gradient_bias_bound"]
    bias, most = _pick(shares, runs["gradient_bias"], runs["gradient_bias_bound"])
    longest = 2 * math.sqrt(group.source.dataset.sizes["param"]) * constants.get("C", math.nan)
    idle = "the bound exceeds any gradient" if MEDIAN.of(most[None])[0] >= longest else ""
    yield check("(14) gradient bias", bias, most, idle)
    drift, allowed = _pick(runs["drift"] - runs["drift_bound"], runs["drift"], runs["drift_bound"])
    idle = "" if (runs["drift_bound"] < 0).any() else "it promises a decrease at no checkpoint"
    yield check("(15) one-step drift", drift, allowed, idle)
    for equation, name in (("(22) Y", "expected_y"), ("(23) Z", "expected_z")):
        never = "no run was in this region at a checkpoint" if np.isnan(runs[name]).all() else ""
        (highest,) = _pick(runs[name], runs[name])
        yield check(f"{equation} falls on average", highest, 0.0, no_ball or never)
    for equation, name in (("(18) sum of Y", "martingale_y"), ("(19) sum of Z", "martingale_z")):
        yield check(f"{equation} over sum of eta", _last(runs[name]), 0.0, no_ball)
    least = least_ball_time(theory["beta"])
    yield check("(20) time in the ball >= bound", _last(runs["ball_time"]), least, no_ball, -1)
    idle = "" if group.setting("boundary") == "freeze" else "the boundary rule is not freeze"
    half = entry.get("steps", math.nan) / 2
    yield check("last freeze in the first half of the run", runs["last_freeze"], half, idle)

    # The two conclusions: the paper's, and the one that docs/theory.md draws from (15).
    root_n = float(group.x[at]) ** (theory["gamma"] - 0.5)
    K_m = constants.get("K_m") or math.nan
    direct = K_m - constants["diameter"] / 4 + 1 if a > 0 else math.nan
    bounds = {
        "(8) delta <= K_m n^((2 gamma - 1)/3)": K_m * root_n ** (2 / 3),
        "direct: delta <= K_direct n^(gamma - 1/2)": direct * root_n,
    }
    for name, bound in bounds.items():
        is_idle = bound >= constants.get("diameter", math.inf)
        idle = "the bound exceeds Theta's diameter" if is_idle else ""
        yield check(name, runs["delta"], bound, idle if a > 0 else NOT_COVERED)
