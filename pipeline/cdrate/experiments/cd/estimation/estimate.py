"""`estimate`: CD on real data, with standard errors and the exact estimates beside it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdrate.experiments.cd.checks import MAX_M, MAX_STEPS
from cdrate.experiments.cd.estimation.coding import model_for, parameter_names, states_of
from cdrate.experiments.cd.estimation.uncertainty import data_jacobian, sandwich_covariance
from cdrate.experiments.cd.run.boundary import Boundary
from cdrate.experiments.cd.run.settings import RunSettings
from cdrate.experiments.cd.run.simulation import Summary, simulate, summarise
from cdrate.experiments.cd.schedules.reading import parse_kernel
from cdrate.experiments.cd.theory.autoschedule import sampled_rates, schedule_for_rates
from cdrate.experiments.cd.theory.limits import run_limit
from cdrate.families.contract import DiscreteModel, Model
from cdrate.families.dataset import Dataset
from cdrate.families.estimates import REASONS
from cdrate.families.pseudo_likelihood import maximum_likelihood, maximum_pseudo_likelihood
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.streams import stream
from cdrate.inputs.observations import read_observations
from cdrate.inputs.settings import as_seed, as_whole, under, word
from cdrate.kernels import AnyKernel
from cdrate.kernels.sites import SiteKernel

FEWEST_STEPS, MOST_STEPS = 2000, 50_000


def estimate(
    data: Any,
    model: Any = "fvbm",
    *,
    m: int = 1,
    kernel: Any = "gibbs-sweep",
    steps: int | None = None,
    errors: str = "sandwich",
    resamples: int = 100,
    seed: int = 0,
    columns: Sequence[str] | None = None,
    header: bool | None = None,
) -> pd.DataFrame:
    """Fit a family to observations: a CSV, TSV or .npy file, a DataFrame or an array, one row each.

    `model` is a family's name, a `Family`, or a [model] table without theta. `errors` is "sandwich" or
    "bootstrap". The result has a row for each parameter, with `estimate`, `se`, `mle`, `mle_se` and `mple`.
    """
    for name, value, most in (("m", m, MAX_M), ("steps", steps, MAX_STEPS), ("resamples", resamples, 10**6)):
        with under(name):
            as_whole(2 if value is None else value, 1 if name == "m" else 2, most)
    with under("errors"):
        word(errors, ("sandwich", "bootstrap"))
    with under("seed"):
        rng = stream("estimate", as_seed(seed))
    observations = read_observations(data, columns, header)
    family = model_for(model, observations)
    with under("kernel"):
        transition = parse_kernel(kernel, family, Path())
    dataset, zeros = Dataset.of(family, states_of(family, observations)), np.zeros(family.dimension)
    mle, mple = maximum_likelihood(family, dataset, zeros), maximum_pseudo_likelihood(family, dataset, zeros)
    start = next((found.theta for found in (mle, mple) if found.theta is not None), zeros)
    if dataset.n < 2 or (mle if family.enumerable else mple).reason == "does_not_exist":
        raise InputError(f"{observations.source}: the data are too few or too extreme, so no finite estimate exists")
    settings = _settings(family, transition, int(m), steps, dataset, start, rng)
    summary = _run(settings, dataset, start, rng)
    if summary.diverged or run_limit(settings, dataset, summary.theta_bar, mle, mple).reason == "does_not_exist":
        raise InputError(f"{observations.source}: CD runs off to infinity here, so no finite estimate exists; raise m")
    notes = [f"no MLE: {REASONS[mle.reason]}"] if mle.theta is None else []
    if errors == "sandwich":
        variances = sandwich_covariance(family, transition, settings.m, dataset, summary.theta_bar, rng).diagonal()
    else:
        variances = _bootstrap(settings, dataset, summary.theta_bar, int(resamples), rng, notes)
    se = np.sqrt(np.where(variances > 0, variances, np.nan))
    if not summary.movement <= 0.25 * np.linalg.norm(se):
        warn("the estimate was still moving by more than a quarter of its standard error; raise steps")
    result = pd.DataFrame(
        {
            "estimate": summary.theta_bar,
            "se": se,
            "mle": mle.vector(family.dimension),
            "mle_se": np.nan if mle.theta is None else _mle_errors(family, mle.theta, dataset.n),
            "mple": mple.vector(family.dimension),
        },
        index=pd.Index(parameter_names(family, observations), name="parameter"),
    )
    result.attrs = {
        "n": dataset.n,
        "steps": settings.steps,
        "schedule": settings.schedule.formula(),
        "notes": notes,
    }
    return result


def _settings(
    model: Model, kernel: AnyKernel, m: int, steps: int | None, dataset: Dataset, start: Floats, rng: Rng
) -> RunSettings:
    if isinstance(model, DiscreteModel) and model.enumerable:
        rates = np.sort(np.abs(np.linalg.eigvals(data_jacobian(model, kernel, m, dataset, start))))
    else:
        assert isinstance(kernel, SiteKernel)
        sample = rng.choice(dataset.states, max(4000, 5 * model.dimension))
        rates = sampled_rates(model, kernel, m, start, sample, rng)
    schedule = schedule_for_rates(rates[0], 2 * rates[-1])
    steps = int(steps or np.clip(20 * schedule.offset, FEWEST_STEPS, MOST_STEPS))
    return RunSettings(model, kernel, m, schedule, steps, steps // 2, Boundary.of(model, "none", None))


def _run(settings: RunSettings, dataset: Dataset, start: Floats, rng: Rng) -> Summary:
    return summarise(settings, start, simulate(settings, dataset, start, rng))


def _bootstrap(
    settings: RunSettings, dataset: Dataset, theta: Floats, resamples: int, rng: Rng, notes: list[str]
) -> Floats:
    model, estimates = settings.model, []
    shorter = replace(settings, steps=max(settings.steps // 2, 1), burn_in=settings.steps // 4)
    for _ in range(resamples):
        resample = Dataset(dataset.states, rng.multinomial(dataset.n, dataset.frequencies))
        if not model.enumerable or maximum_likelihood(model, resample, theta).theta is not None:
            estimates.append(_run(shorter, resample, theta, rng).theta_bar)
    if len(estimates) < resamples:
        notes.append(
            f"{resamples - len(estimates)} of {resamples} resamples have no finite estimate: errors are too small"
        )
    return np.var(estimates, axis=0, ddof=1) if len(estimates) > 1 else np.full(len(theta), np.nan)


def _mle_errors(model: Model, theta: Floats, n: int) -> Floats:
    if not isinstance(model, DiscreteModel):
        return np.full(model.dimension, n**-0.5)  # the Gaussian's variances are 1
    return np.sqrt(np.linalg.inv(model.table.fisher(theta)).diagonal() / n)
