"""A kind of experiment, a continuous family and kernels, defined wholly outside the package."""

import math
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from scipy import sparse

from cdrate.engine.experiment import Experiment, Outcome
from cdrate.experiments.grid import Seeds, counts_up_to, seed_axis, seeds_json
from cdrate.experiments.kind import Kind, Reading
from cdrate.families import Sampler
from cdrate.families.continuous import ContinuousModel
from cdrate.foundation.streams import stream
from cdrate.inputs.settings import Section, real, section_in
from cdrate.kernels import GibbsRandom, GibbsSweep, MarkovKernel
from cdrate.rates.fit import Claim
from cdrate.store.layout import Axis, Layout, Variable


class Exponential(ContinuousModel):
    """x > 0 with rate 1 + theta. It offers nothing but its statistics and a sampler."""

    family = "exponential"
    site_count: ClassVar[int] = 1
    param_names: ClassVar[list[str]] = ["extra_rate"]
    statistic_bound: ClassVar[float] = math.inf

    def statistics(self, states):
        return -states

    def sample(self, theta, n, rng):
        return rng.exponential(1 / (1 + theta[0]), size=(n, 1))


class Refresh(MarkovKernel):
    """Each datum is drawn afresh with some chance. It has a parameter, and only the plain transition."""

    kind = "refresh"
    chance: Annotated[float, real(above=0, most=1)] = 0.5

    def transition(self, model, theta, states, rng):
        fresh = rng.permutation(Sampler.choose(model, theta).draw(len(states), rng).expanded())
        chosen = rng.random(len(states)) < self.chance
        states[chosen] = fresh[chosen]


class RefreshWithFactors(Refresh):
    kind = "refresh-factors"

    def factors(self, table, theta):
        stay = (1 - self.chance) * np.eye(len(table))
        return [sparse.csr_array(stay + self.chance * table.probabilities(theta))]


class StandStill(GibbsSweep):
    """A variation on a finished kernel, which must not run as its parent."""

    kind = "stand-still"

    def transition(self, model, theta, states, rng):
        pass


class LazyGibbs(GibbsRandom):
    kind = "lazy-gibbs"
    rest: Annotated[float, real(least=0, below=1)] = 0.5

    def transition(self, model, theta, states, rng):
        moved = states.copy()
        super().transition(model, theta, moved, rng)
        moving = rng.random(len(states)) >= self.rest
        states[moving] = moved[moving]


class CoinGrid(Section):
    tosses: Annotated[list[int], counts_up_to(10**9)]
    seeds: Seeds


class CoinExperiment(Experiment):
    def __init__(self, grid, root_seed):
        self.layout = Layout(
            experiment="coin",
            numerics=1,
            fixed={"root_seed": root_seed},
            axes=(Axis("tosses", "number of tosses", grid.tosses), seed_axis(grid.seeds)),
            inner=(),
            variables=(Variable("miss", "distance of the share of heads from a half"),),
        )

    def cost(self, point):
        return 1e-5

    def compute(self, point, earlier=None):
        rng = stream(self.layout.fixed, point)
        return Outcome({"miss": abs(rng.binomial(point["tosses"], 0.5) / point["tosses"] - 0.5)})


class CoinKind(Kind):
    name = "coin"
    tables = ("grid",)
    precision_of = ("miss",)

    def read(self, tables, root_seed, folder):
        grid = section_in(tables, "grid", CoinGrid)
        resolved = {"grid": {"tosses": grid.tosses, "seeds": seeds_json(grid.seeds)}}
        return Reading(partial(CoinExperiment, grid, root_seed), resolved)

    def tables_of_cell(self, layout, study, point):
        return {"grid": {"tosses": [point["tosses"]], "seeds": [point["seed"]]}}

    def claim(self, about):
        return Claim(("miss",), along="tosses", statistic="rms", bound=-0.5)
