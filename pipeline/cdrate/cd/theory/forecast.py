"""Whether a study's runs will converge. Groups share the costly parts, which keep to a budget of time."""

import contextlib
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from cdrate.cd.algorithm import Algorithm
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.theory.causes import noise_keeps_pace
from cdrate.cd.theory.outlook import (
    MAX_RECURSION_SECONDS,
    MOST_RECURSIONS,
    Dynamics,
    Horizon,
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
EXISTENCE_SECONDS = 4.0  # for the chance that a dataset has no estimate
# What each part costs, in evaluations of the drift.
LIMIT_DRIFTS_A_PARAMETER = 0.25
FLOW_DRIFTS = 400
SKIPPED = "skipped, to keep theory to its time budget"
T = TypeVar("T")
# Where CD goes with infinitely many data and steps; and why that is only sampled or missing, if it is.
Limit = tuple[PopulationLimit | None, str]


@dataclass
class Budget:
    """In estimated seconds, never measured ones: a study's theory is the same on every machine."""

    left: float

    def affords(self, seconds: float) -> bool:
        """Spend the seconds if that many are left, and return whether they were."""
        if seconds > self.left:
            return False
        self.left -= seconds
        return True


def limit_key(settings: RunSettings) -> str:
    """Return the settings that decide a limit, by value."""
    return digest(settings.kernel.identity(), settings.m, settings.method.identity())


class Forecasts:
    def __init__(self) -> None:
        self.sampled_budget = Budget(SAMPLED_SECONDS)
        self.exact_budget = Budget(EXACT_SECONDS)
        self.path_budget = Budget(PATH_SECONDS)
        self.existence_budget = Budget(EXISTENCE_SECONDS)
        self._found: dict[Hashable, Any] = {}

    def once(self, key: Hashable, find: Callable[[], T]) -> T:
        """Return what `find` gives, so that only the first group with this key pays for it."""
        if key not in self._found:
            self._found[key] = find()
        return self._found[key]

    def limit(self, sampler: Sampler, settings: RunSettings) -> Limit:
        key = ("limit", sampler, limit_key(settings))
        return self.once(key, lambda: self._find_limit(sampler, settings))

    def _find_limit(self, sampler: Sampler, settings: RunSettings) -> Limit:
        how = (settings.kernel, settings.m, settings.method, sampler)
        exact: PopulationLimit | str = f"the limit law was {SKIPPED}"
        drifts = LIMIT_DRIFTS_A_PARAMETER * settings.model.dimension
        if self.exact_budget.affords(drifts * drift_seconds(settings)):
            exact = population_limit(*how)
        if isinstance(exact, PopulationLimit):
            return exact, ""
        is_unbiased = not is_biased(settings.kernel, settings.method, sampler)
        if is_unbiased and self.sampled_budget.affords(sampled_seconds(settings, sampler)):
            sandwich = sampled_sandwich(*how)
            if not sandwich.is_degenerate and sandwich.flat_direction is None:
                return PopulationLimit(sampler.theta, sandwich, None), exact
        return None, exact

    def _dynamics_of(
        self, algorithm: Algorithm, sampler: Sampler, n: int, settings: RunSettings
    ) -> Dynamics | None:
        """Return how a run at n = infinity approaches its limit, where it has one."""
        limit, _ = self.limit(sampler, settings)
        if limit is None or limit.sandwich.flat_direction is not None:
            return None
        key = ("dynamics", limit, digest(algorithm.init, settings.gain))
        if key not in self._found:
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
            self._found[key] = Dynamics(limit, sampler.theta, start, from_mle, suggested)
        return self._found[key]

    def add_to(
        self,
        record: GroupTheory,
        algorithm: Algorithm,
        sampler: Sampler,
        by_size: dict[int, RunSettings],
    ) -> dict[int, Horizon]:
        """Add whether the run at each n will have converged; and if not, why. Returns those that were judged."""
        dynamics = {
            n: self._dynamics_of(algorithm, sampler, n, each) for n, each in by_size.items()
        }
        runs = {
            n: (each.steps, each.batch, each.schedule, dynamics[n]) for n, each in by_size.items()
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
            run: Horizon(settings, run[-1], may_recur)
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
