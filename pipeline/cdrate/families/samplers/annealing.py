"""Annealed importance sampling (Neal, 2001) from references: laws with independent sites.

One reference is uniform, and each other is fitted to a mode. Every state is shared out among the
references in proportion to their probabilities of it, so a mode that two of them reach counts once.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from cdrate.families.abilities import Tilts
from cdrate.families.discrete import DiscreteModel
from cdrate.foundation.arrays import Floats, Ints, Rng, States
from cdrate.foundation.streams import draw_rows

MOST_MODES = 16
MOST_TRIES = 24
COPIES = 64  # chains that explore a mode
SETTLING_SWEEPS = 4
FITTING_SWEEPS = 4
TYPICAL_WITHIN = 4  # standard deviations of a reference's log-probability
STRAY_SITES = 0.02  # expected in a reference's draw at least, so that no level is impossible


class Particles(NamedTuple):
    states: States
    log_weights: Floats  # for the whole law
    log_shares: Floats  # their own reference's share of the states where they ended


def uniform_reference(model: DiscreteModel) -> Floats:
    """Return probabilities (site, level)."""
    exists = np.arange(model.levels.max()) < model.levels[:, None]
    return exists / model.levels[:, None]


def fit_references(
    model: DiscreteModel, theta: Floats, ends: States, rng: Rng
) -> tuple[list[Floats], float]:
    """Fit a product law to each mode in which chains ended, and return the share of chains left over too."""
    waiting = ends[np.argsort(-model.energy(theta, ends), kind="stable")]
    references: list[Floats] = []
    least_typical: list[float] = []
    for _ in range(MOST_TRIES):
        if not len(waiting) or len(references) == MOST_MODES:
            break
        reference, copies = _fit_reference(model, theta, waiting[0], rng)
        own = _log_probabilities(reference, copies)
        least = own.mean() - TYPICAL_WITHIN * max(own.std(), 1.0)
        waiting = waiting[1:][_log_probabilities(reference, waiting[1:]) < least]
        is_known = any(
            np.median(_log_probabilities(earlier, copies)) >= its_least
            for earlier, its_least in zip(references, least_typical, strict=True)
        )
        if not is_known:
            references.append(reference)
            least_typical.append(least)
    return references, len(waiting) / len(ends)


def _fit_reference(
    model: DiscreteModel, theta: Floats, peak: States, rng: Rng
) -> tuple[Floats, States]:
    copies = np.tile(peak, (COPIES, 1))
    total = STRAY_SITES / model.site_count * FITTING_SWEEPS * uniform_reference(model)
    for sweep in range(SETTLING_SWEEPS + FITTING_SWEEPS):
        for site in range(model.site_count):
            chances = softmax(model.site_energies(theta, copies, np.full(COPIES, site)), axis=1)
            copies[:, site] = np.minimum(draw_rows(chances, rng), model.levels[site] - 1)
            if sweep >= SETTLING_SWEEPS:
                total[site] += chances.mean(axis=0)
    return total / total.sum(axis=1, keepdims=True), copies


def _log_probabilities(reference: Floats, states: States) -> Floats:
    return np.log(reference[np.arange(len(reference)), states]).sum(axis=1)


def anneal(
    model: DiscreteModel, theta: Floats, references: Floats, origins: Ints, sweeps: int, rng: Rng
) -> Particles:
    """Anneal one particle from each origin's reference q, through q^(1 - beta) p^beta for even steps of beta."""
    count = len(origins)
    log_references = np.log(np.where(references > 0, references, 1))
    states = np.empty((count, model.site_count), dtype=np.uint8)
    for site in range(model.site_count):
        drawn = draw_rows(references[origins, site], rng)
        states[:, site] = np.minimum(drawn, model.levels[site] - 1)
    sweep_all = _plain_sweeps if model.updates.tilted_sweep is None else _compiled_sweeps
    log_weights = sweep_all(model, theta, Tilts(log_references, origins), states, sweeps, rng)
    claims = np.array([_log_probabilities(reference, states) for reference in references])
    own_claims = claims[origins, np.arange(count)]
    return Particles(states, log_weights, own_claims - logsumexp(claims, axis=0))


def _log_ratio(model: DiscreteModel, theta: Floats, references: Tilts, states: States) -> Floats:
    """Return the log of the unnormalised p over each particle's reference q."""
    log_q = references.energies[references.origins[:, None], np.arange(model.site_count), states]
    return model.energy(theta, states) - log_q.sum(axis=1)


def _plain_sweeps(
    model: DiscreteModel, theta: Floats, references: Tilts, states: States, sweeps: int, rng: Rng
) -> Floats:
    """Move the particles in place, and returns their log-weights."""
    rows = np.arange(len(states))
    log_ratio = _log_ratio(model, theta, references, states)
    log_weights = np.zeros(len(states))
    for sweep in range(1, sweeps + 1):
        log_weights += log_ratio / sweeps
        for site in range(model.site_count):
            own = references.energies[references.origins, site]
            ratios = model.site_energies(theta, states, np.full(len(states), site)) - own
            drawn = draw_rows(softmax(own + sweep / sweeps * ratios, axis=1), rng)
            drawn = np.minimum(drawn, model.levels[site] - 1)
            log_ratio += ratios[rows, drawn] - ratios[rows, states[:, site]]
            states[:, site] = drawn
    return log_weights


def _compiled_sweeps(
    model: DiscreteModel, theta: Floats, references: Tilts, states: States, sweeps: int, rng: Rng
) -> Floats:
    assert model.updates.tilted_sweep is not None
    log_weights = np.zeros(len(states))
    for sweep in range(1, sweeps + 1):
        log_weights += _log_ratio(model, theta, references, states) / sweeps
        beta = sweep / sweeps
        tilts = references._replace(energies=(1 - beta) * references.energies)
        model.updates.tilted_sweep(beta * theta, tilts, states, rng)
    return log_weights
