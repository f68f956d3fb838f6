"""Whole runs of several seeds at once, and their running averages. `simulation` has the plain twins."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cdrate.cd.run.paths import LANE_PATHS, on_lane_table, open_lanes, steps_in_python
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.simulation import (
    LARGEST_FLOAT32,
    Block,
    RunSummary,
    among,
    batches_of_runs,
    block_steps,
    ladder,
    simulate,
    summarise,
)
from cdrate.cd.run.together import Watcher, run_together, seeds_together
from cdrate.families import Dataset
from cdrate.foundation.arrays import Floats, Ints, Mask, Rng
from cdrate.foundation.compiling import compiled
from cdrate.foundation.llvm.vectors import (
    WIDTH,
    Rows,
    everywhere,
    in_lanes,
    load,
    rows_of_lanes,
    store,
)


class LaneBlock(NamedTuple):
    """A Block whose iterates and freezes have a last axis of lanes."""

    t: Ints
    etas: Floats
    before: Floats
    iterates: Floats
    frozen: Mask

    def lane(self, lane: int) -> Block:
        of_the_lane = (each[..., lane].copy() for each in (self.before, self.iterates, self.frozen))
        return Block(self.t, self.etas, *of_the_lane)


def run_seeds(
    settings: RunSettings,
    path: str,
    truth: Floats,
    datasets: Sequence[Dataset],
    starts: Floats,
    rngs: Sequence[Rng],
    watchers: Sequence[Sequence[Watcher]],
) -> list[RunSummary]:
    """Run CD on each dataset, side by side if the path allows. A run's watchers see its blocks."""
    summaries: list[RunSummary] = []
    if steps_in_python(path, settings) and not settings.boundary.reach:
        size = seeds_together(settings)
        for first in range(0, len(datasets), size):
            group = slice(first, first + size)
            summaries += run_together(
                settings, path, truth, datasets[group], starts[group], rngs[group], watchers[group]
            )
        return summaries
    if path not in LANE_PATHS or steps_in_python(path, settings):
        for dataset, start, rng, own in zip(datasets, starts, rngs, watchers, strict=True):
            run = simulate(settings, dataset, start, rng, path)
            summaries.append(summarise(settings, truth, _watched(run, own)))
        return summaries
    for first in range(0, len(datasets), WIDTH):
        group = slice(first, first + WIDTH)
        runs = simulate_lanes(settings, datasets[group], starts[group], rngs[group], path)
        runs = _watched_lanes(runs, watchers[group])
        summaries += summarise_lanes(settings, truth, runs, len(datasets[group]))
    return summaries


def _watched(run: Iterable[Block], watchers: Sequence[Watcher]) -> Iterator[Block]:
    for block in run:
        for watcher in watchers:
            watcher(block)
        yield block


def _watched_lanes(
    runs: Iterable[LaneBlock], watchers: Sequence[Sequence[Watcher]]
) -> Iterator[LaneBlock]:
    for block in runs:
        for lane, own in enumerate(watchers):
            for watcher in own:
                watcher(block.lane(lane))
        yield block


def simulate_lanes(
    settings: RunSettings,
    datasets: Sequence[Dataset],
    starts: Floats,
    rngs: Sequence[Rng],
    path: str,
) -> Iterator[LaneBlock]:
    """Simulate up to WIDTH runs at once. Each is what `simulate` gives alone."""
    datasets = on_lane_table(settings, datasets)
    steps = open_lanes(path, settings, datasets, rngs)
    next_picks = batches_of_runs(settings, datasets, rngs)
    theta = in_lanes(np.asarray(starts, dtype=float))
    for t in block_steps(settings):
        iterates = rows_of_lanes(len(t) * len(theta))
        block = LaneBlock(
            t=t,
            etas=settings.schedule.rates(t.astype(float)),
            before=theta.copy(),
            iterates=iterates.reshape(len(t), len(theta), WIDTH),
            frozen=np.zeros((len(t), WIDTH), dtype=bool),
        )
        picks = next_picks(len(t))
        steps.advance(theta, block.etas, picks, iterates, block.frozen)
        yield block


def summarise_lanes(
    settings: RunSettings, truth: Floats, run: Iterable[LaneBlock], seeds: int
) -> list[RunSummary]:
    """Summarise each of the first lanes as `summarise` does. A lane's record ends where it diverges."""
    checkpoints = ladder(settings.steps)
    tail = settings.tail_start
    distance = np.full((len(checkpoints), WIDTH), np.nan)
    iterate_distance = np.full((len(checkpoints), WIDTH), np.inf)
    delta = np.zeros(WIDTH)
    freezes = np.zeros(WIDTH, dtype=np.int64)
    last_freeze = np.zeros(WIDTH, dtype=np.int64)
    alive = np.arange(WIDTH) < seeds
    average = LaneAverage(settings, truth)
    with np.errstate(all="ignore"):
        for block in run:
            first = block.t[0]
            if settings.boundary.reach > 0:
                frozen = block.frozen & alive
                freezes += frozen.sum(axis=0)
                last_freeze = np.maximum(last_freeze, (frozen * block.t[:, None]).max(axis=0))
            here = among(checkpoints, block.t)
            away = _lengths(block.iterates[checkpoints[here] - first] - truth[:, None])
            iterate_distance[here] = np.where(alive & (away < LARGEST_FLOAT32), away, np.inf)
            distances = average.distances(block)
            distance[here] = np.where(alive, distances[checkpoints[here] - first], np.nan)
            averaged = distances[max(settings.first_averaged - first, 0) :]
            alive &= np.isfinite(block.iterates[-1]).all(axis=0)
            alive &= np.isfinite(averaged.sum(axis=0))
            if not alive.any():
                break
            if block.t[-1] >= tail:
                delta = np.maximum(delta, distances[max(tail - first, 0) :].max(axis=0))
        distance[(checkpoints >= settings.first_averaged)[:, None] & np.isnan(distance)] = np.inf
        theta_bar = np.where(alive, truth[:, None] + average.error, np.nan)
        theta_last = np.where(alive, block.iterates[-1], np.nan)
        delta_last = np.where(alive, _lengths(theta_last - truth[:, None]), np.inf)
        movement = np.where(alive, _lengths(average.error - average.midway), np.inf)
    return [
        RunSummary(
            theta_bar=theta_bar[:, lane],
            theta_last=theta_last[:, lane],
            distance=distance[:, lane],
            iterate_distance=iterate_distance[:, lane],
            delta=delta[lane] if alive[lane] else math.inf,
            delta_last=delta_last[lane],
            movement=movement[lane],
            freezes=freezes[lane],
            last_freeze=last_freeze[lane],
        )
        for lane in range(seeds)
    ]


def _lengths(vectors: Floats) -> Floats:
    """Return the norms over the parameters, which come just before the lanes."""
    return np.sqrt((vectors * vectors).sum(axis=-2))


class LaneAverage:
    """Equation (6) in each lane, summed as RunningAverage sums it."""

    def __init__(self, settings: RunSettings, truth: Floats) -> None:
        self.settings = settings
        self.truth = np.ascontiguousarray(truth, dtype=float)
        self.weight = 0.0
        self.total = rows_of_lanes(len(truth))
        self.error = rows_of_lanes(len(truth))  # theta_bar - theta* at the latest step
        self.midway = rows_of_lanes(len(truth))  # the same where delta's window opens

    def distances(self, block: LaneBlock) -> Rows:
        """Return |theta_bar_t - theta*| at each step of the block; NaN before the burn-in."""
        settings = self.settings
        first = int(block.t[0])
        distances = np.full((len(block.t), WIDTH), np.nan)
        self.weight = _average(
            block.iterates.reshape(-1, WIDTH),
            block.etas if settings.weighted else np.ones(len(block.t)),
            max(settings.first_averaged - first, 0),
            settings.tail_start - first,
            self.truth, self.weight, self.total, rows_of_lanes(len(self.truth)),
            self.error, self.midway, distances,
        )  # fmt: skip
        return distances


@compiled
def _average(
    iterates: Rows,
    weights: Floats,
    skip: int,
    middle: int,
    truth: Floats,
    earlier_weight: float,
    total: Rows,
    added: Rows,
    error: Rows,
    midway: Rows,
    distances: Rows,
) -> float:
    """Add a block to the running averages of equation (6), and return the sum of the weights so far."""
    dimension = len(truth)
    weight = 0.0
    for step in range(skip, len(weights)):
        weight += weights[step]
        square = everywhere(0.0)
        for j in range(dimension):
            away = load(iterates, step * dimension + j) - truth[j]
            store(added, j, load(added, j) + weights[step] * away)
            mean = (load(total, j) + load(added, j)) / (earlier_weight + weight)
            store(error, j, mean)
            if step == middle:
                store(midway, j, mean)
            square += mean * mean
        store(distances, step, math.sqrt(square))
    for j in range(dimension):
        store(total, j, load(total, j) + load(added, j))
    return earlier_weight + weight
