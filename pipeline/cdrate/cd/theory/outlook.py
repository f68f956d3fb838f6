"""Whether a group's runs will converge at each n; and if not, why, and what to change."""

import functools
import math
from functools import cached_property

import numpy as np

from cdrate.cd.run.settings import RunSettings
from cdrate.cd.schedules import Power
from cdrate.cd.theory import causes
from cdrate.cd.theory.horizon import Clock, Flow, Remains, by_recursion
from cdrate.cd.theory.records import AtSize
from cdrate.cd.theory.response import LinearRun
from cdrate.cd.theory.targets import PopulationLimit
from cdrate.foundation.arrays import Floats
from cdrate.foundation.normal import CONVERGED_WITHIN, GaussianNorm
from cdrate.foundation.wording import rounded, steps_text
from cdrate.inference.drift import exact_table

MAX_RECURSION_SECONDS = 0.5
QUADRATURE_SECONDS = 2e-3  # for one drift
MOST_RECURSIONS = 8  # horizons of one group
NEARLY_UNSTABLE = 0.75  # of the largest stable step, which varies from dataset to dataset
# Sampled rates are rough and biased low, so they condemn a run only with this much to spare.
SAMPLING_MARGIN = 3.0
SAMPLED_STEP_MARGIN = 1.5
AIMED_AT = 0.7 * CONVERGED_WITHIN  # by advice and by chosen runs, as the check has its own noise
AUTOMATIC = "{ auto = true }"
STIFF = 1e6  # the ratio of the statistics' variances past which their scale is worth naming


def drift_seconds(settings: RunSettings) -> float:
    """Return the rough cost of the drift at one theta."""
    model = settings.model
    if model.continuous and not model.continuous.linear:
        return QUADRATURE_SECONDS
    if model.latent:
        return 1e-4 + 2e-8 * settings.m * model.dimension * (model.tables.state_count or 0)
    table = exact_table(model, settings.drift_kernel)
    entries = (model.site_count * (settings.m + 3) + model.dimension) * len(table or [0])
    return (1e4 + 2 * entries) * 1e-9


def recursion_seconds(settings: RunSettings) -> float:
    return settings.steps * drift_seconds(settings)


class Dynamics:
    """What groups that differ only in their schedule and its horizon share."""

    def __init__(
        self,
        limit: PopulationLimit,
        truth: Floats,
        start: Floats,
        from_mle: bool,
        suggested: Power | None = None,
        benefit_of_doubt: float = SAMPLING_MARGIN,
    ) -> None:
        self.sandwich = sandwich = limit.sandwich
        self.drift = limit.drift  # None where the sandwich is sampled, or the drift too costly
        self.start = start
        self.target = limit.target
        self.offset = limit.target - truth
        self.suggested = suggested
        self.median = GaussianNorm(sandwich.covariance).quantile(0.5)  # of sqrt(n) delta_limit
        self.linear = LinearRun(sandwich.jacobian)
        hopeful = sandwich if limit.drift else sandwich.faster(benefit_of_doubt)
        self.flow = Flow(limit.drift, hopeful, start, limit.target, from_mle)


class Horizon:
    """One run length of one group. Only with `may_recur` is the run followed step by step."""

    def __init__(self, settings: RunSettings, dynamics: Dynamics, may_recur: bool = False) -> None:
        boundary = settings.boundary
        self.settings = settings
        self.dynamics = dynamics
        self.may_recur = may_recur
        self.clock = clock_of(settings.schedule, settings.gain)
        self.by_flow = dynamics.flow.at_horizon(settings, self.clock)
        # The step size from which on the average must be good.
        self.step = settings.schedule.rate(settings.burn_in or settings.tail_start)
        # From theta* to the edge of Theta.
        self.room = boundary.radius - math.sqrt(boundary.weights @ dynamics.target**2)

    @cached_property
    def remains(self) -> Remains:
        dynamics = self.dynamics
        seconds = recursion_seconds(self.settings)
        if dynamics.drift is None or not self.may_recur or seconds > MAX_RECURSION_SECONDS:
            return self.by_flow
        return by_recursion(
            dynamics.drift, self.settings, dynamics.start, dynamics.target, self.by_flow
        )

    def noise_covariance(self, step: int, averaged: bool = True, share: float = 1.0) -> Floats:
        """Return the covariance that the steps' noise leaves at a step. For a full batch it is times n.

        `share` is that of the noise from the choice of a batch which does not cancel.
        """
        settings = self.settings
        sandwich = self.dynamics.sandwich
        variance = sandwich.chain_noise
        if settings.method.reads_batches:
            variance = (share * sandwich.variance + variance) / settings.batch
        return self.dynamics.linear.noise_covariance(settings, variance, step, averaged)

    @cached_property
    def _final_noise(self) -> float:
        return _rms(self.noise_covariance(self.settings.steps))

    def noise(self, n: int) -> float:
        """Return the RMS that the steps' own noise leaves in the final average."""
        settings = self.settings
        if not settings.method.reads_batches:
            return self._final_noise / math.sqrt(n)
        data_read = settings.batch * (settings.steps - settings.first_averaged + 1)
        share = settings.method.share_of_batch_noise(data_read, n)
        if share == 1 or settings.method.is_one_pass:
            return self._final_noise
        return _rms(self.noise_covariance(settings.steps, share=share))

    @cached_property
    def floor(self) -> float:
        """`delta` at n = infinity. A mini-batch's noise is largest where delta's window opens."""
        floor = math.hypot(self.remains.floor, *self.dynamics.offset)
        if not self.settings.method.resamples:
            return floor
        return math.hypot(floor, _rms(self.noise_covariance(self.settings.tail_start)))

    def at(self, n: int, tolerates_noise: bool = False) -> AtSize:
        """Predict whether the run converges at this n, and if not, why."""
        dynamics = self.dynamics
        error = dynamics.median / math.sqrt(n)
        tau = dynamics.flow.time_needed(error)
        entry: AtSize = {
            "steps": self.settings.steps,
            "floor": self.floor,
            "noise": self.noise(n),
            "log10_steps_needed": self.clock.log10_steps(tau),
        }
        if dynamics.suggested is not None:
            its_clock = clock_of(dynamics.suggested, self.settings.gain)
            entry["log10_steps_suggested"] = its_clock.log10_steps(tau)
        entry["converges"], entry["cause"] = self._judge(n, error, tolerates_noise)
        if tolerates_noise and self.shares(n)[1] > CONVERGED_WITHIN:
            entry["noisy"] = True
        if not entry["converges"]:
            entry["remedy"] = self._remedy(n, entry)
        return entry

    @property
    def keeps_moving(self) -> bool:
        """Whether the steps that are averaged still span the slowest relaxation time."""
        first, last = self.clock.time(
            np.array([self.settings.first_averaged, self.settings.steps], float)
        )
        return bool((last - first) * self.dynamics.sandwich.rates[0] >= 1)

    def shares(self, n: int) -> tuple[float, float]:
        """Return what the start and what the noise leave in the average, over the sampling error."""
        dynamics = self.dynamics
        start = math.hypot(
            self.remains.bias * math.sqrt(n) / dynamics.median, self.remains.unfinished
        )
        return start, self.noise(n) * math.sqrt(n) / _rms(dynamics.sandwich.covariance)

    def _judge(self, n: int, error: float, tolerates_noise: bool) -> tuple[bool, str]:
        """Return whether it converges, and what holds it back most."""
        stable = self.dynamics.sandwich.largest_stable_step(self.settings.gain)
        if self.dynamics.drift is None:
            stable *= SAMPLED_STEP_MARGIN
        if self.step > stable:
            return False, causes.UNSTABLE
        if 0 < self.room <= self.step * self.settings.boundary.reach:
            return False, causes.FREEZES
        if self.settings.method.is_one_pass:
            # A pass has no limit. Its error is the noise, unless the start outweighs that.
            yardstick = math.hypot(self.noise(n), *self.dynamics.offset) / CONVERGED_WITHIN
            # A start at the truth leaves no bias, but flatters a pass that never forgets it.
            flow, end = self.dynamics.flow, self.clock.time(np.array([self.settings.steps], float))
            unfinished = float(np.interp(end, flow.tau, flow.unfinished)[0])
            left = max(self.remains.bias / yardstick, unfinished)
            left_by_flow = max(self.by_flow.bias / yardstick, unfinished)
            noise = 0.0
        else:
            left, noise = self.shares(n)
            left_by_flow = math.hypot(self.by_flow.bias / error, self.by_flow.unfinished)
            if tolerates_noise:
                noise = 0.0
            elif self.dynamics.drift is None:
                noise /= SAMPLING_MARGIN
        converges = math.hypot(left, noise) <= CONVERGED_WITHIN
        if self.step > NEARLY_UNSTABLE * stable and left_by_flow <= CONVERGED_WITHIN:
            return converges, causes.UNSTABLE
        if noise > left:
            return converges, causes.NOISE
        if left > max(CONVERGED_WITHIN, 2 * left_by_flow):  # the recursion saw what the flow cannot
            if self.remains.freezes:
                return converges, causes.FREEZES
            if self.settings.schedule.rate(1) > stable:
                return converges, causes.UNSTABLE
        return converges, causes.HORIZON

    def _remedy(self, n: int, entry: AtSize) -> str:
        if entry["cause"] == causes.UNSTABLE:
            return self._of_the_step()
        if entry["cause"] == causes.FREEZES:
            return causes.REMEDIES[causes.FREEZES]
        if entry["cause"] == causes.NOISE:
            return self._of_the_noise(n)
        return self._of_the_horizon(n, entry)

    def _of_the_step(self) -> str:
        stable = self.dynamics.sandwich.largest_stable_step(self.settings.gain)
        largest = f"the largest stable one is {stable:.2g}"
        if self.step > NEARLY_UNSTABLE * stable:
            return (
                f"the step is unstable: it is {self.step:.3g} while the average is taken, and {largest}; "
                f"lower eta0, or use {AUTOMATIC}"
            )
        return (
            f"the first steps are unstable, and throw the runs far out: they start at "
            f"{self.settings.schedule.rate(1):.3g}, and {largest}; raise the offset, or use {AUTOMATIC}"
        )

    def _of_the_noise(self, n: int) -> str:
        error = _rms(self.dynamics.sandwich.covariance) / math.sqrt(n)
        factor = rounded(max((self.shares(n)[1] / AIMED_AT) ** 2, 1.5))
        source, more = "the chains", "the steps"
        if self.settings.method.resamples:
            source, more = f"batches of {self.settings.batch:,}", "the batch or the steps"
        return (
            f"the noise of {source} leaves {self.noise(n):.2g} in the average, against a sampling error "
            f"of {error:.2g} at n = {n:,}; that n needs about {factor} times {more}"
        )

    def _of_the_horizon(self, n: int, entry: AtSize) -> str:
        settings = self.settings
        if self.dynamics.drift is None:
            return f"at its sampled rates, {causes.REMEDIES[causes.HORIZON]}"
        if settings.method.is_one_pass:
            other = "" if self.dynamics.suggested == settings.schedule else f", or {AUTOMATIC}"
            return (
                f"the horizon of one pass is too short: at n = {n:,} the start still outweighs the noise, or "
                f"has not been forgotten; use burn_in_fraction or a smaller batch{other}{self._of_the_scales}"
            )
        needed = entry["log10_steps_needed"]
        if needed <= math.log10(settings.first_averaged):
            return causes.REMEDIES[causes.HORIZON]
        text = f"the horizon is too short: at n = {n:,} this schedule needs a burn-in of {steps_text(needed)} steps"
        if entry.get("log10_steps_suggested", math.inf) < needed:
            text += f", and {AUTOMATIC} needs {steps_text(entry['log10_steps_suggested'])}"
        return text + self._of_the_scales

    @property
    def _of_the_scales(self) -> str:
        spreads = self.dynamics.sandwich.spreads
        if spreads.max() ** 2 <= STIFF * spreads.min() ** 2:
            return ""
        ratio = rounded(spreads.max() / spreads.min())
        return f"; the statistics differ in scale by a factor of {ratio}, so rescale them"


clock_of = functools.lru_cache(maxsize=16)(Clock)


def _rms(covariance: Floats) -> float:
    return math.sqrt(max(np.trace(covariance), 0))
