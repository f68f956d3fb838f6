"""The one description of a run of CD. A CD study, an estimators study and `Model.fit` all read it."""

import math
from collections.abc import Collection
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field

from cdrate.cd.methods import LearningMethod
from cdrate.cd.run.boundary import RULES, Boundary, project
from cdrate.cd.run.settings import MAX_BATCH, MAX_BUDGET, MAX_M, MAX_STEPS, RunSettings
from cdrate.cd.schedules import Power
from cdrate.cd.schedules.contract import Schedule
from cdrate.cd.schedules.reading import check_steps
from cdrate.cd.theory.autoschedule import auto_schedule
from cdrate.cd.theory.sampled import MAX_SAMPLED_PARAMETERS
from cdrate.families import Estimate, FamilyModel, Sampler
from cdrate.families.reading import parse_vector
from cdrate.families.sampling import check_held
from cdrate.foundation.arrays import Floats
from cdrate.foundation.streams import digest
from cdrate.inference.drift import exact_table, has_exact_drift
from cdrate.inference.likelihood import has_mle
from cdrate.inputs.settings import Section, SettingError, Tables, one_of, real, under, word
from cdrate.inputs.settings.rules import Rule, as_count, at_size, count_at
from cdrate.inputs.settings.values import as_whole, in_range
from cdrate.kernels import MarkovKernel

UNCHOSEN = Power(eta0=1.0)  # stands in for an automatic schedule where only the cost matters
AUTO = "auto"
UNCHOSEN_STEPS = 2000


def as_start(given: object, model: FamilyModel) -> str | list[float]:
    if isinstance(given, str):
        return word(given, ("zeros", "truth", "mle", "default"))
    return parse_vector(given, model).tolist()


def _as_budget(given: object) -> float | Rule:
    return (
        Rule.parse(given) if isinstance(given, dict) else in_range(given, least=1, most=MAX_BUDGET)
    )


def _steps_from(least: int) -> BeforeValidator:
    return BeforeValidator(
        lambda given: (
            word(given, [AUTO]) if isinstance(given, str) else as_whole(given, least, MAX_STEPS)
        )
    )


class Options(Section):
    """The keys of [cd], which may move to [grid]. Their order is that of a store's dimensions."""

    method: Any = Field("cd", description="learning method")
    optimizer: Any = Field("sgd", description="rule that turns a gradient into a step")
    kernel: Any = Field("gibbs-random", description="transition kernel")
    init: Any = Field("zeros", description="starting point")
    boundary: Annotated[str, one_of(*RULES)] = Field("none", description="rule at the boundary")
    radius: Annotated[float | None, real(above=0, most=1e6)] = Field(
        None, description="radius of Theta"
    )
    averaging: Annotated[str, one_of("weighted", "uniform")] = Field(
        "weighted", description="weights of the average"
    )
    batch: Annotated[Any, BeforeValidator(partial(as_count, most=MAX_BATCH))] = Field(
        1, description="data in a batch"
    )
    steps: Annotated[Any, _steps_from(1)] = Field(None, description="number of steps")
    site_updates: Annotated[Any, BeforeValidator(_as_budget)] = Field(
        None, description="cost of a run in site updates, in place of steps"
    )
    steps_power: Annotated[float, real(least=0, most=2)] = Field(
        0.0, description="power of n that multiplies the steps"
    )
    burn_in: Annotated[Any, _steps_from(0)] = Field(0, description="first averaged step")
    burn_in_fraction: Annotated[float, real(least=0, below=1)] = Field(
        0.0, description="burn-in as a share of the steps"
    )


class Algorithm(Options):
    """One way to run CD at any n. Its method, optimizer, kernel and schedule have been read into objects."""

    m: Annotated[Any, BeforeValidator(partial(as_count, most=MAX_M))] = 1
    schedule: Any = None  # None is the automatic one

    def chain(self, n: int) -> tuple[MarkovKernel, int]:
        """Return the kernel and m, either of which may follow n."""
        with under("kernel"):
            return at_size(self.kernel, n), count_at(self.m, n)

    @property
    def is_open(self) -> bool:
        """Whether its steps have yet to be chosen: see choosing.py."""
        has_unknown_cost = self.site_updates is not None and not self.method.has_known_drift
        return has_unknown_cost or (self.steps == AUTO and not self.method.is_one_pass)

    def closed(self, steps: int, schedule: Schedule | None) -> Self:
        closing = {"steps": steps, "steps_power": 0, "site_updates": None, "schedule": schedule}
        return self.model_copy(update=closing)

    def described(self) -> Tables:
        """Return every setting as plain values."""
        values = {name: getattr(self, name) for name in Algorithm.model_fields}
        parts = [name for name in ("method", "optimizer", "kernel", "schedule") if values[name]]
        rules = [name for name, value in values.items() if isinstance(value, Rule)]
        values |= {name: values[name].identity() for name in parts}
        return values | {name: values[name].significant() for name in rules}

    def budget(self, n: int) -> float:
        return self.site_updates.at(n) if isinstance(self.site_updates, Rule) else self.site_updates

    def step_cost(self, model: FamilyModel, n: int) -> float:
        """Return the site updates of one step of a built-in method."""
        kernel, m = self.chain(n)
        chains = count_at(self.batch, n) if self.method.reads_batches else n
        return chains * m * kernel.site_updates(model)

    def first_averaged(self, steps: int) -> int:
        if self.burn_in == AUTO:
            return 0 if self.method.is_one_pass else steps // 2
        return self.burn_in or math.floor(self.burn_in_fraction * steps)

    def horizon(self, model: FamilyModel, n: int) -> int:
        batch = count_at(self.batch, n)
        steps: float = UNCHOSEN_STEPS if self.steps == AUTO else self.steps or 1
        if self.site_updates is not None:
            steps = self.budget(n) / self.step_cost(model, n)
        return self.method.horizon(steps, self.steps_power, batch, n)

    def start(self, model: FamilyModel, truth: Floats, mle: Estimate | None = None) -> Floats:
        """Return theta_0. Without a dataset's MLE it is that of n = infinity, where the MLE is the truth."""
        if self.init == "mle" and mle is not None:
            start = model.default_start if mle.theta is None else mle.theta.copy()
            boundary = Boundary.of(model, self.boundary, self.radius)
            project(boundary.weights, boundary.radius, start)
            return start
        if self.init in ("truth", "mle"):
            return truth
        if self.init == "default":
            return model.default_start
        return np.zeros(model.dimension) if self.init == "zeros" else np.array(self.init)

    def automatic_schedule(self, sampler: Sampler, n: int) -> Power:
        kernel, m = self.chain(n)
        start = self.start(sampler.model, sampler.theta)
        key = digest("schedule", kernel.identity(), m, self.method.identity(), self.init)
        if key not in sampler.found:
            sampler.found[key] = auto_schedule(kernel, m, self.method, sampler, start)
        plain = sampler.found[key]
        eta0 = plain.eta0 / (self.optimizer.gain or 1)  # as the optimizer lengthens plain steps
        return plain.model_copy(update={"eta0": float(f"{eta0:.6g}")})

    def at(self, model: FamilyModel, n: int, sampler: Sampler | None = None) -> RunSettings:
        """Return the settings of a run on n data. An automatic schedule is chosen only with a sampler."""
        kernel, m = self.chain(n)
        steps = self.horizon(model, n)
        schedule = self.schedule
        if schedule is None:
            schedule = self.automatic_schedule(sampler, n) if sampler else UNCHOSEN
        return RunSettings(
            model=model,
            kernel=kernel,
            m=m,
            schedule=schedule.resolved(n, kernel.proposal.step if kernel.proposal else None),
            steps=steps,
            burn_in=self.first_averaged(steps),
            boundary=Boundary.of(model, self.boundary, self.radius),
            method=self.method,
            batch=count_at(self.batch, n),
            weighted=self.averaging == "weighted",
            optimizer=self.optimizer,
        )

    def check(self, model: FamilyModel, truth: Floats, n: int) -> None:
        """Raise a SettingError if these settings cannot run together on n data."""
        for name, most in (("m", MAX_M), ("batch", MAX_BATCH)):
            with under(name):
                if count_at(getattr(self, name), n) > most:
                    raise SettingError(
                        "", f"at n = {n:,} it is past the limit; keep it to {most:,} or less"
                    )
        self._check_horizon(model, n)
        self._check_boundary(model, truth)
        self._check_model(model, n)
        with under("schedule"):
            settings = self.at(model, n)
            if self.schedule:
                check_steps(settings.schedule, settings.steps, settings.burn_in)
            elif model.dimension > MAX_SAMPLED_PARAMETERS and not self._has_exact_drift(model):
                problem = f"it serves up to {MAX_SAMPLED_PARAMETERS} parameters; give eta0 yourself"
                raise SettingError("auto", problem)

    def _has_exact_drift(self, model: FamilyModel) -> bool:
        is_biased = self.method.is_biased_by(self.kernel)
        return not is_biased and has_exact_drift(model, self.method.drift_kernel(self.kernel))

    def _check_horizon(self, model: FamilyModel, n: int) -> None:
        method = self.method
        if n > method.most_data:
            raise SettingError(
                "n", f"past the limit of {method.name} CD; use {method.most_data:,} or less"
            )
        steps = self.horizon(model, n)
        if steps == 0:
            raise SettingError(
                "batch", f"one pass over n = {n} cannot fill a batch; use a smaller one"
            )
        if steps > MAX_STEPS:
            raise SettingError(
                "site_updates" if self.site_updates else "steps_power",
                f"the longest run is past the limit of {MAX_STEPS:,} steps; lower it",
            )
        if self.burn_in and self.burn_in_fraction:
            raise SettingError("burn_in_fraction", "burn_in is set too; keep one of the two")
        if self.site_updates and not (self.is_open or method.is_one_pass):
            check_budget(self.budget(n) * n**self.steps_power, self.step_cost(model, n), n)
        if self.steps == AUTO and self.steps_power:
            raise SettingError("steps_power", "it multiplies a number of steps; add steps = 2000")
        if not self.is_open and self.first_averaged(steps) > steps:
            fix = "raise steps" if steps == self.steps else "use burn_in_fraction"
            raise SettingError(
                "burn_in",
                f"{self.burn_in} is past the horizon of {steps} steps; lower it, or {fix}",
            )

    def _check_boundary(self, model: FamilyModel, truth: Floats) -> None:
        if self.boundary == "none":
            return
        if self.radius is None:
            raise SettingError("radius", "missing; a boundary needs one, such as radius = 2.0")
        if self.boundary == "freeze" and not math.isfinite(model.statistic_bound):
            raise SettingError(
                "boundary",
                'freezing needs a known bound on phi, which this model lacks; use "project"',
            )
        if self.boundary == "freeze" and not self.optimizer.is_plain:
            raise SettingError(
                "boundary",
                'freezing is a rule for plain steps; with another optimizer use "project"',
            )
        ball = Boundary.of(model, self.boundary, self.radius)
        if self.init != "mle" and not ball.contains(self.start(model, truth)):
            raise SettingError(
                "init", "the start lies outside the boundary; move it, or raise the radius"
            )

    def _check_model(self, model: FamilyModel, n: int) -> None:
        needs_the_law = not self.method.uses_kernel and model.tables.smallest is None
        if needs_the_law and model.law(model.default_start) is None:
            fix = "use a smaller one" if model.finite else "use another method"
            raise SettingError(
                "method", f"exact gradients need a model that can be enumerated; {fix}"
            )
        if exact_table(model, self.kernel) is None:
            check_held(model, n, "n")
            check_held(model, count_at(self.batch, n), "batch")
        if self.init == "mle" and not has_mle(model):
            need = "a model that can be enumerated" if model.finite else "a family that offers it"
            raise SettingError("init", f'the MLE needs {need}; use "zeros" or a vector')


def check_budget(budget: float, step_cost: float, n: int) -> None:
    if budget < step_cost * (1 - 1e-9):
        raise SettingError(
            "site_updates",
            f"{budget:g} pays for no step at n = {n:,}, where one costs {step_cost:g}; raise it, or lower m",
        )


def check_given(given: Collection[str], methods: Collection[LearningMethod], batches: bool) -> None:
    """Refuse keys that these methods need and lack, or cannot use. `batches` is whether any is above 1."""
    if batches and not any(method.reads_batches for method in methods):
        raise SettingError(
            "batch", 'no method here reads batches; set method = "minibatch", or remove it'
        )
    if "batch" not in given and any(method.resamples for method in methods):
        raise SettingError("batch", "missing; mini-batch CD needs a size, such as batch = 32")
    if {"steps", "site_updates"} <= set(given):
        raise SettingError("site_updates", "steps is set too; keep one of the two")
    if "site_updates" in given and not all(method.uses_kernel for method in methods):
        raise SettingError("site_updates", "an exact gradient updates no site; give steps")
