"""Whether a study's runs will converge. Groups share the costly parts, which keep to a budget of time."""

import contextlib
import math
from dataclasses import replace
from typing import NamedTuple

from cdrate.cd.algorithm import Algorithm
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.theory.budget import Budget
from cdrate.cd.theory.causes import noise_keeps_pace
from cdrate.cd.theory.outlook import (
    MAX_RECURSION_SECONDS,
    MOST_RECURSIONS,
    Dynamics,
    Horizon,
    clock_of,
    drift_seconds,
    recursion_seconds,
)
from cdrate.cd.theory.records import AtSize, GroupTheory
from cdrate.cd.theory.sampled import sampled_sandwich, sampled_seconds
from cdrate.cd.theory.targets import PopulationLimit, is_biased, population_limit
from cdrate.families import Sampler
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import digest

SAMPLED_SECONDS = 8.0
EXACT_SECONDS = 6.0  # for constants and limit laws
PATH_SECONDS = 6.0  # for following runs at n = infinity
# What each part costs, in evaluations of the drift.
LIMIT_DRIFTS_A_PARAMETER = 0.25
FLOW_DRIFTS = 400
SKIPPED = "skipped, to keep theory to its time budget"


class Limit(NamedTuple):
    """Where CD goes with infinitely many data and steps, and its limit law there."""

    found: PopulationLimit | None
    why_inexact: str = ""  # if there is a reason, the limit is from a simulated sample, or missing


def limit_key(settings: RunSettings) -> str:
    """Return the settings that decide a limit, by value."""
    return digest(settings.kernel.identity(), settings.m, settings.method.identity())


class Forecasts:
    def __init__(self) -> None:
        self.sampled_budget = Budget(SAMPLED_SECONDS)
        self.exact_budget = Budget(EXACT_SECONDS)
        self.path_budget = Budget(PATH_SECONDS)
        self._limits: dict[tuple[Sampler, str], Limit] = {}
        self._dynamics: dict[tuple[PopulationLimit, str], Dynamics] = {}

    def limit(self, sampler: Sampler, settings: RunSettings) -> Limit:
        key = (sampler, limit_key(settings))
        if key not in self._limits:
            self._limits[key] = self._find_limit(sampler, settings)
        return self._limits[key]

    def _find_limit(self, sampler: Sampler, settings: RunSettings) -> Limit:
        how = (settings.kernel, settings.m, settings.method, sampler)
        exact: PopulationLimit | str = f"the limit law was {SKIPPED}"
        drifts = LIMIT_DRIFTS_A_PARAMETER * settings.model.dimension
        if self.exact_budget.affords(drifts * drift_seconds(settings)):
            exact = population_limit(*how)
        if isinstance(exact, PopulationLimit):
            return Limit(exact)
        is_unbiased = not is_biased(settings.kernel, settings.method, sampler)
        if is_unbiased and self.sampled_budget.affords(sampled_seconds(settings, sampler)):
            sandwich = sampled_sandwich(*how)
            if not sandwich.is_degenerate and sandwich.flat_direction is None:
                return Limit(PopulationLimit(sampler.theta, sandwich, None), exact)
        return Limit(None, exact)

    def _dynamics_of(
        self, algorithm: Algorithm, sampler: Sampler, n: int, settings: RunSettings
    ) -> Dynamics | None:
        """Return how a run at n = infinity approaches its limit, where it has one."""
        limit = self.limit(sampler, settings).found
        if limit is None or limit.sandwich.flat_direction is not None:
            return None
        key = (limit, digest(algorithm.init, settings.gain))
        if key not in self._dynamics:
            seconds = FLOW_DRIFTS * drift_seconds(settings)
            if settings.model.finite and not self.path_budget.affords(seconds):
                limit = replace(limit, drift=None)
            suggested = None
            if limit.drift is not None:
                with contextlib.suppress(InputError):
                    suggested = algorithm.automatic_schedule(sampler, n)
            # One pass has no limit near the MLE: it must forget that start like any other.
            from_mle = algorithm.init == "mle" and not settings.method.is_one_pass
            start = algorithm.start(settings.model, sampler.theta)
            self._dynamics[key] = Dynamics.of(limit, sampler.theta, start, from_mle, suggested)
        return self._dynamics[key]

    def add_to(
        self,
        record: GroupTheory,
        algorithm: Algorithm,
        sampler: Sampler,
        by_size: dict[int, RunSettings],
    ) -> dict[int, Horizon]:
        """Add whether the run at each n will have converged; and if not, why. Returns those that were judged."""
        runs = {
            n: (
                each.steps,
                each.batch,
                each.schedule,
                self._dynamics_of(algorithm, sampler, n, each),
            )
            for n, each in by_size.items()
        }
        distinct = {run: by_size[n] for n, run in runs.items()}  # a horizon is costly
        costs = [recursion_seconds(settings) for settings in distinct.values()]
        seconds = sum(cost for cost in costs if cost <= MAX_RECURSION_SECONDS)
        may_recur = len(distinct) <= MOST_RECURSIONS
        if may_recur and not self.path_budget.affords(seconds):
            may_recur = False
            record["notes"].append(
                f"following the run step by step, which sees overshoots, was {SKIPPED}"
            )
        shared = {
            run: Horizon(settings, run[-1], clock_of(settings.schedule, settings.gain), may_recur)
            for run, settings in distinct.items()
            if run[-1] is not None
        }
        horizons = {n: shared[run] for n, run in runs.items() if run in shared}
        keeps_pace = not algorithm.method.is_one_pass and noise_keeps_pace(
            {n: horizon.noise(n) for n, horizon in horizons.items()}
        )
        for entry in record["by_n"]:
            if horizon := horizons.get(entry["n"]):
                entry.update(
                    horizon.at(entry["n"], tolerates_noise=keeps_pace and horizon.keeps_moving)
                )
                if horizon.dynamics.drift is None:  # these are too rough to report
                    del entry["floor"], entry["log10_steps_needed"]
        return horizons


def warnings_of_short_runs(entries: list[AtSize], is_one_pass: bool) -> list[str]:
    by_n = [entry for entry in entries if "converges" in entry]
    short = [entry for entry in by_n if not entry["converges"]]
    if not short or (is_one_pass and by_n[-1]["converges"]):
        return []
    worst = short[-1]
    text = f"runs will not converge at {len(short)} of {len(by_n)} values of n"
    if not is_one_pass and math.inf > worst.get("floor", 0) > worst.get("median", math.inf):
        text += f" and `delta` will level off near {worst['floor']:.3g}"
    return [f"{text}, as {worst['remedy']}"]
