"""CD as an estimator: its exact limit, or a real run."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator

from cdrate.cd.methods import FULL_BATCH
from cdrate.cd.run.boundary import Boundary
from cdrate.cd.run.paths import cheapest_path
from cdrate.cd.run.settings import MAX_M, MAX_STEPS, RunSettings
from cdrate.cd.run.simulation import simulate, summarise
from cdrate.cd.schedules import Power
from cdrate.cd.schedules.reading import check_steps, parse_schedule
from cdrate.cd.theory.autoschedule import auto_schedule
from cdrate.cd.theory.limits import stable_root
from cdrate.cd.theory.targets import population_limit
from cdrate.families import Dataset, Estimate, FamilyModel, Sampler
from cdrate.families.estimates import DIVERGED_RUN, NOT_COMPUTED
from cdrate.foundation.arrays import Rng
from cdrate.foundation.errors import InputError
from cdrate.inference.drift import drift_on, exact_table, finds_the_mple
from cdrate.inference.estimators.contract import Asymptotics, Estimator, Fitter, limit_nanoseconds
from cdrate.inference.likelihood import maximum_likelihood, maximum_pseudo_likelihood
from cdrate.inputs.settings import SettingError, Tables, under, whole
from cdrate.inputs.settings.rules import Rule, as_count, at_size, count_at
from cdrate.kernels.reading import parse_kernel

AUTO = {"auto": True}


class ContrastiveDivergence(Estimator):
    """Without `steps` it is the limit of infinitely many. A run averages from the burn-in on."""

    kind = "cd"
    always_stated = ("m",)
    m: Annotated[Any, BeforeValidator(partial(as_count, most=MAX_M))] = 1
    kernel: Any = "gibbs-random"
    steps: Annotated[int, whole(1, MAX_STEPS)] | None = None
    schedule: Any = None
    burn_in: Annotated[int, whole(0, MAX_STEPS)] | None = None

    def checked(self, model: FamilyModel, folder: Path) -> Self:
        with under("kernel"):
            kernel = parse_kernel(self.kernel, model, folder)
        if self.steps is None:
            for key in ("schedule", "burn_in"):
                if getattr(self, key) is not None:
                    raise SettingError(key, "it is for a real run; add steps = 2000, or remove it")
            return self.model_copy(update={"kernel": kernel})
        burn_in = self.steps // 2 if self.burn_in is None else self.burn_in
        if burn_in > self.steps:
            raise SettingError(
                "burn_in", f"{burn_in} is past the horizon of {self.steps} steps; lower it"
            )
        with under("schedule"):
            schedule = parse_schedule(AUTO if self.schedule is None else self.schedule, folder)
        return self.model_copy(update={"kernel": kernel, "schedule": schedule, "burn_in": burn_in})

    def identity(self) -> Tables:
        m = self.m.significant() if isinstance(self.m, Rule) else self.m
        identity = {"kind": self.kind, "m": m, "kernel": self.kernel.identity()}
        if self.steps is None:
            return identity
        schedule = self.schedule.identity() if self.schedule else AUTO
        return identity | {"steps": self.steps, "schedule": schedule, "burn_in": self.burn_in}

    def settings(self, sampler: Sampler, n: int) -> RunSettings:
        model = sampler.model
        with under("kernel"):
            kernel = at_size(self.kernel, n)
        m = count_at(self.m, n)
        schedule = Power(eta0=1.0)  # which the limit never reads
        if self.steps is not None:
            with under("schedule"):
                schedule = self.schedule or auto_schedule(
                    kernel, m, FULL_BATCH, sampler, model.default_start
                )
                schedule = schedule.resolved(n, kernel.step_size)
                check_steps(schedule, self.steps, self.burn_in or 0)
        boundary = Boundary.of(model, "none", None)
        return RunSettings(model, kernel, m, schedule, self.steps or 1, self.burn_in or 0, boundary)

    def fitter(self, sampler: Sampler, n: int) -> Fitter:
        settings = self.settings(sampler, n)
        if self.steps is not None:
            return RunFitter(settings)
        if not finds_the_mple(settings.drift_kernel, settings.m) and not _has_a_drift(
            settings, sampler
        ):
            raise InputError(
                "the limit cannot be computed for this model and kernel; add steps = 2000"
            )
        return lambda dataset, rng: limit_of(settings, dataset)

    def asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> Asymptotics | str:
        limit = population_limit(at_size(self.kernel, n), count_at(self.m, n), FULL_BATCH, sampler)
        if isinstance(limit, str):
            return limit
        if limit.sandwich.flat_direction is not None:
            return "CD cannot identify theta here, as its drift is flat in some direction"
        return Asymptotics(limit.target, limit.sandwich.covariance)

    def nanoseconds(self, sampler: Sampler, n: int) -> float:
        m = count_at(self.m, n)
        limit = limit_nanoseconds(sampler.model, at_size(self.kernel, n), m, n)
        if self.steps is None:
            return limit
        boundary = Boundary.of(sampler.model, "none", None)
        rough = RunSettings(
            sampler.model, at_size(self.kernel, n), m, Power(eta0=1.0), 1, 0, boundary
        )
        return limit + self.steps * cheapest_path(rough, n, seeds=1)[1]


def _has_a_drift(settings: RunSettings, sampler: Sampler) -> bool:
    if exact_table(settings.model, settings.kernel) is not None:
        return True
    law = sampler.law
    return (
        law is not None and drift_on(settings.model, settings.kernel, settings.m, law) is not None
    )


def limit_of(settings: RunSettings, dataset: Dataset) -> Estimate:
    """Find CD's limit on a dataset from the pseudo-likelihood estimate, which is CD-1's and costs little."""
    model = settings.model
    mple = maximum_pseudo_likelihood(model, dataset, model.default_start)
    if finds_the_mple(settings.drift_kernel, settings.m):
        return mple
    mle = NOT_COMPUTED
    if mple.theta is None or model.continuous:
        mle = maximum_likelihood(model, dataset, model.default_start)
    return stable_root(settings, dataset, np.full(model.dimension, np.nan), mle, mple)


class RunFitter:
    """A fitter that remembers how its latest run ended."""

    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        self.movement = math.nan

    def __call__(self, dataset: Dataset, rng: Rng) -> Estimate:
        start = self.settings.model.default_start
        summary = summarise(self.settings, start, simulate(self.settings, dataset, start, rng))
        self.movement = summary.movement
        return DIVERGED_RUN if summary.diverged else Estimate(summary.theta_bar)

    def progress(self, dataset: Dataset, estimate: Estimate) -> dict[str, float]:
        """Return what a fit needs to tell whether it had converged."""
        unfinished = math.inf
        if estimate.theta is not None:
            unfinished = limit_of(self.settings, dataset).error(estimate.theta)
        return {"unfinished": unfinished, "movement": self.movement}
