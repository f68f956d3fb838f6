"""The average of the iterates, equation (6), and what a cell keeps of a run."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cdrate.cd.run.settings import RunSettings
from cdrate.foundation.arrays import Floats, Ints, Mask
from cdrate.foundation.compiling import compiled

# Renard's R20 series: twenty steps a decade, evenly spaced in log t, that include the round numbers.
DECADE = (
    100, 112, 125, 140, 160, 180, 200, 224, 250, 280,
    315, 355, 400, 450, 500, 560, 630, 710, 800, 900,
)  # fmt: skip
LADDER = np.unique([step * 10**power // 100 for power in range(11) for step in DECADE])
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def ladder(steps: int) -> Ints:
    """Return the steps at which a run's errors are stored."""
    return LADDER[: np.searchsorted(LADDER, steps, "right")]


class Block(NamedTuple):
    """Consecutive steps of several runs."""

    t: Ints
    etas: Floats
    before: Floats  # (run, parameter): the iterates that precede the block
    iterates: Floats  # (run, step, parameter)
    frozen: Mask  # (run, step)

    def of_run(self, run: int) -> "Block":
        """Return the block of one run, which has no axis of runs."""
        return Block(self.t, self.etas, self.before[run], self.iterates[run], self.frozen[run])


class RunSummary(NamedTuple):
    """The vectors of a run that diverged are NaN."""

    delta: float  # (7) at a finite horizon: the largest |theta_bar_t - theta*| over t >= (burn_in + T)/2
    theta_bar: Floats
    theta_last: Floats
    end: Floats  # the last iterate, before any hidden units are relabelled
    moved: Floats  # how the average moved over those steps
    distance: Floats  # of the average from theta*, on ladder(steps)
    iterate_distance: Floats
    freezes: int
    last_freeze: int

    @property
    def diverged(self) -> bool:
        return self.delta == math.inf


class RunningAverage:
    """Equation (6): theta_bar_t = sum eta_s theta_s / sum eta_s, over s from the burn-in to t.

    It sums errors, and not iterates, to keep their digits at large n.
    """

    def __init__(self, settings: RunSettings, truth: Floats, runs: int) -> None:
        self.settings = settings
        self.truth = np.array(truth, dtype=float)
        self.totals = np.zeros((runs, len(truth)))
        self.weight = 0.0

    def errors(self, block: Block) -> tuple[Ints, Floats]:
        """Return the steps of the block that are averaged, and each run's theta_bar_t - theta* there."""
        skip = max(self.settings.first_averaged - int(block.t[0]), 0)
        weights = block.etas if self.settings.weighted else np.ones(len(block.t))
        errors = np.empty_like(block.iterates)[:, skip:]
        self.weight = _average(
            block.iterates[:, skip:], weights[skip:], self.truth, self.weight, self.totals, errors
        )
        if self.settings.model.latent:  # averaged in the run's own labels of the hidden units
            errors = _relabelled(self.settings, self.truth + errors, self.truth) - self.truth
        return block.t[skip:], errors


@compiled
def _average(
    iterates: Floats, weights: Floats, truth: Floats, earlier: float, totals: Floats, errors: Floats
) -> float:
    """Fill in the errors, add the block to the totals, and return the sum of all weights so far."""
    weight = 0.0
    for run in range(len(totals)):
        for j in range(len(truth)):
            added = weight = 0.0
            for step in range(len(weights)):
                weight += weights[step]
                added += weights[step] * (iterates[run, step, j] - truth[j])
                errors[run, step, j] = (totals[run, j] + added) / (earlier + weight)
            totals[run, j] += added
    return earlier + weight


def summarise(
    settings: RunSettings, truth: Floats, blocks: Iterable[Block], runs: int, in_order: bool = False
) -> list[RunSummary]:
    """Follow runs to their end. The record of each stops where it diverges."""
    checkpoints = ladder(settings.steps)
    tail = settings.tail_start
    average = RunningAverage(settings, truth, runs)
    distance = np.full((runs, len(checkpoints)), np.nan)
    iterate_distance = np.full((runs, len(checkpoints)), np.inf)
    delta = np.zeros(runs)
    freezes, last_freeze = np.zeros((2, runs), dtype=np.int64)
    midway = error = np.full((runs, len(truth)), np.nan)
    alive = np.ones((runs, 1), dtype=bool)
    with np.errstate(all="ignore"):
        for block in blocks:
            if block.frozen.any():
                frozen = block.frozen & alive
                freezes += frozen.sum(axis=1)
                last_freeze = np.maximum(last_freeze, (frozen * block.t).max(axis=1))

            here, steps = _among(checkpoints, block.t)
            away = lengths(_relabelled(settings, block.iterates[:, steps], truth) - truth, in_order)
            iterate_distance[:, here] = np.where(alive & (away < LARGEST_FLOAT32), away, np.inf)

            t, errors = average.errors(block)
            distances = lengths(errors, in_order)
            here, steps = _among(checkpoints, t)
            distance[:, here] = np.where(alive, distances[:, steps], np.nan)

            end = block.iterates[:, -1]
            alive &= np.isfinite(end).all(axis=1, keepdims=True)
            alive &= np.isfinite(distances).all(axis=1, keepdims=True)
            if not alive.any():
                break
            if block.t[-1] >= tail:
                first = max(tail - t[0], 0)
                delta = np.maximum(delta, distances[:, first:].max(axis=1))
                midway = errors[:, first] if t[0] <= tail else midway
                error = errors[:, -1]
        distance[(checkpoints >= settings.first_averaged) & np.isnan(distance)] = np.inf
        vectors = (truth + error, _relabelled(settings, end, truth), end, error - midway)
    columns = (
        np.where(alive[:, 0], delta, np.inf),
        *(np.where(alive, each, np.nan) for each in vectors),
        distance,
        iterate_distance,
        freezes,
        last_freeze,
    )
    return list(map(RunSummary, *columns))


def _relabelled(settings: RunSettings, thetas: Floats, truth: Floats) -> Floats:
    if not (settings.model.latent and thetas.size):
        return thetas
    return np.array([settings.model.relabelled(of_a_run, truth) for of_a_run in thetas])


def lengths(vectors: Floats, in_order: bool) -> Floats:
    """Return the norms along the last axis. The order of a sum decides its last bit, which stored cells fix."""
    if in_order:
        return np.sqrt(sum(np.moveaxis(vectors, -1, 0) ** 2))
    return np.sqrt(np.einsum("...d,...d->...", vectors, vectors))


def _among(checkpoints: Ints, t: Ints) -> tuple[Mask, Ints]:
    """Return which checkpoints are among some consecutive steps, and their places there."""
    if not len(t):
        return np.zeros(len(checkpoints), dtype=bool), t
    here = (checkpoints >= t[0]) & (checkpoints <= t[-1])
    return here, checkpoints[here] - t[0]
