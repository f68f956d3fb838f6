"""Draws from the fitted model, and whether it is degenerate: whether its draws are unlike the data."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from cdrate.estimation.problem import Problem
from cdrate.families import Dataset
from cdrate.foundation.arrays import Floats, Mask, Rng, States
from cdrate.foundation.progress import tracked
from cdrate.inference.conditionals import conditionals
from cdrate.kernels import GibbsSweep

FEWEST_SWEEPS = 32
MOST_SWEEPS = 1024
SWEEP_SECONDS = 10  # by the cost model, past which the chains stop after the fewest sweeps
FORGOTTEN = 0.2  # the correlation of a statistic between the middle of a chain and its end
FAR_ODDS = math.log(5)  # in the share of sites at some level, between a draw and every observation
DEGENERATE_SHARE = 0.25  # of the law that lies far from the data
FAR_STATISTIC = 5  # standard deviations of the draws
MOST_SITES_OF_A_SMALL_MODEL = 4000
CHAINS_OF_A_LARGE_MODEL = 64
RIVAL_CHAINS = 4
OWN_CHAINS = 16  # behind the mass of the data's mode
ROUGH = "the standard errors come from chains of one sweep from the data, and are only rough"


class Draws(NamedTuple):
    states: States
    degeneracy: str | None = None
    caveat: str | None = None


def draw_from_fit(problem: Problem, dataset: Dataset, theta: Floats, count: int, rng: Rng) -> Draws:
    """Draw from the fitted model, exactly or by chains from the data, and say whether it is degenerate."""
    model = problem.model
    if model.continuous:
        return Draws(model.continuous.sample(theta, count, rng))
    data = dataset.occupied()
    if not model.tables.enumerable:
        return _by_chains(replace(problem, kernel=GibbsSweep(), m=1), data, theta, count, rng)
    states = rng.choice(
        model.tables.states.states, count, p=model.tables.states.probabilities(theta)
    )
    return Draws(states, _unlike_the_data(problem, data, states))


def _by_chains(problem: Problem, data: Dataset, theta: Floats, count: int, rng: Rng) -> Draws:
    """Run independent chains from the data, doubled in length until they forget their first half."""
    walker = problem.walker(rng)
    is_large = problem.model.site_count > MOST_SITES_OF_A_SMALL_MODEL
    chain_count = min(count, CHAINS_OF_A_LARGE_MODEL) if is_large else count
    chains = walker.arrange(rng.choice(data.states, chain_count, p=data.frequencies))
    most = np.clip(SWEEP_SECONDS / problem.seconds(count), FEWEST_SWEEPS, MOST_SWEEPS)
    lag = 0  # sweeps that were seen to be enough to forget a state
    lengths = [2**power for power in range(int(math.log2(most)) + 1)]
    earlier = problem.statistics(chains)
    nearby = chains
    sweeps = 0
    mixed = False
    for length in tracked(lengths, "draws from the fitted model", problem.progress):
        walker.walk(theta, chains, length - sweeps)
        far = _far(problem, data, chains)
        if length == 1:
            nearby = chains.copy()
        statistics = problem.statistics(chains)
        mixed = _has_forgotten(earlier, statistics)
        lag = (lag or length - sweeps) if mixed and sweeps else 0
        sweeps = length
        if (mixed or far.mean() >= DEGENERATE_SHARE) and sweeps >= FEWEST_SWEEPS:
            break
        earlier = statistics
    degeneracy = _unlike_the_data(problem, data, chains)
    if far.mean() >= DEGENERATE_SHARE:
        if chain_count < count:
            nearby = walker.arrange(rng.choice(data.states, count, p=data.frequencies))
            walker.walk(theta, nearby, 1)
        return Draws(np.ascontiguousarray(nearby), degeneracy, ROUGH)
    degeneracy = degeneracy or _rival_mode(problem, data, theta, chains[~far], sweeps, rng)
    caveat = None if mixed else f"chains of the fitted model had not mixed after {sweeps} sweeps"
    # A few chains that ran away would swamp every moment, so the others stand in for them.
    usual = statistics[~far]
    outlying = np.abs(statistics - usual.mean(axis=0)) > FAR_STATISTIC * usual.std(axis=0)
    runaways = far & outlying.any(axis=1)
    chains[runaways] = rng.choice(chains[~runaways], runaways.sum())
    draws = [chains.copy()]
    while len(draws) * chain_count < count:  # a large model's few chains give several draws each
        walker.walk(theta, chains, 2 * lag or sweeps)
        is_far = _far(problem, data, chains) & ~far
        chains[is_far] = draws[-1][is_far]
        draws.append(chains.copy())
    return Draws(np.ascontiguousarray(np.concatenate(draws)[:count]), degeneracy, caveat)


def _has_forgotten(earlier: Floats, later: Floats) -> bool:
    """Return whether nine statistics in ten have forgotten their earlier values, as a machine has thousands."""
    noise = 1 / math.sqrt(len(later))
    varies = (earlier.std(axis=0) > 0) & (later.std(axis=0) > 0)
    earlier = earlier[:, varies]
    later = later[:, varies]
    trend = (later - earlier).mean(axis=0) / later.std(axis=0)
    products = (earlier - earlier.mean(axis=0)) * (later - later.mean(axis=0))
    correlation = products.mean(axis=0) / (earlier.std(axis=0) * later.std(axis=0))
    worst = np.maximum(np.abs(trend), correlation)
    return not varies.any() or bool(np.quantile(worst, 0.9) < FORGOTTEN + 2 * noise)


def _level_odds(problem: Problem, states: States) -> Floats:
    """Return the log-odds that a site of each row is at each level, as (row, level)."""
    assert problem.model.finite is not None
    levels = range(problem.model.finite.levels.max())
    counts = np.column_stack([(states == level).sum(axis=1) for level in levels])
    return np.log((counts + 0.5) / (states.shape[1] - counts + 0.5))


def _far(problem: Problem, data: Dataset, states: States) -> Mask:
    seen = _level_odds(problem, data.states)
    drawn = _level_odds(problem, states)
    outside = (drawn < seen.min(axis=0) - FAR_ODDS) | (drawn > seen.max(axis=0) + FAR_ODDS)
    return outside.any(axis=1)


def _far_ones(problem: Problem) -> str:
    if "adjacency" in problem.model.layouts:
        return "networks far denser or far sparser than the data"
    return "states whose share of some value is far from the data's"


def _unlike_the_data(problem: Problem, data: Dataset, states: States) -> str | None:
    share = _far(problem, data, states).mean()
    if share >= DEGENERATE_SHARE:
        return f"{share:.0%} of its draws are {_far_ones(problem)}"
    if problem.penalised:  # which moves the model's statistics on purpose
        return None
    observed = data.frequencies @ problem.statistics(data.states)
    drawn = problem.statistics(states)
    gaps = np.abs(drawn.mean(axis=0) - observed) > FAR_STATISTIC * drawn.std(axis=0)
    if not gaps.any():
        return None
    at = int(gaps.argmax())
    return (
        f"the statistic of {problem.model.param_names[at]} is {observed[at]:.6g} in the data, and "
        f"{drawn[:, at].mean():.6g} in its draws, give or take {drawn[:, at].std():.2g}"
    )


def _rival_mode(
    problem: Problem, data: Dataset, theta: Floats, chains: States, sweeps: int, rng: Rng
) -> str | None:
    """Test for a heavier mode, by chains from the two extremes. Chains from the data may never reach it."""
    assert problem.model.finite is not None
    walker = problem.walker(rng)
    highest = problem.model.finite.levels - 1
    for extreme in (0 * highest, highest):
        rivals = walker.arrange(np.tile(extreme.astype(np.uint8), (RIVAL_CHAINS, 1)))
        walker.walk(theta, rivals, sweeps)
        if _far(problem, data, rivals).all():
            own = _log_mass(problem, theta, chains[:OWN_CHAINS])
            if _log_mass(problem, theta, rivals) > own + math.log(DEGENERATE_SHARE):
                return f"much of its mass is on {_far_ones(problem)}, which chains rarely reach"
    return None


def _log_mass(problem: Problem, theta: Floats, states: States) -> float:
    """Estimate the log mass of the mode that holds these draws, as their energy plus their entropy."""
    model = problem.model
    energy = problem.statistics(states) @ theta + model.log_carrier(states)
    entropy = sum(entr(part.law).sum() for part in conditionals(model, theta, states))
    return float(energy.mean() + entropy / len(states))
