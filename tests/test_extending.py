"""One small example of each thing that a maintainer can add. docs/development.md refers to them."""

from functools import partial
from typing import Annotated

import numpy as np
import pytest

import cdrate
from cdrate.cd.methods import METHODS, LearningMethod
from cdrate.cd.rivals import ESTIMATORS
from cdrate.engine.experiment import Experiment, Outcome
from cdrate.experiments.grid import Seeds, counts_up_to, seed_axis, seeds_json
from cdrate.experiments.kind import Kind, Reading
from cdrate.experiments.registry import KINDS
from cdrate.families import FAMILIES
from cdrate.families.discrete import DiscreteModel
from cdrate.foundation.streams import stream
from cdrate.inference.estimators.contract import Estimator
from cdrate.inputs.settings import Section, section_in, whole
from cdrate.kernels import KERNELS
from cdrate.rates.fit import Claim
from cdrate.store.layout import Axis, Layout, Variable
from outsiders import LazyGibbs


class Coins(DiscreteModel):
    family = "coins"
    count: Annotated[int, whole(1, 64)]

    @property
    def site_values(self):
        return [(0, 1)] * self.count

    @property
    def param_names(self):
        return ["heads"]

    @property
    def statistic_bound(self):
        return self.count

    def statistics(self, states):
        return states.sum(axis=1, keepdims=True, dtype=float)


class Cyclic(LearningMethod):
    """Reads the data in a fixed cycle."""

    name = "cyclic"
    reads_batches = True

    def batches(self, dataset, size, rng):
        order = rng.permutation(np.repeat(np.arange(len(dataset.counts)), dataset.counts))

        def next_rows(steps):
            nonlocal order
            rows = np.resize(order, (steps, size))
            order = np.roll(order, -steps * size)
            return rows

        return next_rows


class FirstCoin(Estimator):
    kind = "first-coin"

    def psi(self, model, theta, states):
        return states[:, :1] - 1 / (1 + np.exp(-theta))


class Sizes(Section):
    n: Annotated[list[int], counts_up_to(10**9)]
    seeds: Seeds


class Minimum(Experiment):
    def __init__(self, sizes, root_seed):
        axes = (Axis("n", "number of uniforms", sizes.n), seed_axis(sizes.seeds))
        least = Variable("least", "the least of them")
        self.layout = Layout("minimum", 1, {"root_seed": root_seed}, axes, (), (least,))

    def cost(self, point):
        return 1e-5

    def compute(self, point, earlier=None):
        return Outcome({"least": stream(self.layout.fixed, point).beta(1, point["n"])})


class MinimumKind(Kind):
    name = "minimum"
    tables = ("grid",)

    def read(self, tables, root_seed, folder):
        sizes = section_in(tables, "grid", Sizes)
        resolved = {"grid": {"n": sizes.n, "seeds": seeds_json(sizes.seeds)}}
        return Reading(partial(Minimum, sizes, root_seed), resolved)

    def tables_of_cell(self, layout, study, point):
        return {"grid": {"n": [point["n"]], "seeds": [point["seed"]]}}

    def claim(self, about):
        return Claim(("least",), along="n", statistic="median", bound=-0.5)


COINS = {"family": "coins", "count": 3, "theta": [0.5]}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, "coins", Coins)
    monkeypatch.setitem(KERNELS, "lazy-gibbs", LazyGibbs)
    monkeypatch.setitem(METHODS, "cyclic", Cyclic())
    monkeypatch.setitem(ESTIMATORS, "first-coin", FirstCoin)
    monkeypatch.setitem(KINDS, "minimum", MinimumKind())


@pytest.mark.parametrize(
    "cd",
    [
        {"kernel": {"kind": "lazy-gibbs", "rest": 0.2}},
        {"method": "cyclic", "batch": 250, "kernel": "gibbs-sweep"},
    ],
)
def test_a_new_kernel_or_method_finds_the_mle_of_a_new_family(cd, store):
    study = cdrate.Study(
        model=COINS,
        grid={"n": 1000, "seeds": 2},
        schedules={"plain": {"eta0": 40.0, "offset": 10}},
        cd={"steps": 100} | cd,
    )
    ds = cdrate.run(study, store, workers=0)
    assert abs(ds.theta_bar - ds.theta_mle).max() < 0.05


def test_a_new_estimator_gets_its_efficiency_from_psi():
    study = cdrate.Study(
        experiment="estimators",
        model=COINS,
        grid={"n": 1000, "seeds": 2},
        estimators={"first": "first-coin"},
    )
    (group,) = cdrate.theory(study)["groups"]
    assert group["sandwich"]["efficiency"] == pytest.approx(1 / 3)


def test_a_new_kind_runs_and_gets_a_verdict(store):
    study = cdrate.Study(experiment="minimum", grid={"n": [10, 1e3, 1e5], "seeds": 200})
    fits = cdrate.fit_rate(cdrate.run(study, store, workers=0))
    assert fits["verdict"][0] == "faster-than-bound"
