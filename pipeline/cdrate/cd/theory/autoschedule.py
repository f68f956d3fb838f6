"""A stable, fast schedule from the drift's slowest and fastest rates."""

import numpy as np

from cdrate.cd.methods import FULL_BATCH, LearningMethod
from cdrate.cd.schedules import Power
from cdrate.cd.theory.sampled import (
    MAX_SAMPLED_PARAMETERS,
    sample_size,
    sampled_fisher,
    sampled_jacobian,
)
from cdrate.cd.theory.targets import PopulationLimit, population_limit
from cdrate.families import FamilyModel, Sampler
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream
from cdrate.inference.drift import units_of
from cdrate.inference.equation import Drift, drift_jacobian
from cdrate.kernels import MarkovKernel

FORGETTING_POWER = 6  # the start is forgotten like t^-6
WIDEST_RATE_RATIO = 1e12
DIFFERENCE_WIDTH = 1e-6
POWER_ITERATIONS = 12
# For sampled rates. Away from the truth they only give the scale of J.
LIKELIHOOD_MARGIN = 2
CD_MARGIN = 1.5
MOST_GROWTH_AT_START = 4


def schedule_for_rates(slowest: float, fastest: float) -> Power:
    """Return the schedule with eta0 = 6/slowest and eta_1 = 1/fastest, to two digits for every machine."""
    if not slowest * WIDEST_RATE_RATIO > fastest > 0:
        raise InputError(
            "the drift is flat in some direction, or the statistics differ too much in scale, so no "
            "schedule can be chosen; rescale them, or give eta0 yourself"
        )
    eta0 = float(f"{FORGETTING_POWER / slowest:.2g}")
    return Power(eta0=eta0, offset=float(f"{eta0 * fastest:.2g}"))


def _fastest_rate(model: FamilyModel, drift: Drift, theta: Floats) -> float:
    """Return the largest modulus of an eigenvalue of J at theta."""
    widths = DIFFERENCE_WIDTH / units_of(model)
    if model.dimension <= POWER_ITERATIONS:
        jacobian = np.nan_to_num(drift_jacobian(drift, theta, widths))
        return float(np.abs(np.linalg.eigvals(jacobian)).max())
    # Power iteration takes fewer drifts than the whole Jacobian.
    direction = stream("fastest rate").normal(size=len(theta))
    rate = 0.0
    for _ in range(POWER_ITERATIONS):
        shift = direction / np.abs(direction / widths).max()
        backward, forward = drift(np.array([theta - shift, theta + shift]))
        direction = np.nan_to_num(backward - forward) / 2
        rate = float(np.linalg.norm(direction) / np.linalg.norm(shift))
        if rate == 0:
            break
    return rate


def auto_schedule(
    kernel: MarkovKernel, m: int, method: LearningMethod, sampler: Sampler, start: Floats
) -> Power:
    """Choose eta0 / (t + offset) from the drift's rates at the truth and at the start."""
    model = sampler.model
    truth = sampler.theta
    if not method.has_known_drift:
        method = FULL_BATCH
    limit = population_limit(kernel, m, method, sampler)
    if isinstance(limit, PopulationLimit) and limit.drift is not None:
        rates = limit.sandwich.rates
        fastest = max(rates[-1], _fastest_rate(model, limit.drift, start))
        return schedule_for_rates(rates[0], fastest)
    if model.dimension > MAX_SAMPLED_PARAMETERS:
        raise InputError(f"it serves up to {MAX_SAMPLED_PARAMETERS} parameters; give eta0 yourself")
    rng = stream("auto schedule")
    states = sampler.draw(sample_size(model), rng).expanded()
    if method.tends_to_mle:
        rates = np.linalg.eigvalsh(sampled_fisher(model, truth, states))
        return schedule_for_rates(rates[0], LIKELIHOOD_MARGIN * rates[-1])
    rates = np.linalg.eigvalsh(sampled_jacobian(model, kernel, m, truth, states, rng))
    at_start = np.linalg.eigvalsh(sampled_jacobian(model, kernel, m, start, states, rng))
    fastest = max(rates[-1], min(at_start[-1], MOST_GROWTH_AT_START * rates[-1]))
    return schedule_for_rates(rates[0], CD_MARGIN * fastest)
