"""The maximum likelihood and maximum pseudo-likelihood estimates of one dataset."""

import functools

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from cdrate.families.choices import Choices, maximise
from cdrate.families.contract import DiscreteModel, Model, StateTable
from cdrate.families.dataset import Dataset
from cdrate.families.estimates import NONEXISTENT, TOO_LARGE, UNDETERMINED, Estimate
from cdrate.families.fvbm import Fvbm
from cdrate.foundation.arrays import Floats, Ints, States

MAX_DESIGN_ENTRIES = 2**25


def maximum_likelihood(model: Model, dataset: Dataset, start: Floats) -> Estimate:
    """`start` only speeds the search."""
    if not isinstance(model, DiscreteModel):
        return Estimate(dataset.states.mean(axis=0))
    if not model.enumerable:
        return TOO_LARGE
    table = model.table
    return maximise(Choices(table.phi[None], table.log_carrier[None], dataset.counts[None]), start)


def maximum_pseudo_likelihood(model: Model, dataset: Dataset, start: Floats) -> Estimate:
    if not isinstance(model, DiscreteModel):
        return Estimate(dataset.states.mean(axis=0))
    occupied = np.flatnonzero(dataset.counts)
    if isinstance(model, Fvbm) and model.p > 12:
        return _machine_pseudo_likelihood(model, dataset.states[occupied], dataset.counts[occupied], start)
    choices = site_choices(model, dataset)
    return TOO_LARGE if choices is None else maximise(choices, start)


def site_choices(model: DiscreteModel, dataset: Dataset) -> Choices | None:
    """One group for each distinct conditional that the data meet; None if they do not fit in memory."""
    if model.enumerable and model.table.phi.size * model.site_count <= MAX_DESIGN_ENTRIES // 8:
        table = model.table
        fibres, exists = _fibres(table)
        counts = dataset.counts[fibres] * exists
        used = counts.any(axis=1)
        log_carrier = np.where(exists[used], table.log_carrier[fibres[used]], -np.inf)
        return Choices(table.phi[fibres[used]], log_carrier, counts[used])
    occupied = np.flatnonzero(dataset.counts)
    options, width = int(model.levels.max()), model.dimension + 1
    rows = max(1, 2**21 // max(options * width, model.site_count))
    groups: dict[bytes, Floats] = {}
    for at in range(0, len(occupied), rows):
        states, weights = dataset.states[occupied[at : at + rows]], dataset.counts[occupied[at : at + rows]]
        for site in range(model.site_count):
            phi, log_carrier = model.alternatives(states, np.full(len(states), site))
            described = np.dstack([phi - phi[:, :1], log_carrier]).reshape(len(states), -1) + 0.0
            keys, group = np.unique(described.view(f"V{described[0].nbytes}").ravel(), return_inverse=True)
            counts = np.bincount(group * options + states[:, site], weights, len(keys) * options)
            for key, row in zip(keys.tolist(), counts.reshape(-1, options), strict=True):
                groups[key] = groups.get(key, 0) + row
            if len(groups) * options * width > MAX_DESIGN_ENTRIES:
                return None
    design = np.frombuffer(b"".join(groups)).reshape(-1, options, width)
    return Choices(np.ascontiguousarray(design[..., :-1]), design[..., -1], np.array(list(groups.values())))


@functools.lru_cache(maxsize=4)
def _fibres(table: StateTable) -> tuple[Ints, Ints]:
    """The sets of states that differ at one site, as (fibre, level), and which of those levels exist."""
    levels, fibres, exists = np.arange(table.levels.max()), [], []
    for site, (count, stride) in enumerate(zip(table.levels, table.strides, strict=True)):
        bases = np.flatnonzero(table.states[:, site] == 0)
        fibres.append(bases[:, None] + stride * np.where(levels < count, levels, 0))
        exists.append(np.broadcast_to(levels < count, fibres[-1].shape))
    return np.concatenate(fibres), np.concatenate(exists)


def _machine_pseudo_likelihood(model: Fvbm, states: States, counts: Ints, start: Floats) -> Estimate:
    """Newton-CG that never forms the design, whose size is n p d.

    The linear programme is out of reach too, so only two proofs of separation are tried: an empty cell in
    the table of two units, and a theta that predicts every unit of every datum.
    """
    x, weight = states.astype(float), (counts / counts.sum())[:, None]
    off_diagonal = ~np.eye(model.p, dtype=bool)
    if any(((a.T @ b) == 0)[off_diagonal].any() for a, b in ((x, x), (x, 1 - x), (1 - x, 1 - x))):
        return NONEXISTENT
    sign = 2 * x - 1

    def log_odds(theta: Floats) -> Floats:
        matrix = np.zeros((model.p, model.p))
        matrix[model.pairs] = matrix.T[model.pairs] = theta
        return x @ (matrix * off_diagonal) + matrix.diagonal()

    def pull_back(residual: Floats) -> Floats:
        products = x.T @ residual
        return np.where(off_diagonal, products + products.T, residual.sum(axis=0))[model.pairs]

    def loss(odds: Floats) -> float:
        return float((weight * np.logaddexp(0, -sign * odds)).sum())

    def newton_step(odds: Floats) -> Floats:
        chance, shape = expit(odds), (model.dimension,) * 2
        curvature = weight * chance * (1 - chance)
        hessian = LinearOperator(shape, lambda v: pull_back(curvature * log_odds(v)), dtype=float)
        return cg(hessian, pull_back(weight * (x - chance)), rtol=1e-4, maxiter=1000)[0]

    theta = np.array(start, dtype=float)
    for _ in range(25):
        odds = log_odds(theta)
        if (sign * odds > 0).all():
            return NONEXISTENT
        step = newton_step(odds)
        change = log_odds(step)
        if np.abs(change).max() < 1e-6:  # under separation the steps never shrink
            return Estimate(theta + step)
        scale, current = 1.0, loss(odds)
        while scale > 1e-6 and not loss(odds + scale * change) <= current * (1 + 1e-13):
            scale /= 2
        theta += scale * step
    return UNDETERMINED
