"""A test by simulation of whether a kernel leaves the model's law invariant.

If it does, a datum from the law is as likely to cross any threshold upwards as downwards. So each
threshold gives an exact sign test (McNemar, 1947), whatever the law and whether or not the kernel is
reversible.
"""

import math
import time
from functools import partial

import numpy as np
from scipy.special import bdtr

from cdrate.families import FamilyModel, Sampler
from cdrate.foundation.arrays import Floats, States
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.keyed_streams import seed_global_generators
from cdrate.foundation.streams import stream
from cdrate.foundation.wording import counted
from cdrate.inputs.code.callbacks import result_with
from cdrate.kernels.contract import MarkovKernel

FALSE_ALARM = 1e-7  # at one theta
LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)  # the thresholds are these quantiles of each feature
LAGS = (1, 8)  # transitions after which the law is compared
MOST_FEATURES = 100  # of the statistics, and again of the sites
BLOCK = 1024
MOST_BLOCKS = 64
PATIENCE_SECONDS = 1.0  # a slow kernel is tested on fewer data


def check_invariance(kernel: MarkovKernel, sampler: Sampler) -> None:
    """Try a user's transition at the sampler's theta, and halfway to where runs start."""
    model, theta = sampler.model, sampler.theta
    for at in (theta, (theta + model.default_start) / 2):
        exact = (
            sampler if at is theta and not sampler.is_outside else Sampler.choose(sampler.model, at)
        )
        for doubt in result_with(kernel.callbacks, partial(_doubts, kernel, exact)):
            warn(f"kernel {kernel.label!r} {doubt}")


def _doubts(kernel: MarkovKernel, sampler: Sampler) -> list[str]:
    """Return what a user should be warned of, or raise an InputError if the law changes."""
    model, theta = sampler.model, sampler.theta
    trial = stream("trial").permutation(sampler.draw(BLOCK, stream("trial")).expanded())
    first, again = trial.copy(), trial.copy()
    for states in (first, again):
        seed_global_generators(bytes(64))
        kernel.transition(model, theta, states, stream("repeat"))
    doubts = []
    if not np.array_equal(first, again):
        doubts.append("gives other states from the same generator, so its runs will not repeat")
    if np.array_equal(first, trial):
        doubts.append(f"moved none of {BLOCK:,} data, so CD may learn nothing from it")
    if kernel.keeps_the_law and sampler.in_doubt:
        doubts.append("is not checked for invariance, as no sampler is known to follow this law")
    elif kernel.keeps_the_law:
        _compare(kernel, sampler, np.quantile(_features(model, theta, trial), LEVELS, axis=0))
    return doubts


def _compare(kernel: MarkovKernel, sampler: Sampler, thresholds: Floats) -> None:
    model, theta = sampler.model, sampler.theta
    rng = stream("invariance")
    rises, falls = np.zeros((2, len(LAGS), *thresholds.shape), dtype=int)
    # Bonferroni's correction, over the thresholds, the lags and the looks at the growing counts.
    least_p_value = FALSE_ALARM / (2 * rises.size * MOST_BLOCKS)
    deadline = time.monotonic() + PATIENCE_SECONDS
    for block in range(1, MOST_BLOCKS + 1):
        states = rng.permutation(sampler.draw(BLOCK, rng).expanded())
        before = _features(model, theta, states)[:, None] > thresholds
        for at, transitions in enumerate(np.diff(LAGS, prepend=0)):
            for _ in range(transitions):
                kernel.transition(model, theta, states, rng)
            after = _features(model, theta, states)[:, None] > thresholds
            rises[at] += (after & ~before).sum(axis=0)
            falls[at] += (before & ~after).sum(axis=0)
        p_values = bdtr(np.minimum(rises, falls), rises + falls, 0.5)
        if p_values.min() < least_p_value:
            worst = np.unravel_index(p_values.argmin(), p_values.shape)
            raise InputError(
                f"the kernel does not leave the model's law invariant at theta = "
                f"{np.round(theta[:6], 3).tolist()}: of {block * BLOCK:,} data from that law, after "
                f"{counted(LAGS[worst[0]], 'transition')} {rises[worst]:,} had risen past a threshold of "
                f"{_feature_names(model)[worst[2]]} and {falls[worst]:,} had fallen below it. CD would estimate "
                "something else; mend the kernel, or declare it with invariant=False"
            )
        if time.monotonic() > deadline:
            return


def _spread(count: int) -> slice:
    return slice(None, None, math.ceil(count / MOST_FEATURES))


def _features(model: FamilyModel, theta: Floats, states: States) -> Floats:
    phi = model.features(theta, states)[:, _spread(model.dimension)]
    return np.column_stack([model.energy(theta, states), phi, states[:, _spread(model.site_count)]])


def _feature_names(model: FamilyModel) -> list[str]:
    statistics = [
        f"the statistic of {name}" for name in model.param_names[_spread(model.dimension)]
    ]
    sites = [f"site {site}" for site in range(model.site_count)[_spread(model.site_count)]]
    return ["the log-probability", *statistics, *sites]
