"""I.i.d. datasets: from the exact law, by perfect sampling, or from long chains with a mixing check."""

import math
from dataclasses import dataclass

import numpy as np

from cdrate.families.contract import ContinuousModel, Model
from cdrate.families.dataset import Dataset
from cdrate.families.discrete import BinaryModel, DiscreteModel
from cdrate.families.walking import GIBBS_SWEEP, fastest_walker, gibbs_sweep
from cdrate.foundation.arrays import Floats, Rng, States, row_blocks
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream

PILOT_COALESCENCE_SWEEPS = 64
PILOT_CHAINS = 512
MAX_PILOT_SWEEPS = 256
SAFETY_FACTOR = 8
PERFECT_BLOCK = 1024


@dataclass(frozen=True, eq=False)
class Sampler:
    model: Model
    theta: Floats
    source: str
    sweeps: int = 0

    @classmethod
    def choose(cls, model: Model, theta: Floats) -> "Sampler":
        """A pilot picks the method. Giving up on a slow perfect sample instead would bias the dataset."""
        if model.enumerable or not isinstance(model, DiscreteModel):
            return cls(model, theta, "exact")
        rng = stream("sampler pilot")
        if isinstance(model, BinaryModel):
            pilot = _couple_from_the_past(model, theta, 32, rng, 4, PILOT_COALESCENCE_SWEEPS)
            if pilot is not None:
                return cls(model, theta, "perfect_sampling", pilot[1])
        sweeps = 2
        while (
            sweeps < MAX_PILOT_SWEEPS
            and _long_chains(model, theta, PILOT_CHAINS, sweeps, rng)[1] > 2
        ):
            sweeps *= 2
        return cls(model, theta, "long_chains", SAFETY_FACTOR * sweeps)

    def draw(self, n: int, rng: Rng) -> Dataset:
        model, mixing_z = self.model, math.nan
        if isinstance(model, ContinuousModel):
            states = np.array(model.sample(self.theta, n, rng), dtype=float)
            if states.shape != (n, model.site_count):
                raise InputError(
                    f"the family's sample has shape {states.shape}, not {(n, model.site_count)}"
                )
            return model.dataset(states)
        assert isinstance(model, DiscreteModel)
        if self.source == "exact":
            return Dataset(
                model.table.states, multinomial(n, model.table.probabilities(self.theta), rng)
            )
        if self.source == "perfect_sampling":
            assert isinstance(model, BinaryModel)
            sizes = [min(PERFECT_BLOCK, n - at) for at in range(0, n, PERFECT_BLOCK)]
            blocks = [
                _couple_from_the_past(model, self.theta, size, rng, self.sweeps) for size in sizes
            ]
            states = np.concatenate([block[0] for block in blocks if block])
        else:
            states, mixing_z = _long_chains(model, self.theta, n, self.sweeps, rng)
        return Dataset(states, np.ones(n, dtype=np.int64), self.source, mixing_z)


def multinomial(n: int, law: Floats, rng: Rng) -> np.ndarray:
    """NumPy gives the last category whatever is left, so the likeliest state takes that place."""
    order = np.argsort(law, kind="stable")
    counts = np.empty(len(law), dtype=np.int64)
    counts[order] = rng.multinomial(n, law[order])
    return counts


def _couple_from_the_past(
    model: BinaryModel, theta: Floats, n: int, rng: Rng, sweeps: int, give_up: float = math.inf
) -> tuple[States, int] | None:
    """Exact draws (Propp & Wilson, 1996) and the sweeps that they took, through a bounding chain."""
    key, bounds = int(rng.integers(2**63)), model.log_odds_bounds(theta)
    while sweeps <= give_up:
        low = np.zeros((n, model.site_count), dtype=np.uint8, order="F")
        high = np.ones_like(low)
        for age in range(sweeps, 0, -1):
            # Each restart from further back must meet the same noise again.
            noise = stream(key, age)
            for site in range(model.site_count):
                threshold = noise.logistic(size=n)
                least, greatest = bounds(low, high, site)
                low[:, site], high[:, site] = threshold < least, threshold < greatest
        if np.array_equal(low, high):
            return np.ascontiguousarray(low), sweeps
        sweeps *= 2
    return None


def _long_chains(
    model: DiscreteModel, theta: Floats, n: int, sweeps: int, rng: Rng
) -> tuple[States, float]:
    """Independent chains, half from the lowest state and half from the highest, and a z-score between halves."""
    states = np.zeros((n, model.site_count), dtype=np.uint8)
    states[1::2] = model.levels - 1
    walker = fastest_walker(model, gibbs_sweep, GIBBS_SWEEP, rng)
    states = walker.arrange(states)
    walker.walk(theta, states, sweeps)
    states = np.ascontiguousarray(states)
    if n < 4:
        return states, math.nan
    energy = np.concatenate(
        [model.statistics(states[rows]) @ theta for rows in row_blocks(n, model.dimension)]
    )
    summaries = np.column_stack([energy, states.mean(axis=1)])
    first, second = summaries[::2], summaries[1::2]
    error = np.sqrt(
        first.var(axis=0, ddof=1) / len(first) + second.var(axis=0, ddof=1) / len(second)
    )
    return states, float(np.max(np.abs(first.mean(axis=0) - second.mean(axis=0)) / (error + 1e-12)))
