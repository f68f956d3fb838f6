"""Whether a group's runs had converged; and if not, why."""

import math
from typing import Any

import numpy as np

from cdrate.cd.methods import FULL_BATCH, METHODS, LearningMethod
from cdrate.cd.theory import causes
from cdrate.cd.theory.records import AtSize
from cdrate.experiments.parametric.claim import has_flag, is_declared_biased
from cdrate.experiments.parametric.losses import (
    EUCLIDEAN,
    SQUARED,
    TO_TARGET,
    TRUTH,
    estimates_in,
    scatter,
    truths_in,
)
from cdrate.experiments.parametric.stuck import shows_a_bias
from cdrate.foundation.arrays import Floats, Mask
from cdrate.foundation.normal import CONVERGED_WITHIN
from cdrate.inference.reasons import REASONS
from cdrate.rates.bootstrap import FEWEST_SEEDS, MEDIAN
from cdrate.rates.evidence import Convergence
from cdrate.rates.fit import Fit
from cdrate.rates.groups import Group

NOISY_ITERATE = 1.5  # the last iterate's distance from the limit, over the average's
NOISE_ALLOWED = 1.5  # times its predicted RMS
OUTSIDE = list(REASONS).index("outside_boundary")


def gap_to_limit(group: Group, estimate: str = "theta_bar", units: Floats | float = 1.0) -> Floats:
    """|estimate - theta_limit|; infinite where the run diverged or no finite limit exists."""
    with np.errstate(over="ignore", invalid="ignore"):
        gap = np.linalg.norm(
            (estimates_in(group, estimate) - estimates_in(group, "theta_limit")) / units, axis=2
        )
    gap[np.isinf(group.values("delta")) | np.isinf(group.values("delta_limit"))] = np.inf
    gap[in_other_basins(group)] = np.nan
    return gap


def in_other_basins(group: Group) -> Mask:
    return has_flag(group, "limit_status", REASONS, "other_basin")


def convergence(fit: Fit) -> Convergence:
    """Against the exact limit. Without one, more weakly: by the stored theory and the runs' movement."""
    group = fit.group.cell
    unchecked = Convergence.unchecked(group)
    expected = [theory_of_point(group, at) for at in range(len(group.x))]
    has_runs = np.count_nonzero(~np.isnan(fit.values), axis=1) > 0
    will_not = np.array([entry.get("converges") is False for entry in expected]) & has_runs
    with np.errstate(all="ignore"):
        if method_of(group).is_one_pass:
            has_theory = any("converges" in entry for entry in expected)
            found = _of_one_pass(group, will_not, has_runs, has_theory)
        else:
            found = _by_limit(fit, group) if _has_limits(group) else unchecked
            if has_steady_noise(group) and found.check == "limit":
                found = found._replace(ratios=found.ratios / _allowance_for_noise(group, expected))
            unknown = np.isnan(found.ratios) & ~found.endless & has_runs
            unknown &= ~in_other_basins(group).any(axis=1)
            if unknown.any():
                weak = _without_limits(
                    group, will_not, any("converges" in each for each in expected)
                )
                ratios = np.where(unknown, weak.ratios, found.ratios)
                check = weak.check if np.isnan(found.ratios).all() else found.check
                found = found._replace(check=check, ratios=ratios)
        if not found.unconverged.any():
            return found
        last = int(np.flatnonzero(found.unconverged)[-1])
        cause, remedy = _explain(group, last, expected[last], found)
    return found._replace(cause=cause, remedy=remedy)


def theory_of_point(group: Group, at: int) -> AtSize:
    n = group.x[at] if group.source.along == "n" else group.labels.get("n")
    by_n = group.theory_at(at).get("by_n", [])
    return next((entry for entry in by_n if entry["n"] == n), AtSize())


def has_steady_noise(group: Group) -> bool:
    """Whether a group's mini-batches leave the same share of noise at every n."""
    by_n = group.theory.get("by_n", []) if group.source.along == "n" else []
    return method_of(group).resamples and causes.noise_keeps_pace(by_n)


def _allowance_for_noise(group: Group, expected: list[AtSize]) -> Floats:
    """Return how much further from their limits runs may end, given the noise that theory expects."""
    noise = np.array([entry.get("noise", 0.0) for entry in expected])
    share = np.nan_to_num(noise / MEDIAN.of(group.values("delta_limit")))
    return np.hypot(1, NOISE_ALLOWED * share / CONVERGED_WITHIN)


def _has_limits(group: Group) -> bool:
    needed = ("delta", "delta_limit", "theta_bar", "theta_limit")
    return all(map(group.has, needed)) and not np.isnan(group.values("delta_limit")).all()


def _by_limit(fit: Fit, group: Group) -> Convergence:
    # Runs in another basin have not merely been slow, so they are counted apart.
    elsewhere = in_other_basins(group)
    limits = np.where(elsewhere, np.nan, group.values("delta_limit"))
    scale = MEDIAN.of(limits)
    ratios = MEDIAN.of(gap_to_limit(group)) / scale
    if fit.of == "delta_last" and group.has("theta_last"):
        ratios = np.fmax(ratios, MEDIAN.of(gap_to_limit(group, "theta_last")) / scale)
    if fit.of == TO_TARGET:  # the floor would hide what is left to do
        ratios = MEDIAN.of(gap_to_limit(group)) / scatter(estimates_in(group, "theta_limit"))[1]
    is_euclidean = fit.of in ("delta", "delta_last") and fit.loss in (None, EUCLIDEAN, SQUARED)
    if not is_euclidean and group.has(TRUTH):
        ratios = np.fmax(ratios, _in_own_units(group))
    too_few = (
        np.count_nonzero(~np.isnan(limits), axis=1) < (group.done & ~elsewhere).sum(axis=1) / 2
    )
    ratios[too_few | np.isinf(scale)] = np.nan
    if not (np.isfinite(scale).any() or elsewhere.any()):
        return Convergence.unchecked(group, "limit")._replace(ratios=scale)
    return Convergence("limit", ratios, np.isinf(fit.statistic.of(limits)))


def _in_own_units(group: Group) -> Floats:
    """Another loss may weigh the parameters otherwise, so each counts in its own sampling error."""
    errors = np.abs(estimates_in(group, "theta_limit") - truths_in(group))
    units = np.array([MEDIAN.of(rows.T) for rows in errors])[:, None]
    units[units == 0] = np.inf
    return MEDIAN.of(gap_to_limit(group, units=units)) / MEDIAN.of(
        np.linalg.norm(errors / units, axis=2)
    )


def _of_one_pass(group: Group, will_not: Mask, has_runs: Mask, has_theory: bool) -> Convergence:
    """Its horizon grows with n. The slope is no rate if the start still dominates at the largest n."""
    found = Convergence.unchecked(group, "theory" if has_theory else "none")
    if group.source.along != "n" or (has_runs.any() and will_not[has_runs][-1]):
        found.ratios[will_not] = np.inf
    if not has_theory:
        found.ratios[shows_a_bias(group, "theta_bar")] = np.inf
    return found


def _without_limits(group: Group, will_not: Mask, has_theory: bool) -> Convergence:
    found = Convergence.unchecked(group, "theory" if has_theory else "none")
    if all(map(group.has, ("delta", "theta_bar", "movement"))):
        found = found._replace(check="movement", ratios=_by_movement(group))
    found.ratios[will_not | _mostly_frozen(group)] = np.inf
    return found


def _by_movement(group: Group) -> Floats:
    """Stuck runs share their bias, so the yardstick is their scatter across seeds, not their error."""
    averages = estimates_in(group, "theta_bar")
    runs = np.isfinite(averages[..., 0]).sum(axis=1)
    movement = MEDIAN.of(group.values("movement"))
    scale = np.where(runs >= FEWEST_SEEDS, scatter(averages)[1], MEDIAN.of(group.values("delta")))
    return np.where(np.isinf(movement) | shows_a_bias(group, "theta_bar"), np.inf, movement / scale)


def _mostly_frozen(group: Group) -> Mask:
    """Points at which most runs skipped over half of their updates, the last of them late on."""
    if not (group.has("freezes") and group.has("last_freeze")):
        return np.zeros(len(group.x), dtype=bool)
    steps = [
        theory_of_point(group, at).get("steps") or group.setting("steps")
        for at in range(len(group.x))
    ]
    horizons = np.array(steps, dtype=float)
    late = MEDIAN.of(group.values("last_freeze")) > 0.9 * horizons
    return late & (MEDIAN.of(group.values("freezes")) > horizons / 2)


def _explain(group: Group, at: int, expected: AtSize, found: Convergence) -> tuple[str, str]:
    """What the runs themselves show comes first, and then what theory foresaw."""
    if "obstacle" in group.theory_at(at):
        return "theta* out of reach", ""
    if found.check == "limit" and not np.isfinite(MEDIAN.of(group.values("delta_limit"))).any():
        return "no limit", "most datasets have no finite limit at any n; use larger samples"
    cause = _observed_cause(group, at, expected) or expected.get("cause", causes.HORIZON)
    if _has_another_optimizer(group) and cause != causes.UNSTABLE:
        return causes.OPTIMIZER, causes.REMEDIES[causes.OPTIMIZER]
    if cause == expected.get("cause") and "remedy" in expected:
        return cause, expected["remedy"]
    return cause, causes.REMEDIES[cause]


def _observed_cause(group: Group, at: int, expected: AtSize) -> str:
    def median(values: Floats) -> float:
        return float(MEDIAN.of(values)[at])

    foreseen = "remedy" in expected
    if group.has("delta") and math.isinf(median(group.values("delta"))):
        return causes.UNSTABLE
    if foreseen or expected.get("cause") == causes.UNSTABLE:
        return ""
    if group.has("freezes") and group.has("limit_status"):
        steps = expected.get("steps") or group.setting("steps") or 0
        is_outside = group.values("limit_status") == OUTSIDE
        hampered = (group.values("last_freeze") > steps / 2) | is_outside
        if (hampered & (group.values("freezes") > 0))[at].sum() >= group.done[at].sum() / 4:
            return causes.FREEZES
    if _has_limits(group) and group.has("theta_last"):
        is_noisy = median(gap_to_limit(group, "theta_last")) > NOISY_ITERATE * median(
            gap_to_limit(group)
        )
        return causes.NOISE if is_noisy else causes.HORIZON
    return causes.NOISE if method_of(group).resamples and not expected else ""


def _meaning(group: Group, name: str) -> Any:
    """Return what the group's label for a setting stands for; None where the results do not say."""
    layout, label = group.source.about.layout, group.setting(name)
    return layout.axis(name).meaning(label) if layout and layout.has_axis(name) else label


def method_of(group: Group) -> LearningMethod:
    """Results that name no built-in method are read as full-batch CD's."""
    return METHODS.get(str(_meaning(group, "method")), FULL_BATCH)


def _optimizer_kind(group: Group) -> object:
    optimizer = _meaning(group, "optimizer") or "sgd"
    return optimizer.get("kind") if isinstance(optimizer, dict) else optimizer


def _has_another_optimizer(group: Group) -> bool:
    """Whether its runs need not end at the drift's root."""
    return _optimizer_kind(group) not in ("sgd", "momentum")


def is_plain_cd(group: Group) -> bool:
    """Whether its runs are full-batch CD, with plain steps and an invariant kernel."""
    return (
        (_meaning(group, "method") or FULL_BATCH.name) == FULL_BATCH.name
        and _optimizer_kind(group) == "sgd"
        and not is_declared_biased(_meaning(group, "kernel"))
    )
