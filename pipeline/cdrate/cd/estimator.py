"""CD as an estimator: its exact limit, or a real run."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np

from cdrate.cd.algorithm import AUTO, Algorithm, Options, as_start, check_given
from cdrate.cd.choosing import choose_run
from cdrate.cd.methods import FULL_BATCH
from cdrate.cd.optimizers import parse_optimizer
from cdrate.cd.own_method import OwnMethod
from cdrate.cd.run.paths import cheapest_path
from cdrate.cd.run.settings import MAX_STEPS
from cdrate.cd.run.simulation import run_seeds
from cdrate.cd.run.summary import RunSummary
from cdrate.cd.schedules.reading import parse_schedule
from cdrate.cd.theory.limits import limit_of, with_its_caveat
from cdrate.cd.theory.outlook import Dynamics, Horizon
from cdrate.cd.theory.targets import population_limit
from cdrate.families import Dataset, Estimate, FamilyModel, Sampler
from cdrate.families.estimates import DIVERGED_RUN, OTHER_BASIN
from cdrate.foundation.arrays import Rng
from cdrate.foundation.errors import InputError
from cdrate.inference.drift import drift_on, exact_table, finds_the_mple
from cdrate.inference.estimators.contract import Asymptotics, Estimator, Fitter, limit_nanoseconds
from cdrate.inference.likelihood import maximum_likelihood
from cdrate.inference.local import relabelled
from cdrate.inputs.settings import SettingError, Tables, real, under, whole
from cdrate.inputs.settings.rules import Rule, at_size
from cdrate.kernels.reading import parse_kernel

AUTOMATIC = {"auto": True}


class ContrastiveDivergence(Algorithm, Estimator):
    """With no horizon it is the limit of infinitely many steps, which only m and the kernel decide."""

    kind = "cd"
    # Its defaults, where they are not a CD study's.
    method: Any = FULL_BATCH
    kernel: Any = None  # the family's usual one
    init: Any = "default"
    burn_in: Annotated[int | None, whole(0, MAX_STEPS)] = None
    burn_in_fraction: Annotated[float, real(least=0, below=1)] = 0.5

    @property
    def is_a_run(self) -> bool:
        return self.steps is not None or self.site_updates is not None or self.method.is_one_pass

    @property
    def follows_n(self) -> bool:
        has_rules = isinstance(self.m, Rule) or at_size(self.kernel, 2) is not self.kernel
        return has_rules or self.method.is_one_pass

    @property
    def needs_a_pilot(self) -> bool:
        return self.is_open or (self.is_a_run and self.schedule is None)

    def checked(self, model: FamilyModel, folder: Path) -> Self:
        """`parse_estimator` has read the method, as one of the user's needs the public model."""
        given = self.model_fields_set
        if self.is_a_run:
            check_given(given, [self.method], self.batch != 1)
        elif idle := given - {"m", "kernel"}:
            raise SettingError(min(idle), 'it is for a real run; add steps = "auto", or remove it')
        if self.method.is_one_pass and (idle := given & {"steps", "site_updates", "steps_power"}):
            raise SettingError(
                min(idle), "one pass ends with the data, after n / batch steps; remove it"
            )
        read: Tables = {}
        with under("kernel"):
            kernel = model.usual_kernel if self.kernel is None else self.kernel
            read["kernel"] = parse_kernel(kernel, model, folder)
        with under("optimizer"):
            read["optimizer"] = parse_optimizer(self.optimizer, model.dimension, folder)
        with under("init"):
            read["init"] = as_start(self.init, model)
        with under("schedule"):
            schedule = AUTOMATIC if self.schedule is None else self.schedule
            read["schedule"] = parse_schedule(schedule, folder)
        if "burn_in" in given and "burn_in_fraction" not in given:
            read["burn_in_fraction"] = 0.0
        return self.model_copy(update=read)

    def identity(self) -> Tables:
        described = self.described()
        identity = {"kind": self.kind, "m": described["m"], "kernel": described["kernel"]}
        if not self.is_a_run:
            return identity
        identity["schedule"] = described["schedule"] or AUTOMATIC
        # A run's definition leaves out the settings that have their defaults, but for the burn-in.
        usual = {key: field.default for key, field in type(self).model_fields.items()}
        usual |= {"method": FULL_BATCH.name, "batch": None if self.method.resamples else 1}
        for key in Options.model_fields:
            if described[key] != usual[key] and key not in ("burn_in", "burn_in_fraction"):
                identity[key] = described[key]
        if self.burn_in is not None and not self.burn_in_fraction:
            identity["burn_in"] = self.burn_in
        elif self.steps not in (None, AUTO) and not self.steps_power:
            identity["burn_in"] = self.first_averaged(self.steps)
        else:
            identity["burn_in_fraction"] = self.burn_in_fraction
        return identity

    def fitter(self, sampler: Sampler, n: int) -> Fitter:
        model = sampler.model
        if self.is_a_run:
            self.check(model, sampler.theta, n)
            run = choose_run(self, sampler, n) if self.is_open else self
            with under("schedule"):
                return RunFitter(run, sampler, n)
        settings = self.at(model, n)
        kernel, m = settings.kernel, settings.m
        if not finds_the_mple(kernel, m) and exact_table(model, kernel) is None:
            law = sampler.law
            if law is None or drift_on(model, kernel, m, law) is None:
                raise InputError(
                    'the limit cannot be computed for this model and kernel; add steps = "auto"'
                )
        return lambda dataset, rng: limit_of(settings, dataset, sampler.theta)

    def asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> Asymptotics | str:
        limit = population_limit(*self.chain(n), self.method, sampler)
        if isinstance(limit, str):
            return limit
        if limit.sandwich.flat_direction is not None:
            return "CD cannot identify theta here, as its drift is flat in some direction"
        if not self.at(sampler.model, n).boundary.contains(limit.target):
            return "its target lies outside the boundary, so no run can reach it"
        if not self.method.is_one_pass:
            return Asymptotics(limit.target, limit.sandwich.covariance)
        horizon = RunFitter(self, sampler, n).one_pass
        if horizon is None:
            return "theory does not cover one pass with this optimizer"
        return Asymptotics(limit.target, n * horizon.noise_covariance(horizon.settings.steps))

    def nanoseconds(self, sampler: Sampler, n: int) -> float:
        rough = self.at(sampler.model, n)
        limit = limit_nanoseconds(sampler.model, rough.kernel, rough.m, n)
        return limit + self.is_a_run * rough.steps * cheapest_path(rough, n, seeds=1)[1]


def estimate_of(run: RunSummary) -> Estimate:
    return DIVERGED_RUN if run.diverged else Estimate(run.theta_bar)


class RunFitter:
    """A fitter that can also say how its runs ended."""

    def __init__(self, algorithm: Algorithm, sampler: Sampler, n: int) -> None:
        self.algorithm = algorithm
        self.sampler = sampler
        self.settings = algorithm.at(sampler.model, n, sampler)
        self.path = cheapest_path(self.settings, n, seeds=1)[0]
        self.start = algorithm.start(sampler.model, sampler.theta)

    def __call__(self, dataset: Dataset, rng: Rng) -> Estimate:
        return estimate_of(self.runs([dataset], [rng])[0])

    def runs(self, datasets: Sequence[Dataset], rngs: Sequence[Rng]) -> list[RunSummary]:
        model, truth = self.sampler.model, self.sampler.theta
        starts = np.tile(self.start, (len(datasets), 1))
        if self.algorithm.init == "mle":
            near = truth if model.latent else model.default_start
            mles = [maximum_likelihood(model, dataset, near) for dataset in datasets]
            starts = np.array([self.algorithm.start(model, truth, mle) for mle in mles])
        origin = truth if model.latent else self.start  # which gives the labels
        return run_seeds(self.settings, self.path, origin, datasets, starts, rngs)

    @cached_property
    def one_pass(self) -> Horizon | None:
        """What theory says of a single pass, if it covers it."""
        settings = self.settings
        limit = population_limit(settings.kernel, settings.m, settings.method, self.sampler)
        gain = settings.optimizer.gain
        if gain is None or isinstance(limit, str) or limit.sandwich.flat_direction is not None:
            return None
        return Horizon(settings, Dynamics(limit, self.sampler.theta, self.start, from_mle=False))

    def progress(self, dataset: Dataset, run: RunSummary) -> dict[str, float]:
        """Return the run's cost, and what a fit needs to tell whether it had converged."""
        settings = self.settings
        method = settings.method
        cost = settings.steps * self.algorithm.step_cost(settings.model, dataset.n)
        if not method.uses_kernel:
            cost = math.nan
        if isinstance(method, OwnMethod):
            cost = float(method.memory.get("site_updates", math.nan))
        unfinished, movement, in_other_basin = math.inf, math.inf, False
        if method.is_one_pass and not run.diverged:
            # It has no limit, so theory says how much of its start is left.
            unfinished = self.one_pass.remains.bias if self.one_pass else math.nan
            movement = math.nan
        elif not run.diverged:
            root = limit_of(settings, dataset, self.sampler.theta, run.end)
            limit = with_its_caveat(settings, dataset, run.end, root)
            unfinished = relabelled(settings.model, limit, run.theta_bar).error(run.theta_bar)
            movement = float(np.linalg.norm(run.moved))
            in_other_basin = limit.reason == OTHER_BASIN
        return {
            "unfinished": unfinished,
            "movement": movement,
            "site_updates": cost,
            OTHER_BASIN: in_other_basin,
        }
