"""`estimate`: CD on real data, with standard errors and the exact estimates beside it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from cdrate.experiments.cd.estimation.uncertainty import data_jacobian, sandwich_covariance
from cdrate.experiments.cd.reasons import REASONS
from cdrate.experiments.cd.run.boundary import Boundary
from cdrate.experiments.cd.run.settings import RunSettings
from cdrate.experiments.cd.run.simulation import Summary, simulate, summarise
from cdrate.experiments.cd.settings import MAX_M, MAX_STEPS
from cdrate.experiments.cd.theory.autoschedule import sampled_rates, schedule_for_rates
from cdrate.experiments.cd.theory.limits import run_limit
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.estimates import Estimate
from cdrate.families.reading import model_for
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.streams import stream
from cdrate.inputs.observations import read_observations
from cdrate.inputs.settings import Section, under
from cdrate.inputs.values import Seed, one_of, whole
from cdrate.kernels.contract import Kernel
from cdrate.kernels.reading import parse_kernel

FEWEST_STEPS = 2000
MOST_STEPS = 50_000
STEPS_PER_OFFSET = 20
FEWEST_FOR_RATES = 4000  # data behind simulated rates of the drift
SETTLED = 0.25  # of the standard error: how far a finished estimate may still move


class Arguments(Section):
    m: Annotated[int, whole(1, MAX_M)]
    steps: Annotated[int, whole(2, MAX_STEPS)] | None
    resamples: Annotated[int, whole(2, 10**6)]
    errors: Annotated[str, one_of("sandwich", "bootstrap")]
    seed: Seed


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
    """Fit a family to observations by contrastive divergence, with standard errors.

    Args:
        data: A CSV, TSV or .npy file, a DataFrame or an array, with one row for each observation.
        model: A family's name, a `Family`, or a [model] table without theta.
        m: Markov transitions in one step.
        kernel: A kernel's name or table, or a function that returns its matrix.
        steps: Steps of CD, of which the first half is burn-in. By default, what the drift's rates call for.
        errors: "sandwich" or "bootstrap".
        resamples: Of the bootstrap.
        seed: Of the chains and the resamples.
        columns: The columns to use: by name, or by number from 1 where there is no header.
        header: Whether a file's first row holds names. By default it is detected.

    Returns:
        A row for each parameter, with `estimate`, `se`, `mle`, `mle_se` and `mple`. Its `attrs` hold `n`,
        `steps`, `schedule` and `notes`.
    """
    given = Arguments.of_arguments(m=m, steps=steps, resamples=resamples, errors=errors, seed=seed)
    rng = stream("estimate", given.seed)
    observations = read_observations(data, columns, header)
    family = model_for(model, observations)
    with under("kernel"):
        transition = parse_kernel(kernel, family, Path())
    dataset = family.dataset(family.states_of(observations))
    zeros = np.zeros(family.dimension)
    mle = family.maximum_likelihood(dataset, zeros)
    mple = family.maximum_pseudo_likelihood(dataset, zeros)
    start = next((found.theta for found in (mle, mple) if found.theta is not None), zeros)
    if dataset.n < 2 or (mle if family.has_mle else mple).reason == "does_not_exist":
        raise InputError(
            f"{observations.source}: the data are too few or too extreme, so no finite estimate exists"
        )
    settings = _settings(family, transition, given.m, given.steps, dataset, start, rng)
    summary = _run(settings, dataset, start, rng)
    if (
        summary.diverged
        or run_limit(settings, dataset, summary.theta_bar, mle, mple).reason == "does_not_exist"
    ):
        raise InputError(
            f"{observations.source}: CD runs off to infinity here, so no finite estimate exists; raise m"
        )
    notes = [f"no MLE: {REASONS[mle.reason]}"] if mle.theta is None else []
    if given.errors == "sandwich":
        variances = sandwich_covariance(
            family, transition, settings.m, dataset, summary.theta_bar, rng
        ).diagonal()
    else:
        variances = _bootstrap(settings, dataset, summary.theta_bar, given.resamples, rng, notes)
    names = family.names_for(observations.columns) if observations.named else family.param_names
    se = np.sqrt(np.where(variances > 0, variances, np.nan))
    if not summary.movement <= SETTLED * np.linalg.norm(se):
        warn(
            "the estimate was still moving by more than a quarter of its standard error; raise steps"
        )
    result = pd.DataFrame(
        {
            "estimate": summary.theta_bar,
            "se": se,
            "mle": mle.vector(family.dimension),
            "mle_se": _mle_errors(family, mle, dataset.n),
            "mple": mple.vector(family.dimension),
        },
        index=pd.Index(names, name="parameter"),
    )
    result.attrs = {
        "n": dataset.n,
        "steps": settings.steps,
        "schedule": settings.schedule.formula(),
        "notes": notes,
    }
    return result


def _settings(
    model: Model,
    kernel: Kernel,
    m: int,
    steps: int | None,
    dataset: Dataset,
    start: Floats,
    rng: Rng,
) -> RunSettings:
    if model.enumerable and kernel.factors is not None:
        rates = np.sort(np.abs(np.linalg.eigvals(data_jacobian(model, kernel, m, dataset, start))))
    else:
        sample = rng.choice(dataset.expanded(), max(FEWEST_FOR_RATES, 5 * model.dimension))
        rates = sampled_rates(model, kernel, m, start, sample, rng)
    schedule = schedule_for_rates(rates[0], 2 * rates[-1])
    steps = int(steps or np.clip(STEPS_PER_OFFSET * schedule.offset, FEWEST_STEPS, MOST_STEPS))
    return RunSettings(
        model, kernel, m, schedule, steps, steps // 2, Boundary.of(model, "none", None)
    )


def _run(settings: RunSettings, dataset: Dataset, start: Floats, rng: Rng) -> Summary:
    return summarise(settings, start, simulate(settings, dataset, start, rng))


def _bootstrap(
    settings: RunSettings,
    dataset: Dataset,
    theta: Floats,
    resamples: int,
    rng: Rng,
    notes: list[str],
) -> Floats:
    model, estimates = settings.model, []
    shorter = replace(settings, steps=max(settings.steps // 2, 1), burn_in=settings.steps // 4)
    for _ in range(resamples):
        resample = Dataset(dataset.states, rng.multinomial(dataset.n, dataset.frequencies))
        if not model.enumerable or model.maximum_likelihood(resample, theta).theta is not None:
            estimates.append(_run(shorter, resample, theta, rng).theta_bar)
    if len(estimates) < resamples:
        notes.append(
            f"{resamples - len(estimates)} of {resamples} resamples have no finite estimate: errors are too small"
        )
    return np.var(estimates, axis=0, ddof=1) if len(estimates) > 1 else np.full(len(theta), np.nan)


def _mle_errors(model: Model, mle: Estimate, n: int) -> Floats:
    fisher = None if mle.theta is None else model.fisher(mle.theta)
    if fisher is None:
        return np.full(model.dimension, np.nan)
    return np.sqrt(np.linalg.inv(fisher).diagonal() / n)
