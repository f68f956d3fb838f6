"""The costly parts of theory, which groups share. Each is found once, and only within a budget of time."""

import contextlib
import functools
from dataclasses import replace
from typing import NamedTuple

from cdrate.cd.run.settings import RunSettings
from cdrate.cd.theory.budget import Budget
from cdrate.cd.theory.constants import Constants
from cdrate.cd.theory.existence import chances_of_no_estimate
from cdrate.cd.theory.laws import exact_estimate_laws, limit_law
from cdrate.cd.theory.outlook import Dynamics, drift_seconds
from cdrate.cd.theory.sampled import is_unidentified, sampled_sandwich, sampled_seconds
from cdrate.cd.theory.targets import PopulationLimit, is_biased, population_limit
from cdrate.experiments.cd.design import Design
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import digest
from cdrate.store.layout import Point

EXISTENCE_SECONDS = 4.0
SAMPLED_SECONDS = 8.0
EXACT_SECONDS = 6.0  # for constants and limit laws
PATH_SECONDS = 6.0  # for following runs at n = infinity
# What each part costs, in evaluations of the drift.
CONSTANTS_DRIFTS = 50
SEARCH_POINTS = 100  # times that, over a ball
LIMIT_DRIFTS_A_PARAMETER = 0.25
FLOW_DRIFTS = 400
SKIPPED = "skipped, to keep theory to its time budget"


class Limit(NamedTuple):
    """Where CD goes with infinitely many data and steps, and its limit law there."""

    found: PopulationLimit | None
    why_inexact: str = ""  # if there is a reason, the limit is from a simulated sample, or missing


def limit_key(truth: str, settings: RunSettings) -> str:
    """Return the settings that decide a limit, by value."""
    return digest(truth, settings.kernel.identity(), settings.m, settings.method.identity())


class SharedTheory:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.existence_budget = Budget(EXISTENCE_SECONDS)
        self.sampled_budget = Budget(SAMPLED_SECONDS)
        self.exact_budget = Budget(EXACT_SECONDS)
        self.path_budget = Budget(PATH_SECONDS)
        self.exact_laws = functools.cache(functools.partial(exact_estimate_laws, design.model))
        self.is_unidentified = functools.cache(is_unidentified)
        self.limit_law = functools.cache(limit_law)
        self._is_affordable: dict[str, bool] = {}
        self._limits: dict[str, Limit] = {}
        self._chances: dict[str, dict[int, float]] = {}
        self._dynamics: dict[tuple[str, str, float], Dynamics] = {}

    def constants(self, point: Point, settings: RunSettings) -> Constants | None:
        """Return the theorem's constants, unless they cost too much."""
        key = digest(point["truth"], settings.kernel.identity(), point["radius"])
        if key not in self._is_affordable:
            model = settings.model
            entries = len(model.tables.states) * (4 * model.site_count + model.dimension)
            points = 1 if point["radius"] is None else SEARCH_POINTS
            seconds = points * CONSTANTS_DRIFTS * 2e-9 * entries
            is_needed = self.design.theory.diagnose
            self._is_affordable[key] = is_needed or self.exact_budget.affords(seconds)
        return self.design.constants(point) if self._is_affordable[key] else None

    def limit(self, truth: str, settings: RunSettings) -> Limit:
        key = limit_key(truth, settings)
        if key not in self._limits:
            self._limits[key] = self._find_limit(truth, settings)
        return self._limits[key]

    def _find_limit(self, truth: str, settings: RunSettings) -> Limit:
        sampler = self.design.population.sampler(truth)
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

    def chances(self, truth: str, by_size: dict[int, RunSettings]) -> dict[int, float]:
        """Return the chance that a dataset has no estimate, for as many of the first sizes as time allows."""
        key = digest([limit_key(truth, each) for each in by_size.values()])
        if key not in self._chances:
            sampler = self.design.population.sampler(truth)
            self._chances[key] = chances_of_no_estimate(by_size, sampler, self.existence_budget)
        return self._chances[key]

    def dynamics(self, point: Point, settings: RunSettings) -> Dynamics | None:
        """Return how a run at n = infinity approaches its limit, where it has one."""
        limit = self.limit(point["truth"], settings).found
        if limit is None or limit.sandwich.flat_direction is not None:
            return None
        key = (limit_key(point["truth"], settings), point["init"], settings.gain)
        if key not in self._dynamics:
            seconds = FLOW_DRIFTS * drift_seconds(settings)
            if settings.model.finite and not self.path_budget.affords(seconds):
                limit = replace(limit, drift=None)
            sampler = self.design.population.sampler(point["truth"])
            suggested = None
            if limit.drift is not None:
                with contextlib.suppress(InputError):
                    suggested = self.design.algorithm(point).automatic_schedule(sampler, point["n"])
            # One pass has no limit near the MLE: it must forget that start like any other.
            from_mle = point["init"] == "mle" and not settings.method.is_one_pass
            start = self.design.start(point)
            self._dynamics[key] = Dynamics.of(limit, sampler.theta, start, from_mle, suggested)
        return self._dynamics[key]
