"""How much room each inequality of the proof has on real runs."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cdrate.experiments.cd.variables import PROOF
from cdrate.experiments.parametric.convergence import theory_of_point
from cdrate.foundation.arrays import Floats, Mask
from cdrate.rates.groups import Group
from cdrate.rates.statistics import MEDIAN

ROUNDING = 1e-15
NOT_COVERED = "a_m <= 0: the theorem does not cover this m"
NEEDED = ("delta", "last_freeze", *(variable.name for variable in PROOF))


class Check(NamedTuple):
    name: str
    observed: Floats  # for each run
    bound: Floats | float
    vacuous: str = ""  # why the bound says nothing, if so
    is_lower_bound: bool = False


def least_ball_time(beta: float) -> float:
    """The right side of (20)."""
    return 4 * beta * (beta - 1) / (4 * beta * (beta - 1) + 1)


def slack_table(groups: list[Group]) -> pd.DataFrame:
    rows = []
    for group in groups:
        values = {name: group.values(name) for name in NEEDED}
        for at in np.flatnonzero((group.done & ~group.failed).any(axis=1)).tolist():
            runs = {name: table[at] for name, table in values.items()}
            meets = (runs["mle_deviation"] < 1) & (runs["kernel_deviation"] < 1)
            place = {**group.labels, "n": group.x[at]}
            rows += [place | _row(check, meets) for check in _checks(group, at, runs)]
    return pd.DataFrame(rows)


def _row(check: Check, meets: Mask) -> dict[str, Any]:
    bounds = np.broadcast_to(check.bound, check.observed.shape)
    slack = check.observed - bounds if check.is_lower_bound else bounds - check.observed
    known = slack[~np.isnan(slack)]
    observed, bound, room = MEDIAN.of(np.array([check.observed, bounds, slack]))
    return {
        "check": check.name,
        "runs": len(known),
        "holds": float(np.mean(known >= -ROUNDING)) if len(known) else math.nan,
        "observed": observed,
        "bound": bound,
        "slack": room,
        "violations_under_12_13": int(np.sum(meets & (slack < -ROUNDING))),
        "vacuous": check.vacuous,
    }


def _pick(scores: Floats, *series: Floats) -> list[Floats]:
    """Each run's values at the checkpoint of its highest score."""
    at = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=1)
    return [values[np.arange(len(at)), at] for values in series]


def _last(series: Floats) -> Floats:
    return _pick(np.where(np.isnan(series), np.nan, np.arange(series.shape[1])), series)[0]


def _checks(group: Group, at: int, runs: dict[str, Floats]) -> Iterator[Check]:
    theory = group.source.about.theory
    constants = group.theory.get("constants", {})
    entry = theory_of_point(group, at)
    a = constants.get("a_m") or math.nan
    ball = theory["beta"] * (entry.get("b_nm") or math.nan) / a
    no_ball = NOT_COVERED
    if a > 0:
        no_ball = "the ball covers all of Theta" if ball >= constants["diameter"] else ""

    yield Check("(12) MLE near the truth", runs["mle_deviation"], 1.0)
    yield Check("(13) kernel means near theirs", runs["kernel_deviation"], 1.0)
    shares = runs["gradient_bias"] / runs["gradient_bias_bound"]
    bias, most = _pick(shares, runs["gradient_bias"], runs["gradient_bias_bound"])
    longest = 2 * math.sqrt(group.source.dataset.sizes["param"]) * constants.get("C", math.nan)
    idle = "the bound exceeds any gradient" if MEDIAN.of(most[None])[0] >= longest else ""
    yield Check("(14) gradient bias", bias, most, idle)
    drift, allowed = _pick(runs["drift"] - runs["drift_bound"], runs["drift"], runs["drift_bound"])
    idle = "" if (runs["drift_bound"] < 0).any() else "it promises a decrease at no checkpoint"
    yield Check("(15) one-step drift", drift, allowed, idle)
    for equation, name in (("(22) Y", "expected_y"), ("(23) Z", "expected_z")):
        never = "no run was in this region at a checkpoint" if np.isnan(runs[name]).all() else ""
        (highest,) = _pick(runs[name], runs[name])
        yield Check(f"{equation} falls on average", highest, 0.0, no_ball or never)
    for equation, name in (("(18) sum of Y", "martingale_y"), ("(19) sum of Z", "martingale_z")):
        yield Check(f"{equation} over sum of eta", _last(runs[name]), 0.0, no_ball)
    least = least_ball_time(theory["beta"])
    yield Check("(20) time in the ball >= bound", _last(runs["ball_time"]), least, no_ball, True)
    idle = "" if group.setting("boundary") == "freeze" else "the boundary rule is not freeze"
    half = entry.get("steps", math.nan) / 2
    yield Check("last freeze in the first half of the run", runs["last_freeze"], half, idle)

    # The two conclusions: the paper's, and the one that docs/theory.md draws from (15).
    root_n = float(group.x[at]) ** (theory["gamma"] - 0.5)
    direct = math.nan
    if a > 0:
        direct = constants["K_m"] - constants["diameter"] / 4 + 1
    for name, bound in (
        (
            "(8) delta <= K_m n^((2 gamma - 1)/3)",
            (constants.get("K_m") or math.nan) * root_n ** (2 / 3),
        ),
        ("direct: delta <= K_direct n^(gamma - 1/2)", direct * root_n),
    ):
        idle = (
            "the bound exceeds Theta's diameter"
            if bound >= constants.get("diameter", math.inf)
            else ""
        )
        yield Check(name, runs["delta"], bound, idle if a > 0 else NOT_COVERED)
