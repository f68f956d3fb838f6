"""How long a run needs: the mean drift, integrated in the schedule's own time tau = sum of eta."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid, solve_ivp
from scipy.linalg import expm

from cdrate.experiments.cd.run.batches import whole_dataset
from cdrate.experiments.cd.run.settings import RunSettings
from cdrate.experiments.cd.run.simulation import blocks, summarise
from cdrate.experiments.cd.run.stepping import GradientPath
from cdrate.experiments.cd.schedules.contract import Schedule
from cdrate.experiments.cd.theory.drift import Drift
from cdrate.experiments.cd.theory.sandwich import Sandwich
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.rates.claim import CONVERGED_WITHIN

EXACT_STEPS = 4096


class Clock:
    """Converts between steps and tau, up to 10^300 steps and, where tau grows like log t, beyond."""

    def __init__(self, schedule: Schedule) -> None:
        self.log_t, self.tau = np.array([-1.0]), np.array([0.0])
        start = math.log(EXACT_STEPS)
        grid = np.r_[np.linspace(start, 30, 2000, endpoint=False), np.linspace(30, 690, 2001)]
        stretches = [grid[at : at + 101] for at in range(0, len(grid) - 1, 100)]
        # A user's function may be undefined past its horizon.
        with contextlib.suppress(InputError), np.errstate(all="ignore"):
            t = np.arange(1.0, EXACT_STEPS + 1)
            self.log_t, self.tau = (
                np.r_[self.log_t, np.log(t)],
                np.r_[0, np.cumsum(schedule.rates(t))],
            )
            for log_t in stretches:
                t = np.exp(log_t)
                more = cumulative_trapezoid(schedule.rates(t + 0.5) * t, log_t)
                self.log_t, self.tau = (
                    np.r_[self.log_t, log_t[1:]],
                    np.r_[self.tau, self.tau[-1] + more],
                )
                if more[-1] == 0:
                    break  # the steps have ended, and something like 1 / 2**t would never return

    def time(self, t: Floats) -> Floats:
        return np.interp(np.log(t), self.log_t, self.tau)

    def log10_steps(self, tau: float) -> float:
        if tau <= self.tau[-1]:
            return max(float(np.interp(tau, self.tau, self.log_t)), 0.0) / math.log(10)
        if self.log_t[-1] < 690:
            return math.inf
        pace = np.diff(self.tau[-1000:]) / np.diff(self.log_t[-1000:])
        if not pace[-1] > 0.999 * pace[0] > 0:
            return math.inf
        return float(self.log_t[-1] + (tau - self.tau[-1]) / pace[-1]) / math.log(10)


@dataclass(frozen=True, eq=False)
class Flow:
    """What the start leaves behind at each tau: a bias that no n removes, and a share of the sampling error."""

    tau: Floats
    errors: Floats  # theta(tau) - theta* at n = infinity
    unfinished: (
        Floats  # the RMS distance still to go from start to theta_limit, over that of theta_limit
    )

    @classmethod
    def integrate(
        cls, drift: Drift, sandwich: Sandwich, start: Floats, truth: Floats, from_mle: bool
    ) -> "Flow":
        slowest, fastest = sandwich.rates[0], sandwich.rates[-1]
        tau = np.r_[0, np.geomspace(0.01 / fastest, 200 / slowest, 1500)]
        errors = np.zeros((len(tau), len(truth)))
        if (start != truth).any():

            def arrived(time: float, error: Floats) -> float:
                return float(np.linalg.norm(error)) - 1e-10

            arrived.terminal = True  # type: ignore[attr-defined]
            solution = solve_ivp(
                lambda time, error: drift((truth + error)[None])[0],
                (0, tau[-1]), start - truth, "LSODA", tau, events=arrived, rtol=1e-5, atol=1e-12,
                jac=(lambda time, error: -sandwich.jacobian) if len(truth) > 20 else None,
            )  # fmt: skip
            errors[: len(solution.t)] = solution.y.T
            if solution.status < 0:
                errors[len(solution.t) :] = solution.y[:, -1]
        # The MLE is efficient, so theta_limit - theta_mle has the difference of their covariances.
        to_go = sandwich.covariance - from_mle * sandwich.mle_covariance
        coarse = np.r_[0, np.geomspace(tau[1], 20 / slowest, 60)]
        left = [np.vdot(decay := expm(-time * sandwich.jacobian), decay @ to_go) for time in coarse]
        shares = np.sqrt(np.maximum(left, 1e-30) / np.trace(sandwich.covariance))
        return cls(tau, errors, np.exp(np.interp(tau, coarse, np.log(shares))))

    def time_needed(self, sampling_error: float) -> float:
        """The tau after which the start leaves less than a quarter of the sampling error."""
        left = np.hypot(np.linalg.norm(self.errors, axis=1) / sampling_error, self.unfinished)
        late = np.flatnonzero(left > CONVERGED_WITHIN)
        if not len(late):
            return 0.0
        if (last := late[-1]) == len(left) - 1:
            return math.inf
        return float(
            np.interp(
                math.log(CONVERGED_WITHIN),
                np.log(left[[last + 1, last]]),
                self.tau[[last + 1, last]],
            )
        )

    def at_horizon(self, settings: RunSettings, clock: Clock) -> tuple[float, float, float]:
        """For the average: `delta` at n = infinity, the final bias, and the final unfinished share."""
        first, last = settings.first_averaged, settings.steps
        t = np.unique(np.r_[np.geomspace(first, last, 500), np.linspace(first, last, 501)].round())
        tau = clock.time(t)
        weights = np.gradient(t) if len(t) > 1 else np.ones(1)
        weights = weights * settings.schedule.rates(t) if settings.weighted else weights
        errors = np.column_stack([np.interp(tau, self.tau, column) for column in self.errors.T])
        bias = np.linalg.norm(np.cumsum(weights[:, None] * errors, axis=0), axis=1) / np.cumsum(
            weights
        )
        unfinished = np.average(np.interp(tau, self.tau, self.unfinished), weights=weights)
        return float(bias[t >= settings.tail_start].max()), float(bias[-1]), float(unfinished)


def floor_by_recursion(
    drift: Drift, settings: RunSettings, start: Floats, truth: Floats
) -> tuple[float, float]:
    """`delta` and the final bias of the run at n = infinity, step by step. It sees instability and freezes."""
    path = GradientPath(lambda theta, rows: drift(theta[None])[0], settings.boundary)
    summary = summarise(settings, truth, blocks(settings, path, start, whole_dataset))
    return summary.delta, math.inf if summary.diverged else float(
        np.linalg.norm(summary.theta_bar - truth)
    )
