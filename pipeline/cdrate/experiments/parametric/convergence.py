"""The check of convergence for runs of CD, in both kinds of study; and why they fail it.

Runs have converged at a point if their median distance from their own limits is at most
CONVERGED_WITHIN of the median error of those limits. Where no limit is known, the distance that
they still move stands in for it. `Runs.allowance` adds room for the noise that theory predicts.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from cdrate.cd.methods import FULL_BATCH, METHODS, LearningMethod
from cdrate.cd.theory import causes
from cdrate.cd.theory.records import AtSize
from cdrate.experiments.parametric.losses import (
    EUCLIDEAN,
    SQUARED,
    TO_TARGET,
    TRUTH,
    estimates_in,
    scatter,
    truths_in,
)
from cdrate.experiments.parametric.mixing import group_doubt
from cdrate.foundation.arrays import Floats, Mask
from cdrate.foundation.normal import CONVERGED_WITHIN
from cdrate.rates.bootstrap import FEWEST_SEEDS
from cdrate.rates.evidence import Convergence
from cdrate.rates.fit import Fit
from cdrate.rates.groups import Group
from cdrate.rates.statistics import MEDIAN
from cdrate.store.attributes import Json

NOISY_ITERATE = 1.5  # the last iterate's distance from the limit, over the average's
NOISE_ALLOWED = 1.5  # times its predicted RMS
NOISE_ERRORS = 3  # and this over the root of the number of runs
BUDGETS = ("site_updates", "steps")
STUCK_BIAS = 0.5  # of the scatter over seeds, which a consistent estimator's bias is far below
BIAS_ERRORS = 4  # standard errors of the centre, allowed for


def convergence(fit: Fit) -> Convergence:
    runs = Runs(fit.group)
    if "unidentified" in fit.group.theory or runs.is_along_a_budget:
        return Convergence.unchecked(runs.group)
    has_runs = np.count_nonzero(~np.isnan(fit.values), axis=1) > 0
    with np.errstate(all="ignore"):
        if runs.method.is_one_pass:
            found = _of_one_pass(runs, has_runs)
        else:
            found = _by_limit(fit, runs)
            is_unknown = np.isnan(found.ratios) & ~found.endless & has_runs
            is_unknown &= ~runs.in_other_basins.any(axis=1)
            if is_unknown.any():
                weak = _without_limits(runs)
                check = weak.check if np.isnan(found.ratios).all() else found.check
                ratios = np.where(is_unknown, weak.ratios, found.ratios)
                found = found._replace(check=check, ratios=ratios)
        if not found.unconverged.any():
            return found
        cause, remedy = _explain(runs, int(np.flatnonzero(found.unconverged)[-1]), found.check)
    return found._replace(cause=cause, remedy=remedy)


class Runs:
    """A group's runs, whether a CD study or an estimators study stored them. Arrays are (point, seed)."""

    def __init__(self, group: Group) -> None:
        self.group = group.cell
        self.is_an_estimator = group.has("estimate_status") or group.has("theta_hat")
        self.average = "theta_hat" if self.is_an_estimator else "theta_bar"

    def has(self, *names: str) -> bool:
        return all(map(self.group.has, names))

    def median(self, name: str) -> Floats:
        return MEDIAN.of(self.group.values(name))

    def setting(self, name: str) -> Any:
        """Return what the runs' setting stands for; None where the results do not say."""
        return self.definition.get(name) if self.is_an_estimator else self._meaning(name)

    @property
    def definition(self) -> Json:
        """The runs' entry under [estimators]; empty where the attributes are gone."""
        definition = self._meaning("estimator")
        return definition if isinstance(definition, dict) else {}

    def _meaning(self, name: str) -> Any:
        layout, label = self.group.source.about.layout, self.group.setting(name)
        if layout and layout.has_axis(name) and label is not None:
            return layout.axis(name).meaning(label)
        return label

    @property
    def method(self) -> LearningMethod:
        """Results that name no built-in method are read as full-batch CD's."""
        return METHODS.get(str(self.setting("method")), FULL_BATCH)

    @property
    def optimizer(self) -> object:
        optimizer = self.setting("optimizer") or "sgd"
        return optimizer.get("kind") if isinstance(optimizer, dict) else optimizer

    @cached_property
    def expected(self) -> list[AtSize]:
        """What theory says at each point."""
        group, found = self.group, []
        for at, x in enumerate(group.x):
            n = x if group.source.along == "n" else group.labels.get("n")
            by_n = group.theory_at(at).get("by_n", [])
            found.append(next((entry for entry in by_n if entry["n"] == n), AtSize()))
        return found

    @property
    def has_a_forecast(self) -> bool:
        return any("converges" in entry for entry in self.expected)

    @property
    def will_not_converge(self) -> Mask:
        return np.array([entry.get("converges") is False for entry in self.expected])

    @property
    def is_along_a_budget(self) -> bool:
        """Whether the runs' length is what varies, so that being short is the subject and no fault."""
        return self.group.source.along in BUDGETS

    @property
    def has_steady_noise(self) -> bool:
        """Whether the chains or the batches leave much noise, but the same share at every n."""
        return self.group.source.along == "n" and any("noisy" in entry for entry in self.expected)

    def allowance(self, scale: Floats) -> Floats:
        """Return by what factor a gap may exceed the usual one, for the noise of runs that theory says converge."""
        noise = [
            entry.get("noise") or 0.0
            if entry.get("converges") and (self.has_steady_noise or "noisy" not in entry)
            else 0.0
            for entry in self.expected
        ]
        allowed = NOISE_ALLOWED + NOISE_ERRORS / np.sqrt(self.group.done.sum(axis=1))
        return np.hypot(1, np.nan_to_num(allowed * noise / scale) / CONVERGED_WITHIN)

    @cached_property
    def in_other_basins(self) -> Mask:
        status = "estimate_status" if self.is_an_estimator else "limit_status"
        return self.group.flagged(status, "other_basin")

    @cached_property
    def limit_errors(self) -> Floats:
        """Infinite where a run has no finite limit, and NaN where that is unknown."""
        group = self.group
        errors = np.full(group.done.shape, np.nan)
        if self.has("delta", "delta_limit", "theta_bar", "theta_limit"):
            errors = group.values("delta_limit")
        elif self.has("delta", "unfinished"):
            # The limit is not stored. A run that is near it has nearly its error.
            errors, gaps = group.values("delta"), group.values("unfinished")
            errors = np.where(np.isinf(errors), np.nan, np.where(np.isfinite(gaps), errors, gaps))
        # Runs in another basin have not merely been slow, so they are counted apart.
        return np.where(self.in_other_basins, np.nan, errors)

    def gaps(self, estimate: str = "theta_bar", units: Floats | float = 1.0) -> Floats:
        """Return |estimate - limit|, which is infinite where the run diverged or has no finite limit."""
        group = self.group
        if self.is_an_estimator:
            gaps = group.values("unfinished")
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                away = estimates_in(group, estimate) - estimates_in(group, "theta_limit")
                gaps = np.linalg.norm(away / units, axis=2)
            gaps[np.isinf(group.values("delta")) | np.isinf(group.values("delta_limit"))] = np.inf
        return np.where(self.in_other_basins, np.nan, gaps)


def _by_limit(fit: Fit, runs: Runs) -> Convergence:
    group, limits = runs.group, runs.limit_errors
    if np.isnan(limits).all() and not runs.in_other_basins.any():
        return Convergence.unchecked(group)
    scale = MEDIAN.of(limits)
    if not (np.isfinite(scale).any() or runs.in_other_basins.any()):
        return Convergence.unchecked(group, "limit")._replace(ratios=scale)
    gaps = MEDIAN.of(runs.gaps())
    ratios = gaps / scale
    if fit.of == "delta_last" and runs.has("theta_last"):
        ratios = np.fmax(ratios, MEDIAN.of(runs.gaps("theta_last")) / scale)
    if fit.of == TO_TARGET:  # the bias would hide what is left to do
        estimate = "theta_limit" if runs.has("theta_limit") else runs.average
        ratios = gaps / scatter(estimates_in(group, estimate))[1]
    is_euclidean = fit.of in ("delta", "delta_last") and fit.loss in (None, EUCLIDEAN, SQUARED)
    if not is_euclidean and runs.has(TRUTH, "theta_limit"):
        ratios = np.fmax(ratios, _in_own_units(runs))
    ratios /= runs.allowance(scale)
    known = np.count_nonzero(~np.isnan(limits), axis=1)
    has_too_few = known < (group.done & ~runs.in_other_basins).sum(axis=1) / 2
    ratios[has_too_few | np.isinf(scale)] = np.nan
    return Convergence("limit", ratios, np.isinf(fit.statistic.of(limits)))


def _in_own_units(runs: Runs) -> Floats:
    """Another loss may weigh the parameters otherwise, so each counts in its own sampling error."""
    errors = np.abs(estimates_in(runs.group, "theta_limit") - truths_in(runs.group))
    units = np.array([MEDIAN.of(rows.T) for rows in errors])[:, None]
    units[units == 0] = np.inf
    return MEDIAN.of(runs.gaps(units=units)) / MEDIAN.of(np.linalg.norm(errors / units, axis=2))


def _of_one_pass(runs: Runs, has_runs: Mask) -> Convergence:
    """A pass has no limit. Its slope is no rate if its start outweighs its noise at the largest n."""
    group = runs.group
    is_transient, has_theory = runs.will_not_converge, runs.has_a_forecast
    if runs.has("unfinished", runs.average):  # what theory says is left of the start
        left = runs.median("unfinished")
        is_transient, has_theory = left > _spread(runs), not np.isnan(left).all()
    found = Convergence.unchecked(group, "theory" if has_theory else "none")
    if group.source.along != "n" or (has_runs.any() and is_transient[has_runs][-1]):
        found.ratios[is_transient & has_runs] = np.inf
    if not has_theory:
        found.ratios[_shows_a_bias(runs)] = np.inf
    return found


def _without_limits(runs: Runs) -> Convergence:
    found = Convergence.unchecked(runs.group, "theory" if runs.has_a_forecast else "none")
    if runs.has("delta", runs.average, "movement"):
        movement, spread = runs.median("movement"), _spread(runs)
        is_stuck = np.isinf(movement) | _shows_a_bias(runs)
        ratios = np.where(is_stuck, np.inf, movement / spread / runs.allowance(spread))
        found = found._replace(check="movement", ratios=ratios)
    found.ratios[runs.will_not_converge | _mostly_frozen(runs)] = np.inf
    return found


def _spread(runs: Runs) -> Floats:
    """Return the runs' scatter over seeds. Stuck runs share their bias, so their error would flatter them."""
    averages = estimates_in(runs.group, runs.average)
    has_enough = np.isfinite(averages[..., 0]).sum(axis=1) >= FEWEST_SEEDS
    return np.where(has_enough, scatter(averages)[1], runs.median("delta"))


def _shows_a_bias(runs: Runs) -> Mask:
    """Return, for each n, whether it is the largest and its estimates share a bias that theory rules out.

    Runs whose steps have died out, or that cycle, have an average that does not move.
    """
    group = runs.group
    biased = np.zeros(len(group.x), dtype=bool)
    has_own_target = group.theory.get("target_error", group.has(TO_TARGET)) != 0
    may_be_biased = has_own_target or "obstacle" in group.theory or group_doubt(group)
    if may_be_biased or group.source.along != "n" or not runs.has(TRUTH, runs.average):
        return biased
    errors = estimates_in(group, runs.average) - truths_in(group)
    counts = np.isfinite(errors[..., 0]).sum(axis=1)
    if counts.max() >= FEWEST_SEEDS:
        last = np.flatnonzero(counts >= FEWEST_SEEDS)[-1]
        centres, spreads = scatter(errors[[last]])
        allowed = STUCK_BIAS + BIAS_ERRORS * math.sqrt(math.pi / counts[last])
        biased[last] = np.linalg.norm(centres[0]) > allowed * spreads[0]
    return biased


def _mostly_frozen(runs: Runs) -> Mask:
    """Find the points at which most runs skipped over half of their updates, the last of them late on."""
    if not runs.has("freezes", "last_freeze"):
        return np.zeros(len(runs.group.x), dtype=bool)
    steps = [entry.get("steps") or runs.setting("steps") for entry in runs.expected]
    horizons = np.array(steps, dtype=float)
    return (runs.median("last_freeze") > 0.9 * horizons) & (runs.median("freezes") > horizons / 2)


def _explain(runs: Runs, at: int, check: str) -> tuple[str, str]:
    """Return the cause and its remedy. What the runs show comes first, and then what theory foresaw."""
    expected = runs.expected[at]
    if "obstacle" in runs.group.theory_at(at):
        return "theta* out of reach", ""
    if check == "limit" and np.isinf(MEDIAN.of(runs.limit_errors)).all():
        return "no limit", "most datasets have no finite limit at any n; use larger samples"
    cause = _observed_cause(runs, at) or expected.get("cause", causes.HORIZON)
    if runs.optimizer not in ("sgd", "momentum") and cause != causes.UNSTABLE:
        return causes.OPTIMIZER, causes.REMEDIES[causes.OPTIMIZER]
    if cause == expected.get("cause") and "remedy" in expected:
        return cause, expected["remedy"]
    return cause, causes.REMEDIES[cause]


def _observed_cause(runs: Runs, at: int) -> str:
    group, expected = runs.group, runs.expected[at]
    if runs.has("delta") and math.isinf(runs.median("delta")[at]):
        return causes.UNSTABLE
    if "remedy" in expected or expected.get("cause") == causes.UNSTABLE:
        return ""
    if runs.has("freezes", "limit_status"):
        steps = expected.get("steps") or runs.setting("steps") or 0
        is_outside = group.flagged("limit_status", "outside_boundary")
        is_hampered = (group.values("last_freeze") > steps / 2) | is_outside
        if (is_hampered & (group.values("freezes") > 0))[at].sum() >= group.done[at].sum() / 4:
            return causes.FREEZES
    if runs.has("theta_last") and not np.isnan(runs.limit_errors).all():
        last, average = MEDIAN.of(runs.gaps("theta_last")), MEDIAN.of(runs.gaps())
        return causes.NOISE if last[at] > NOISY_ITERATE * average[at] else causes.HORIZON
    return causes.NOISE if runs.method.resamples and "cause" not in expected else ""
