"""How long a run needs: the mean drift, integrated in the schedule's own time tau = sum of eta."""

import contextlib
import itertools
import math
import warnings
from typing import NamedTuple

import numpy as np
import scipy

from cdrate.cd.methods import whole_dataset
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.simulation import blocks
from cdrate.cd.run.stepping import PythonSteps
from cdrate.cd.run.summary import summarise
from cdrate.cd.schedules.contract import Schedule
from cdrate.cd.theory.response import LinearRun
from cdrate.cd.theory.targets import CdSandwich
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.normal import CONVERGED_WITHIN
from cdrate.inference.equation import Drift

EXACT_STEPS = 4096
# The clock's grid in log t: fine up to any real horizon, then on to the largest float.
LOG_FINE_STEPS = 30
LOG_MOST_STEPS = 690
CLOCK_POINTS = 2000
STRETCH = 100
# The flow's grid in tau, from a share of the fastest relaxation time to many of the slowest.
FLOW_POINTS = 1500
FIRST_TIME = 0.01
LAST_TIME = 200
DECAY_POINTS = 60
LAST_DECAY_TIME = 20
ARRIVED = 1e-9
MOST_EVALUATIONS = 4000
MOST_DIFFERENCED = 20  # parameters, past which the solver is given J in place of differences
AVERAGE_POINTS = 500


class Clock:
    """Converts between steps and tau, up to 10^300 steps and, where tau grows like log t, beyond."""

    def __init__(self, schedule: Schedule, gain: float = 1.0) -> None:
        self.gain = gain
        self.log_t = np.array([-1.0])
        self.tau = np.array([0.0])
        fine = np.linspace(math.log(EXACT_STEPS), LOG_FINE_STEPS, CLOCK_POINTS, endpoint=False)
        grid = np.r_[fine, np.linspace(LOG_FINE_STEPS, LOG_MOST_STEPS, CLOCK_POINTS + 1)]
        # A user's function may be undefined past its horizon.
        with contextlib.suppress(InputError), np.errstate(all="ignore"):
            t = np.arange(1.0, EXACT_STEPS + 1)
            self._extend(np.log(t), np.cumsum(schedule.rates(t)))
            for first in range(0, len(grid) - 1, STRETCH):
                log_t = grid[first : first + STRETCH + 1]
                t = np.exp(log_t)
                more = scipy.integrate.cumulative_trapezoid(schedule.rates(t + 0.5) * t, log_t)
                self._extend(log_t[1:], more)
                if more[-1] == 0:
                    break  # the steps have ended, and something like 1 / 2**t would never return

    def _extend(self, log_t: Floats, more: Floats) -> None:
        self.log_t = np.r_[self.log_t, log_t]
        self.tau = np.r_[self.tau, self.tau[-1] + self.gain * more]

    def time(self, t: Floats) -> Floats:
        return np.interp(np.log(t), self.log_t, self.tau)

    def log10_steps(self, tau: float) -> float:
        """Return log10 of the number of steps whose sizes sum to tau."""
        if tau <= self.tau[-1]:
            return max(float(np.interp(tau, self.tau, self.log_t)), 0.0) / math.log(10)
        if self.log_t[-1] < LOG_MOST_STEPS:
            return math.inf
        last = slice(-CLOCK_POINTS // 2, None)
        pace = np.diff(self.tau[last]) / np.diff(self.log_t[last])
        if not pace[-1] > 0.999 * pace[0] > 0:
            return math.inf
        return float(self.log_t[-1] + (tau - self.tau[-1]) / pace[-1]) / math.log(10)


class Remains(NamedTuple):
    """What the start leaves in a run's average."""

    floor: float  # `delta` at n = infinity
    average: Floats  # the final average less the target, there
    last: Floats  # the same for the last iterate
    unfinished: float  # the final share of the way from the start to the dataset's limit
    freezes: int = 0

    @property
    def bias(self) -> float:
        return float(np.linalg.norm(self.average))


class Flow:
    """What the start leaves at each tau: a bias that no n removes, and a share of the sampling error."""

    def __init__(
        self,
        drift: Drift | None,
        sandwich: CdSandwich,
        start: Floats,
        truth: Floats,
        from_mle: bool,
    ) -> None:
        """Integrate dtheta/dtau = h(theta) toward `truth`. A missing or too stiff drift is taken as linear."""
        slowest = sandwich.rates[0]
        fastest = sandwich.rates[-1]
        tau = np.r_[0, np.geomspace(FIRST_TIME / fastest, LAST_TIME / slowest, FLOW_POINTS)]
        linear = LinearRun(sandwich.jacobian)
        rates = np.where(linear.rates.real > slowest, linear.rates, slowest)
        errors = None if drift is None else _errors_along(drift, sandwich, start, truth, tau)
        if errors is None:
            split = np.exp(-np.outer(tau, rates)) * (linear.inverse @ (start - truth))
            errors = (split @ linear.vectors.T).real
        # The MLE is efficient, so theta_limit - theta_mle has the difference of their covariances.
        to_go = sandwich.covariance - sandwich.mle_covariance if from_mle else sandwich.covariance
        overlaps = linear.vectors.conj().T @ linear.vectors
        pairs = overlaps.T * (linear.inverse @ to_go @ linear.inverse.conj().T)
        coarse = np.r_[0, np.geomspace(tau[1], LAST_DECAY_TIME / slowest, DECAY_POINTS)]
        decays = np.exp(-np.outer(coarse, rates))
        left = ((decays @ pairs) * decays.conj()).sum(axis=1).real
        shares = np.sqrt(np.maximum(left / np.trace(sandwich.covariance), 1e-30))
        self.tau = tau
        self.errors = errors  # theta(tau) - theta* at n = infinity
        # The RMS distance still to go from start to theta_limit, over that of theta_limit.
        self.unfinished = np.exp(np.interp(tau, coarse, np.log(shares)))

    def time_needed(self, sampling_error: float) -> float:
        """Return the tau after which the start leaves less than a quarter of the sampling error."""
        left = np.hypot(np.linalg.norm(self.errors, axis=1) / sampling_error, self.unfinished)
        late = np.flatnonzero(left > CONVERGED_WITHIN)
        if not len(late):
            return 0.0
        if late[-1] == len(left) - 1:
            return math.inf
        around = [late[-1] + 1, late[-1]]
        return float(np.interp(math.log(CONVERGED_WITHIN), np.log(left[around]), self.tau[around]))

    def at_horizon(self, settings: RunSettings, clock: Clock) -> Remains:
        """Return what the start leaves in the average of equation (6), at the run's horizon."""
        first = settings.first_averaged
        last = settings.steps
        spread = np.r_[
            np.geomspace(first, last, AVERAGE_POINTS), np.linspace(first, last, AVERAGE_POINTS + 1)
        ]
        t = np.unique(spread.round())
        tau = clock.time(t)
        weights = np.gradient(t) if len(t) > 1 else np.ones(1)
        if settings.weighted:
            weights = weights * settings.schedule.rates(t)
        errors = np.column_stack([np.interp(tau, self.tau, column) for column in self.errors.T])
        totals = np.cumsum(weights[:, None] * errors, axis=0)
        bias = np.linalg.norm(totals, axis=1) / np.cumsum(weights)
        unfinished = np.average(np.interp(tau, self.tau, self.unfinished), weights=weights)
        floor = bias[t >= settings.tail_start].max()
        return Remains(float(floor), totals[-1] / weights.sum(), errors[-1], float(unfinished))


class _TooStiffError(Exception):
    """Rounding in a fast direction keeps the solver's steps short for ever."""


def _errors_along(
    drift: Drift, sandwich: CdSandwich, start: Floats, truth: Floats, tau: Floats
) -> Floats | None:
    errors = np.zeros((len(tau), len(truth)))
    if (start == truth).all():
        return errors
    # Solved for the error in standard deviations of phi, so that tolerances suit any units.
    spreads = sandwich.spreads
    jacobian = -spreads[:, None] * sandwich.jacobian / spreads

    def arrived(time: float, scaled: Floats) -> float:
        return float(np.linalg.norm(scaled)) - ARRIVED

    arrived.terminal = True  # type: ignore[attr-defined]
    evaluations = itertools.count()

    def velocity(time: float, scaled: Floats) -> Floats:
        if next(evaluations) > MOST_EVALUATIONS:
            raise _TooStiffError
        return drift((truth + scaled / spreads)[None])[0] * spreads

    solution = None
    # The solver's status says what its warnings do.
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(_TooStiffError):
        solution = scipy.integrate.solve_ivp(
            velocity,
            t_span=(0, tau[-1]),
            y0=(start - truth) * spreads,
            method="LSODA",
            t_eval=tau,
            events=arrived,
            rtol=1e-5,
            atol=ARRIVED / 100,
            jac=(lambda time, scaled: jacobian) if len(truth) > MOST_DIFFERENCED else None,
        )
    if solution is None or solution.status < 0 or not np.isfinite(solution.y).all():
        return None
    errors[: len(solution.t)] = solution.y.T / spreads
    return errors


def by_recursion(
    drift: Drift, settings: RunSettings, start: Floats, truth: Floats, by_flow: Remains
) -> Remains:
    """Run the noiseless recursion step by step. Unlike the flow, it sees overshoots and the boundary."""
    steps = PythonSteps(lambda thetas, picks, step: drift(thetas), settings, runs=1)
    run = blocks(settings, steps, start[None], [whole_dataset])
    (summary,) = summarise(settings, truth, run, runs=1)
    average, last = (
        np.full(len(truth), math.inf) if summary.diverged else theta - truth
        for theta in (summary.theta_bar, summary.theta_last)
    )
    return Remains(summary.delta, average, last, by_flow.unfinished, summary.freezes)
