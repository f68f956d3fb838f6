"""A whole run: iterates in blocks, so that memory never grows with the horizon, and their running average."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cdrate.cd.methods import Batches, in_order
from cdrate.cd.run.paths import LANE_PATHS, cheapest_path, lane_table, open_path
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.stepping import SimulationPath
from cdrate.families import Dataset
from cdrate.foundation.arrays import Floats, Ints, Mask, Rng

# Renard's R20 series: twenty steps a decade, evenly spaced in log t, that include the round numbers.
DECADE = (
    100, 112, 125, 140, 160, 180, 200, 224, 250, 280,
    315, 355, 400, 450, 500, 560, 630, 710, 800, 900,
)  # fmt: skip
# They decide where sums are cut, and so the last bits of an average.
LONGEST_BLOCK = 4096
MOST_BLOCK_ENTRIES = 2**19
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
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
class RunSummary:
    theta_bar: Floats
    theta_last: Floats
    distance: Floats  # of the average, on ladder(steps)
    iterate_distance: Floats
    delta: float = 0.0
    delta_last: float = math.inf
    movement: float = math.nan
    freezes: int = 0
    last_freeze: int = 0
    end: Floats | None = None  # the last iterate, if `theta_last` has relabelled its hidden units

    @property
    def diverged(self) -> bool:
        return self.delta == math.inf


def block_shape(settings: RunSettings) -> tuple[int, int]:
    """Return the steps in a block, and the most numbers that one of them holds."""
    batch = settings.batch if settings.method.reads_batches else 1
    widest = max(settings.model.dimension, batch)
    return min(LONGEST_BLOCK, max(1, MOST_BLOCK_ENTRIES // widest)), widest


def batches_of_runs(
    settings: RunSettings, datasets: Sequence[Dataset], rngs: Sequence[Rng]
) -> Callable[[int], Ints]:
    """Return the function from a number of steps to their row numbers, as (run, step, datum)."""
    batches = [
        settings.method.batches(dataset, settings.batch, rng)
        for dataset, rng in zip(datasets, rngs, strict=True)
    ]
    return lambda steps: np.array([next_rows(steps) for next_rows in batches])


def block_steps(settings: RunSettings) -> Iterator[Ints]:
    """Return the t of each block."""
    length, _ = block_shape(settings)
    for first in range(1, settings.steps + 1, length):
        yield np.arange(first, min(first + length, settings.steps + 1))


def blocks(
    settings: RunSettings, path: SimulationPath, start: Floats, batches: Batches
) -> Iterator[Block]:
    theta = np.array(start, dtype=float)
    for t in block_steps(settings):
        iterates = np.full((len(t), len(theta)), np.nan)
        frozen = np.zeros(len(t), dtype=bool)
        block = Block(t, settings.schedule.rates(t.astype(float)), theta.copy(), iterates, frozen)
        path.advance(theta, block.etas, batches(len(t)), iterates, frozen)
        yield block


def simulate(
    settings: RunSettings, dataset: Dataset, start: Floats, rng: Rng, path: str | None = None
) -> Iterator[Block]:
    """Simulate one run, by default on the path that is cheapest for a seed on its own."""
    path = path or cheapest_path(settings, dataset.n, seeds=1)[0]
    table = lane_table(settings) if path in LANE_PATHS else None
    if table is not None:
        dataset = table.gather(dataset)
    opened = open_path(path, settings, dataset, rng)
    if path == "diffusion" and settings.method.is_one_pass:
        batches = in_order(settings.batch)
    else:
        batches = settings.method.batches(dataset, settings.batch, rng)
    return blocks(settings, opened, start, batches)


class RunningAverage:
    """Equation (6), from the burn-in on. It sums errors, not iterates, to keep their digits at large n."""

    def __init__(self, settings: RunSettings, truth: Floats) -> None:
        self.settings = settings
        self.truth = truth
        self.total = np.zeros(len(truth))
        self.weight = 0.0

    def errors(self, block: Block) -> tuple[Ints, Floats]:
        """Return the steps of the block that are averaged, and theta_bar_t - theta* at each.

        The average is taken in the run's own labels of any hidden units, and then relabelled.
        """
        skip = max(self.settings.first_averaged - int(block.t[0]), 0)
        t = block.t[skip:]
        if not len(t):
            return t, block.iterates[:0]
        weights = block.etas[skip:] if self.settings.weighted else np.ones(len(t))
        weighted = weights[:, None] * (block.iterates[skip:] - self.truth)
        totals = self.total + np.cumsum(weighted, axis=0)
        sums = self.weight + np.cumsum(weights)
        self.total = totals[-1]
        self.weight = sums[-1]
        errors = totals / sums[:, None]
        model = self.settings.model
        if model.latent:
            errors = model.relabelled(self.truth + errors, self.truth) - self.truth
        return t, errors


class Summariser:
    """Reads a run block by block. delta is (7) at a finite horizon: the largest |theta_bar_t - theta*|
    over t >= (burn_in + T)/2.
    """

    def __init__(self, settings: RunSettings, truth: Floats) -> None:
        self.settings = settings
        self.truth = truth
        self.checkpoints = ladder(settings.steps)
        self.average = RunningAverage(settings, truth)
        self.midway = unknown = np.full(len(truth), np.nan)
        self.summary = RunSummary(
            theta_bar=unknown,
            theta_last=unknown,
            distance=np.full(len(self.checkpoints), np.nan),
            iterate_distance=np.full(len(self.checkpoints), np.inf),
        )

    def add(self, block: Block) -> None:
        summary, truth, checkpoints = self.summary, self.truth, self.checkpoints
        if summary.diverged:
            return
        if block.frozen.any():
            summary.freezes += int(block.frozen.sum())
            summary.last_freeze = int(block.t[block.frozen][-1])
        here = among(checkpoints, block.t)
        model = self.settings.model
        shown = model.relabelled(block.iterates[[*(checkpoints[here] - block.t[0]), -1]], truth)
        away = lengths(shown[:-1] - truth)
        summary.iterate_distance[here] = np.where(away < LARGEST_FLOAT32, away, np.inf)
        t, errors = self.average.errors(block)
        distances = lengths(errors)
        if len(t):
            here = among(checkpoints, t)
            summary.distance[here] = distances[checkpoints[here] - t[0]]
        if not (np.isfinite(block.iterates[-1]).all() and np.isfinite(distances).all()):
            averaged = checkpoints >= self.settings.first_averaged
            summary.distance[averaged & np.isnan(summary.distance)] = np.inf
            summary.delta = summary.movement = math.inf
            return
        tail = self.settings.tail_start
        if block.t[-1] >= tail:
            if t[0] <= tail:
                self.midway = errors[tail - t[0]]
            summary.delta = max(summary.delta, float(distances[max(tail - t[0], 0) :].max()))
        if block.t[-1] == self.settings.steps:
            summary.theta_bar = truth + errors[-1]
            summary.theta_last = shown[-1]
            summary.end = block.iterates[-1].copy()
            summary.delta_last = float(np.linalg.norm(summary.theta_last - truth))
            summary.movement = float(np.linalg.norm(errors[-1] - self.midway))


def summarise(settings: RunSettings, truth: Floats, run: Iterable[Block]) -> RunSummary:
    """Follow a run to its end, or until it diverges, and summarise it."""
    summariser = Summariser(settings, truth)
    with np.errstate(all="ignore"):
        for block in run:
            summariser.add(block)
            if summariser.summary.diverged:
                break
    return summariser.summary


def lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("td,td->t", vectors, vectors))


def among(checkpoints: Ints, t: Ints) -> slice:
    return slice(*np.searchsorted(checkpoints, (t[0], t[-1] + 1)))
