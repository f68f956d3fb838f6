"""A stable, fast schedule from the drift's slowest and fastest rates."""

import numpy as np

from cdrate.experiments.cd.run.settings import MLE_METHODS
from cdrate.experiments.cd.schedules.power import Power
from cdrate.experiments.cd.theory.drift import drift_jacobian, has_exact_drift, population_drift
from cdrate.experiments.cd.theory.sandwich import Sandwich
from cdrate.families.contract import Model
from cdrate.families.sampling import Sampler
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream
from cdrate.kernels.contract import Kernel

FORGETTING_POWER = 6  # the start is forgotten like t^-6
MAX_SAMPLED_PARAMETERS = 1000


def schedule_for_rates(slowest: float, fastest: float) -> Power:
    """eta_1 = 1/fastest is stable, and eta0 = 6/slowest. Two digits make it the same on every machine."""
    if not slowest > 1e-12 * fastest > 0:
        raise InputError(
            "the drift is flat in some direction, so no schedule can be chosen; give eta0 yourself"
        )
    eta0 = float(f"{FORGETTING_POWER / slowest:.2g}")
    return Power(eta0=eta0, offset=float(f"{eta0 * fastest:.2g}"))


def sampled_changes(
    model: Model, kernel: Kernel, m: int, theta: Floats, states: States, rng: Rng
) -> Floats:
    """phi(x) - phi(y) for each datum x, with y drawn by m transitions: psi(x) plus noise."""
    walker = kernel.walker(model, rng)
    moved = walker.arrange(states)
    walker.walk(theta, moved, m)
    return model.statistics(states) - model.statistics(moved)


def sampled_rates(
    model: Model, kernel: Kernel, m: int, theta: Floats, states: States, rng: Rng
) -> Floats:
    """Eigenvalues of J's symmetric part, which is half the second moment of those changes."""
    moment = np.zeros((model.dimension,) * 2)
    for part in np.array_split(states, 1 + len(states) // 2000):
        changes = sampled_changes(model, kernel, m, theta, part, rng)
        moment += changes.T @ changes
    return np.linalg.eigvalsh(moment / (2 * len(states)))


def auto_schedule(kernel: Kernel, m: int, method: str, sampler: Sampler, start: Floats) -> Power:
    model, truth = sampler.model, sampler.theta
    if has_exact_drift(model, kernel, method):
        rates = Sandwich.at(model, kernel, m, method, truth).rates
        drift = population_drift(model, kernel, m, method, truth)
        at_start = np.abs(np.linalg.eigvals(drift_jacobian(drift, start, 1e-6)))
        return schedule_for_rates(rates[0], max(rates[-1], at_start.max()))
    rng = stream("auto schedule")
    states = sampler.draw(max(2000, 20 * model.dimension), rng).expanded()
    if method in MLE_METHODS:
        rates = np.linalg.eigvalsh(np.atleast_2d(np.cov(model.statistics(states), rowvar=False)))
        return schedule_for_rates(rates[0], 2 * rates[-1])
    # Away from the truth the same formula only gives the scale of J, so leave a margin.
    rates, at_start = (
        sampled_rates(model, kernel, m, theta, states, rng) for theta in (truth, start)
    )
    return schedule_for_rates(rates[0], 1.5 * max(rates[-1], min(at_start[-1], 4 * rates[-1])))
