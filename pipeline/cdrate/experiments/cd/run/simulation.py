"""A whole run: iterates in blocks, so that memory never grows with the horizon, and their running average."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cdrate.experiments.cd.run.batches import Batches, batches_of
from cdrate.experiments.cd.run.paths import Path, cheapest_path, open_path
from cdrate.experiments.cd.run.settings import BATCHED_METHODS, RunSettings
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Ints, Mask, Rng

# Renard's R20 series: twenty steps a decade, evenly spaced in log t, that include the round numbers.
DECADE = (
    100,
    112,
    125,
    140,
    160,
    180,
    200,
    224,
    250,
    280,
    315,
    355,
    400,
    450,
    500,
    560,
    630,
    710,
    800,
    900,
)
LADDER = np.unique([step * 10**power // 100 for power in range(11) for step in DECADE])


def ladder(steps: int) -> Ints:
    return LADDER[: np.searchsorted(LADDER, steps, "right")]


class Block(NamedTuple):
    t: Ints
    etas: Floats
    before: Floats  # the iterate that precedes the block
    iterates: Floats
    frozen: Mask


@dataclass
class Summary:
    theta_bar: Floats
    theta_last: Floats
    distance: Floats  # on ladder(steps)
    delta: float = 0.0
    movement: float = math.nan
    freezes: int = 0
    last_freeze: int = 0

    @property
    def diverged(self) -> bool:
        return self.delta == math.inf


def blocks(settings: RunSettings, path: Path, start: Floats, batches: Batches) -> Iterator[Block]:
    theta = np.array(start, dtype=float)
    widest = max(len(theta), settings.batch if settings.method in BATCHED_METHODS else 1)
    length = min(4096, max(1, 2**19 // widest))
    for first in range(1, settings.steps + 1, length):
        t = np.arange(first, min(first + length, settings.steps + 1))
        iterates, frozen = np.full((len(t), len(theta)), np.nan), np.zeros(len(t), dtype=bool)
        block = Block(t, settings.schedule.rates(t.astype(float)), theta.copy(), iterates, frozen)
        path.advance(theta, block.etas, batches(len(t)), iterates, frozen)
        yield block


def simulate(
    settings: RunSettings, dataset: Dataset, start: Floats, rng: Rng, path: str | None = None
) -> Iterator[Block]:
    opened = open_path(path or cheapest_path(settings, dataset.n)[0], settings, dataset, rng)
    return blocks(
        settings, opened, start, batches_of(dataset, settings.method, settings.batch, rng)
    )


class RunningAverage:
    """Equation (6), from the burn-in on. It sums errors, not iterates, to keep their digits at large n."""

    def __init__(self, settings: RunSettings, truth: Floats) -> None:
        self.settings, self.truth = settings, truth
        self.total, self.weight = np.zeros(len(truth)), 0.0

    def errors(self, block: Block) -> tuple[Ints, Floats]:
        """The steps of the block that are averaged, and theta_bar_t - theta* at each."""
        skip = max(self.settings.first_averaged - int(block.t[0]), 0)
        t = block.t[skip:]
        if not len(t):
            return t, block.iterates[:0]
        weights = block.etas[skip:] if self.settings.weighted else np.ones(len(t))
        totals = self.total + np.cumsum(
            weights[:, None] * (block.iterates[skip:] - self.truth), axis=0
        )
        sums = self.weight + np.cumsum(weights)
        self.total, self.weight = totals[-1], sums[-1]
        return t, totals / sums[:, None]


def summarise(settings: RunSettings, truth: Floats, run: Iterable[Block]) -> Summary:
    """delta is the largest |theta_bar_t - theta*| over t >= (burn_in + T)/2: the finite-horizon form of (7)."""
    checkpoints, tail = ladder(settings.steps), settings.tail_start
    unknown = np.full(len(truth), np.nan)
    summary = Summary(unknown, unknown, np.full(len(checkpoints), np.nan))
    average, midway = RunningAverage(settings, truth), unknown
    with np.errstate(all="ignore"):
        for block in run:
            if block.frozen.any():
                summary.freezes += int(block.frozen.sum())
                summary.last_freeze = int(block.t[block.frozen][-1])
            t, errors = average.errors(block)
            distances = np.sqrt(np.einsum("td,td->t", errors, errors))
            if len(t):
                low, high = np.searchsorted(checkpoints, (t[0], t[-1] + 1))
                summary.distance[low:high] = distances[checkpoints[low:high] - t[0]]
            if not (np.isfinite(block.iterates[-1]).all() and np.isfinite(distances).all()):
                summary.distance[
                    (checkpoints >= settings.first_averaged) & np.isnan(summary.distance)
                ] = np.inf
                summary.delta = summary.movement = math.inf
                return summary
            if block.t[-1] >= tail:
                midway = errors[tail - t[0]] if t[0] <= tail else midway
                summary.delta = max(summary.delta, float(distances[max(tail - t[0], 0) :].max()))
        summary.theta_bar, summary.theta_last = truth + errors[-1], block.iterates[-1]
        summary.movement = float(np.linalg.norm(errors[-1] - midway))
    return summary
