"""The run that a study leaves open: enough steps to converge, or as many as a budget pays for.

A choice follows from one cell's settings alone. Its costs are estimates, never timings.
"""

import bisect
import functools
import math
from dataclasses import replace

import numpy as np

from cdrate.cd.algorithm import Algorithm, check_budget
from cdrate.cd.methods import FULL_BATCH
from cdrate.cd.optimizers import PLAIN_STEP
from cdrate.cd.own_method import OwnMethod
from cdrate.cd.run.paths import LANE_PATHS, cheapest_path, lane_table
from cdrate.cd.run.settings import MAX_STEPS, RunSettings
from cdrate.cd.run.simulation import run_seeds
from cdrate.cd.run.summary import ladder
from cdrate.cd.theory import causes
from cdrate.cd.theory.forecast import FLOW_DRIFTS, PATH_SECONDS
from cdrate.cd.theory.laws import why_unidentified
from cdrate.cd.theory.outlook import AIMED_AT, Dynamics, Horizon, drift_seconds
from cdrate.cd.theory.sampled import MAX_SAMPLED_PARAMETERS, sampled_sandwich
from cdrate.cd.theory.targets import NO_TARGET, PopulationLimit, population_limit
from cdrate.families import Sampler
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.normal import CONVERGED_WITHIN
from cdrate.foundation.streams import stream
from cdrate.foundation.wording import duration
from cdrate.inputs.code.callbacks import result_with
from cdrate.inputs.settings import SettingError, under

FEWEST_STEPS = 20
MOST_SECONDS = 10.0  # of one run, so that a hundred seeds take about a quarter of an hour
# What the start leaves falls far faster than the noise, so a margin on it is cheap.
START_WEIGHT = 3
PILOT_SECONDS = 5.0
PILOT_DATASETS = 5
PRICED_STEPS = 20


def choose_run(algorithm: Algorithm, sampler: Sampler, n: int) -> Algorithm:
    """Return an open algorithm with its steps and its schedule."""
    with under("schedule"):
        schedule = algorithm.schedule or algorithm.automatic_schedule(sampler, n)
    if algorithm.site_updates is not None:
        steps = _paid_for(algorithm, sampler, n)
    else:
        with under("steps"), np.errstate(all="ignore"):
            steps = _enough_steps(algorithm, sampler, n)
    return algorithm.closed(steps, schedule)


def _paid_for(algorithm: Algorithm, sampler: Sampler, n: int) -> int:
    """A user's method reports its own cost, which is averaged over some steps at the truth."""
    method = algorithm.method
    assert isinstance(method, OwnMethod)
    rng = stream("priced steps")
    gradient = method.own_gradient(sampler.model, *algorithm.chain(n), sampler.draw(n, rng), rng)
    callbacks = [*algorithm.kernel.callbacks, *method.callbacks]
    result_with(callbacks, lambda: [gradient(sampler.theta) for _ in range(PRICED_STEPS)])
    cost = float(method.memory.get("site_updates", 0)) / PRICED_STEPS
    if not cost > 0:
        raise SettingError(
            "site_updates",
            f'{method.name} reports no cost; let it add that of each step to memory["site_updates"]',
        )
    check_budget(algorithm.budget(n) * n**algorithm.steps_power, cost, n)
    return method.horizon(algorithm.budget(n) / cost, algorithm.steps_power, 1, n)


def _enough_steps(algorithm: Algorithm, sampler: Sampler, n: int) -> int:
    """Theory finds the least horizon that will do. Where it is only a guide, a pilot may lengthen that."""
    model, method = sampler.model, algorithm.method
    covered = algorithm
    if algorithm.optimizer.gain is None or not method.has_known_drift:
        plain = method if method.has_known_drift else FULL_BATCH
        covered = algorithm.model_copy(
            update={"method": plain, "optimizer": PLAIN_STEP, "schedule": None}
        )
    start = algorithm.start(model, sampler.theta)
    limit = _limit(covered.at(model, n, sampler), sampler)
    dynamics = _dynamics(limit, sampler, tuple(start), algorithm.init == "mle")
    least = max(FEWEST_STEPS, 2 * algorithm.first_averaged(0))
    horizons = [steps for steps in ladder(MAX_STEPS).tolist() if steps >= min(least, MAX_STEPS)]

    def run_of(each: Algorithm, steps: int) -> RunSettings:
        return each.closed(steps, each.schedule).at(model, n, sampler)

    def suffices(steps: int) -> bool:
        horizon = Horizon(run_of(covered, steps), dynamics)
        left, noise = horizon.shares(n)
        is_close = math.hypot(START_WEIGHT * left, noise) <= AIMED_AT
        return is_close and horizon.at(n)["cause"] in (causes.HORIZON, causes.NOISE)

    step_seconds = cheapest_path(run_of(algorithm, least), n)[1] * 1e-9
    steps: float = [*horizons, math.inf][bisect.bisect_left(horizons, True, key=suffices)]
    if math.isinf(steps):
        longest = Horizon(run_of(covered, MAX_STEPS), dynamics)
        remedy = longest.at(n).get("remedy", causes.REMEDIES[causes.HORIZON])
        raise InputError(
            f"no run converges at n = {n:,}, not even in {duration(MAX_STEPS * step_seconds)} of CPU, as {remedy}"
        )
    is_a_guide = covered is not algorithm or method.keeps_chains or dynamics.drift is None
    while is_a_guide and 2 * PILOT_DATASETS * steps * step_seconds <= PILOT_SECONDS:
        excess = _pilot(run_of(algorithm, int(steps)), sampler, n, start, dynamics.median)
        if excess <= 1:
            break
        is_last = 4 * PILOT_DATASETS * steps * step_seconds > PILOT_SECONDS
        longer = steps * (min(max(excess**2, 2), 1e6) if is_last else 2)
        steps = horizons[min(bisect.bisect_left(horizons, longer), len(horizons) - 1)]
    if steps * step_seconds > MOST_SECONDS:
        cheaper = "a larger batch" if method.reads_batches else "a kernel that mixes faster"
        raise InputError(
            f"to converge at n = {n:,}, each run needs about {steps:,} steps and "
            f"{duration(steps * step_seconds)} of CPU; write steps = {steps} to spend that, or use a "
            f"smaller n or {cheaper}"
        )
    return int(steps)


def _limit(settings: RunSettings, sampler: Sampler) -> PopulationLimit:
    """Return the exact limit, or else one from a simulated sample. A costly drift is taken as linear."""
    how = (settings.kernel, settings.m, settings.method, sampler)
    limit = population_limit(*how)
    if limit == NO_TARGET and not settings.kernel.keeps_the_law:
        raise InputError(f"no run converges, as {NO_TARGET}; use a smaller step of the kernel")
    if isinstance(limit, str):
        if settings.model.dimension > MAX_SAMPLED_PARAMETERS:
            raise InputError(
                f"they are chosen for up to {MAX_SAMPLED_PARAMETERS} parameters; give them"
            )
        limit = PopulationLimit(sampler.theta, sampled_sandwich(*how), None)
    if limit.sandwich.is_degenerate or limit.sandwich.flat_direction is not None:
        raise InputError(why_unidentified(limit.sandwich, settings))
    # With hidden units the flow may end at a saddle, or under other labels.
    is_followed = (
        not settings.model.latent and FLOW_DRIFTS * drift_seconds(settings) <= PATH_SECONDS
    )
    return limit if is_followed else replace(limit, drift=None)


@functools.lru_cache(maxsize=4)
def _dynamics(
    limit: PopulationLimit, sampler: Sampler, start: tuple[float, ...], from_mle: bool
) -> Dynamics:
    return Dynamics(limit, sampler.theta, np.array(start), from_mle, benefit_of_doubt=1)


def _pilot(settings: RunSettings, sampler: Sampler, n: int, start: Floats, median: float) -> float:
    """Run twice on each of a few datasets, from the start and from the truth.

    Returns the median distance between such runs, over the most that converged ones may have.
    """
    truth, path = sampler.theta, cheapest_path(settings, n)[0]
    is_lumped = path in LANE_PATHS and lane_table(settings) is settings.model.tables.classes
    draw = sampler.draw_lumped if is_lumped else sampler.draw
    datasets = 2 * [draw(n, stream("pilot data", at)) for at in range(PILOT_DATASETS)]
    starts = np.repeat([start, truth], PILOT_DATASETS, axis=0)
    rngs = [stream("pilot chains", at) for at in range(len(datasets))]
    runs = result_with(
        settings.callbacks, lambda: run_seeds(settings, path, truth, datasets, starts, rngs)
    )
    far, near = np.split(np.array([run.theta_bar for run in runs]), 2)
    gaps = np.nan_to_num(np.linalg.norm(far - near, axis=1), nan=math.inf)
    scatter = np.median(np.linalg.norm(near - np.median(near, axis=0), axis=1))
    return float(np.median(gaps) / np.fmax(scatter, median / math.sqrt(n)) / CONVERGED_WITHIN)
