"""Datasets past enumeration, against exact laws."""

import numpy as np
import pytest
from scipy import stats

from cdrate.families import Ergm, Fvbm, Sampler
from cdrate.families.samplers.checks import difference_z, moments
from cdrate.families.samplers.elimination import Elimination
from cdrate.families.samplers.enumeration import Enumeration
from cdrate.families.samplers.mixed_chains import MixedChains
from cdrate.families.samplers.tempering import Tempering
from cdrate.foundation.streams import stream
from magnets import Magnet
from numeric_verdict import verdict

DATA = 20_000


@pytest.mark.parametrize(
    ("units", "coupling", "field"),
    [(20, 2.5, 0.05), (26, 2.0, 0.02), (30, 2.5, 0.03), (40, 1.7, 0.0), (50, 3.0, 0.04),
     (60, 1.6, 0.03), (60, 2.5, 0.01)],
)  # fmt: skip
def test_relabelled_magnets(units, coupling, field):
    magnet = Magnet(units, coupling, field)
    sampler = Sampler.choose(Fvbm(p=units), magnet.theta)
    dataset = sampler.draw(DATA, stream("magnet", units))
    assert not sampler.in_doubt and not dataset.mixing_z > 4
    totals = magnet.totals_of(dataset.states)
    mean = magnet.law @ magnet.totals
    error = np.sqrt((magnet.law @ magnet.totals**2 - mean**2) / DATA)
    what = f"{units} units by {dataset.source}"
    verdict(f"{what}: the mean overlap's z-score", (totals.mean() - mean) / error, -3.5, 3.5)
    counts = np.bincount((totals + units) // 2, minlength=units + 1)
    common = magnet.law * DATA >= 10
    observed = [*counts[common], counts[~common].sum()]
    expected = DATA * np.array([*magnet.law[common], max(magnet.law[~common].sum(), 1e-12)])
    verdict(
        f"{what}: p of the overlap's whole law", stats.chisquare(observed, expected).pvalue, 1e-3, 1
    )


@pytest.mark.parametrize("seed", range(3))
def test_tempering_on_a_spin_glass_that_can_be_summed(seed):
    units = 20
    couplings = np.triu(np.random.default_rng(seed).normal(0, 2.5 / units**0.5, (units, units)), 1)
    couplings += couplings.T
    model = Fvbm(p=units)
    theta = (4 * couplings - np.diag(2 * couplings.sum(axis=1)))[np.triu_indices(units)]
    rng = stream("glass", seed)
    tempering = Tempering.prepare(model, theta, MixedChains.prepare(model, theta, rng)[1], rng)
    exact = Elimination.prepare(model.pair_energies(theta)).draw(20 * DATA, rng)
    drawn = tempering.draw(DATA // 4, rng)
    assert not tempering.in_doubt
    z = difference_z(moments(model, theta, drawn.states), moments(model, theta, exact.states))
    verdict(f"glass {seed}: all of phi against exact draws, as one z-score", z, 0, 3.5)


def test_a_graph_model_with_a_sparse_and_a_dense_phase():
    model = Ergm(nodes=7)
    theta = np.array([-2.7, 1.6])
    rng = stream("graphs")
    tempering = Tempering.prepare(model, theta, MixedChains.prepare(model, theta, rng)[1], rng)
    exact = Enumeration.prepare(model, theta).draw(2 * DATA, rng)
    assert 0.05 < np.mean(exact.states.sum(axis=1) > 10) < 0.95
    drawn = tempering.draw(DATA, rng)
    z = difference_z(moments(model, theta, drawn.states), moments(model, theta, exact.states))
    verdict("graphs on 7 nodes: tempering against enumeration, as one z-score", z, 0, 3.5)
