"""CD as an estimator: its exact limit, or a real run."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator

from cdrate.cd.methods import FULL_BATCH
from cdrate.cd.optimizers import PLAIN_STEP, parse_optimizer
from cdrate.cd.own_method import OwnMethod
from cdrate.cd.run.boundary import Boundary
from cdrate.cd.run.paths import cheapest_path, steps_in_python
from cdrate.cd.run.settings import (
    MAX_BATCH,
    MAX_M,
    MAX_STEPS,
    UNCOUNTED,
    RunSettings,
    step_site_updates,
)
from cdrate.cd.run.simulation import RunSummary, simulate, summarise
from cdrate.cd.run.together import run_together
from cdrate.cd.schedules import Power
from cdrate.cd.schedules.reading import check_steps, parse_schedule
from cdrate.cd.theory.autoschedule import auto_schedule, for_optimizer
from cdrate.cd.theory.limits import stable_root
from cdrate.cd.theory.outlook import Dynamics, Horizon, clock_of
from cdrate.cd.theory.targets import population_limit
from cdrate.families import Dataset, Estimate, FamilyModel, Sampler
from cdrate.families.estimates import DIVERGED_RUN, NO_FORMULA, NOT_COMPUTED, OTHER_BASIN
from cdrate.families.reading import parse_vector
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.errors import InputError
from cdrate.inference.drift import drift_on, exact_table, finds_the_mple
from cdrate.inference.estimators.contract import Asymptotics, Estimator, Fitter, limit_nanoseconds
from cdrate.inference.likelihood import maximum_likelihood, maximum_pseudo_likelihood
from cdrate.inference.local import relabelled
from cdrate.inputs.code.callbacks import Callback
from cdrate.inputs.settings import SettingError, Tables, one_of, real, under, whole
from cdrate.inputs.settings.rules import Rule, Scalable, as_count, at_size, count_at
from cdrate.kernels.reading import parse_kernel

AUTO = {"auto": True}


class ContrastiveDivergence(Estimator):
    """With no horizon it is the limit of infinitely many steps. A run averages from the burn-in on."""

    kind = "cd"
    m: Annotated[Any, BeforeValidator(partial(as_count, most=MAX_M))] = 1
    kernel: Any = None  # the family's usual one
    steps: Annotated[int, whole(1, MAX_STEPS)] | None = None
    site_updates: Scalable | None = None  # in place of steps
    # The rest are for a real run.
    method: Any = FULL_BATCH
    optimizer: Any = PLAIN_STEP
    batch: Annotated[Any, BeforeValidator(partial(as_count, most=MAX_BATCH))] = 1
    schedule: Any = None
    burn_in: Annotated[int, whole(0, MAX_STEPS)] | None = None
    burn_in_fraction: Annotated[float, real(least=0, below=1)] = 0.5
    averaging: Annotated[str, one_of("weighted", "uniform")] = "weighted"
    init: Any = None

    @property
    def is_a_run(self) -> bool:
        return self.steps is not None or self.site_updates is not None or self.method.is_one_pass

    @property
    def callbacks(self) -> list[Callback]:
        return [*self.kernel.callbacks, *self.optimizer.callbacks, *self.method.callbacks]

    @property
    def follows_n(self) -> bool:
        has_rules = isinstance(self.m, Rule) or at_size(self.kernel, 2) is not self.kernel
        return has_rules or self.method.is_one_pass

    @property
    def needs_a_pilot(self) -> bool:
        return self.is_a_run and self.schedule is None

    def checked(self, model: FamilyModel, folder: Path) -> Self:
        """`parse_estimator` has read the method, as one of the user's needs the public model."""
        given = self.model_fields_set
        with under("kernel"):
            read: Tables = {
                "kernel": parse_kernel(
                    model.usual_kernel if self.kernel is None else self.kernel, model, folder
                )
            }
        if not self.is_a_run:
            if idle := given - {"m", "kernel", "steps"}:
                raise SettingError(
                    min(idle), "it is for a real run; add steps = 2000, or remove it"
                )
            return self.model_copy(update=read)
        self._check_run(given)
        if "optimizer" in given:
            with under("optimizer"):
                read["optimizer"] = parse_optimizer(self.optimizer, model.dimension, folder)
        if self.init is not None:
            with under("init"):
                read["init"] = parse_vector(self.init, model).tolist()
        if self.burn_in is None and self.steps is not None:
            read["burn_in"] = math.floor(self.burn_in_fraction * self.steps)
        with under("schedule"):
            read["schedule"] = parse_schedule(
                AUTO if self.schedule is None else self.schedule, folder
            )
        return self.model_copy(update=read)

    def _check_run(self, given: set[str]) -> None:
        method = self.method
        for first, second in (("steps", "site_updates"), ("burn_in", "burn_in_fraction")):
            if {first, second} <= given:
                raise SettingError(second, f"{first} is set too; keep one of the two")
        if method.is_one_pass and (horizons := given & {"steps", "site_updates"}):
            raise SettingError(
                min(horizons), "one pass ends with the data, after n / batch steps; remove it"
            )
        if "site_updates" in given and not method.counts_site_updates:
            raise SettingError("site_updates", UNCOUNTED)
        if "batch" in given and not method.reads_batches:
            raise SettingError(
                "batch", 'this method reads no batches; set method = "epochs", or remove it'
            )
        if "batch" not in given and method.resamples:
            raise SettingError("batch", "missing; mini-batch CD needs a size, such as batch = 32")

    def identity(self) -> Tables:
        identity = {"kind": self.kind, "m": _plain(self.m), "kernel": self.kernel.identity()}
        if not self.is_a_run:
            return identity
        identity["schedule"] = self.schedule.identity() if self.schedule else AUTO
        identity |= {"method": self.method.identity(), "optimizer": self.optimizer.identity()}
        keys = ("steps", "site_updates", "batch", "averaging", "init", "burn_in")
        identity |= {key: _plain(getattr(self, key)) for key in keys}
        if self.burn_in is None:
            identity["burn_in_fraction"] = self.burn_in_fraction
        usual: Tables = {"method": "cd", "optimizer": "sgd", "averaging": "weighted"}
        usual |= {} if self.method.resamples else {"batch": 1}
        return {
            key: value for key, value in identity.items() if value not in (None, usual.get(key))
        }

    def start(self, model: FamilyModel) -> Floats:
        return model.default_start if self.init is None else np.array(self.init)

    def without_schedule(self, model: FamilyModel, n: int) -> RunSettings:
        with under("kernel"):
            kernel = at_size(self.kernel, n)
        m, batch, method = count_at(self.m, n), count_at(self.batch, n), self.method
        steps = self.steps or 1.0
        if self.site_updates is not None:
            budget: Any = at_size(self, n).site_updates
            steps = budget / step_site_updates(model, kernel, method, m, batch, n)
        steps = method.horizon(steps, 0, batch, n)
        burn_in = (
            math.floor(self.burn_in_fraction * steps) if self.burn_in is None else self.burn_in
        )
        if n > method.most_data or steps > MAX_STEPS:
            raise InputError(
                f"at n = {n:,} the run is past the limit of its method; use fewer data or steps"
            )
        if steps == 0:
            raise SettingError(
                "batch", f"one pass over n = {n} cannot fill a batch; use a smaller one"
            )
        if burn_in > steps:
            raise SettingError(
                "burn_in", f"{burn_in} is past the horizon of {steps} steps; lower it"
            )
        return RunSettings(
            model, kernel, m, Power(eta0=1.0), steps, burn_in, Boundary.of(model, "none", None),
            method, batch, self.averaging == "weighted", self.optimizer,
        )  # fmt: skip

    def settings(self, sampler: Sampler, n: int) -> RunSettings:
        settings = self.without_schedule(sampler.model, n)
        if not self.is_a_run:
            return settings
        kernel = settings.kernel
        with under("schedule"):
            schedule = self.schedule or for_optimizer(
                auto_schedule(kernel, settings.m, self.method, sampler, self.start(sampler.model)),
                self.optimizer,
            )
            schedule = schedule.resolved(n, kernel.step_size)
            check_steps(schedule, settings.steps, settings.burn_in)
        return replace(settings, schedule=schedule)

    def fitter(self, sampler: Sampler, n: int) -> Fitter:
        settings = self.settings(sampler, n)
        model = sampler.model
        if not self.method.uses_kernel and model.tables.smallest is None and sampler.law is None:
            raise SettingError("method", "exact gradients need a model that can be enumerated")
        if self.is_a_run:
            return RunFitter(settings, self.start(model), sampler, n)
        if not finds_the_mple(settings.drift_kernel, settings.m) and not _has_a_drift(
            settings, sampler
        ):
            raise InputError(
                "the limit cannot be computed for this model and kernel; add steps = 2000"
            )
        return lambda dataset, rng: limit_of(settings, dataset, sampler.theta)

    def asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> Asymptotics | str:
        limit = population_limit(at_size(self.kernel, n), count_at(self.m, n), self.method, sampler)
        if isinstance(limit, str):
            return limit
        if limit.sandwich.flat_direction is not None:
            return "CD cannot identify theta here, as its drift is flat in some direction"
        if not self.method.is_one_pass:
            return Asymptotics(limit.target, limit.sandwich.covariance)
        horizon = _one_pass(self.settings(sampler, n), self.start(sampler.model), sampler)
        if horizon is None:
            return "theory does not cover one pass with this optimizer"
        return Asymptotics(limit.target, n * horizon.noise_covariance(horizon.settings.steps))

    def nanoseconds(self, sampler: Sampler, n: int) -> float:
        rough = self.without_schedule(sampler.model, n)
        limit = limit_nanoseconds(sampler.model, rough.kernel, rough.m, n)
        return limit + self.is_a_run * rough.steps * cheapest_path(rough, n, seeds=1)[1]


def _plain(value: Any) -> Any:
    return value.significant() if isinstance(value, Rule) else value


def _one_pass(settings: RunSettings, start: Floats, sampler: Sampler) -> Horizon | None:
    """Return what theory says of the pass, if it covers it."""
    limit = population_limit(settings.kernel, settings.m, settings.method, sampler)
    gain = settings.optimizer.gain
    if gain is None or isinstance(limit, str) or limit.sandwich.flat_direction is not None:
        return None
    dynamics = Dynamics.of(limit, sampler.theta, start, from_mle=False, suggested=None)
    return Horizon(settings, dynamics, clock_of(settings.schedule, gain), may_recur=False)


def _has_a_drift(settings: RunSettings, sampler: Sampler) -> bool:
    if exact_table(settings.model, settings.kernel) is not None:
        return True
    law = sampler.law
    return (
        law is not None and drift_on(settings.model, settings.kernel, settings.m, law) is not None
    )


def limit_of(
    settings: RunSettings, dataset: Dataset, truth: Floats, end: Floats | None = None
) -> Estimate:
    """Find CD's limit on a dataset from the pseudo-likelihood estimate, which is CD-1's and costs little.

    Only with hidden units do the truth and the end of a run matter: they say which root is meant.
    """
    model = settings.model
    if not settings.method.has_known_drift:
        return NO_FORMULA
    nowhere = np.full(model.dimension, np.nan)
    if model.latent:
        mle = maximum_likelihood(model, dataset, truth)
        return stable_root(settings, dataset, nowhere if end is None else end, mle, NOT_COMPUTED)
    mple = maximum_pseudo_likelihood(model, dataset, model.default_start)
    if finds_the_mple(settings.drift_kernel, settings.m):
        return mple
    mle = NOT_COMPUTED
    if mple.theta is None or model.continuous or settings.method.tends_to_mle:
        mle = maximum_likelihood(model, dataset, model.default_start)
    return stable_root(settings, dataset, nowhere, mle, mple)


def estimate_of(run: RunSummary) -> Estimate:
    return DIVERGED_RUN if run.diverged else Estimate(run.theta_bar)


class RunFitter:
    """A fitter that can also say how its runs ended."""

    def __init__(self, settings: RunSettings, start: Floats, sampler: Sampler, n: int) -> None:
        self.settings = settings
        self.start = start
        self.sampler = sampler
        self.path = cheapest_path(settings, n, seeds=1)[0]

    def __call__(self, dataset: Dataset, rng: Rng) -> Estimate:
        return estimate_of(self.runs([dataset], [rng])[0])

    def runs(self, datasets: Sequence[Dataset], rngs: Sequence[Rng]) -> list[RunSummary]:
        settings, start = self.settings, self.start
        origin = self.sampler.theta if settings.model.latent else start  # which gives the labels
        if steps_in_python(self.path, settings):
            starts = np.tile(start, (len(datasets), 1))
            return run_together(
                settings, self.path, origin, datasets, starts, rngs, [[]] * len(datasets)
            )
        return [
            summarise(settings, origin, simulate(settings, dataset, start, rng, self.path))
            for dataset, rng in zip(datasets, rngs, strict=True)
        ]

    @cached_property
    def _left_by_the_start(self) -> float:
        """One pass has no limit, so theory must say how much of its start is left in the average."""
        horizon = _one_pass(self.settings, self.start, self.sampler)
        return math.nan if horizon is None else horizon.remains.bias

    def progress(self, dataset: Dataset, run: RunSummary) -> dict[str, float]:
        """Return the run's cost, and what a fit needs to tell whether it had converged."""
        settings, estimate = self.settings, estimate_of(run)
        method = settings.method
        how = (settings.model, settings.kernel, method, settings.m, settings.batch, dataset.n)
        cost = settings.steps * step_site_updates(*how)
        if isinstance(method, OwnMethod):
            cost = float(method.memory.get("site_updates", math.nan))
        if estimate.theta is None:
            return {"unfinished": math.inf, "movement": run.movement, "site_updates": cost}
        if method.is_one_pass:
            return {"unfinished": self._left_by_the_start, "site_updates": cost}
        limit = limit_of(settings, dataset, self.sampler.theta, run.end)
        unfinished = relabelled(settings.model, limit, estimate.theta).error(estimate.theta)
        basin = {OTHER_BASIN: True} if limit.reason == OTHER_BASIN else {}
        return {"unfinished": unfinished, "movement": run.movement, "site_updates": cost, **basin}
