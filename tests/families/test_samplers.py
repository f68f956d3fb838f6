"""The samplers for large models, on models whose law is known."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import cdrate
from builders import released_store, run, within_errors
from cdrate.families import Fvbm, Ising, Potts, Sampler
from cdrate.families.custom import CustomModel
from cdrate.families.sample import tallied
from cdrate.families.samplers.elimination import Elimination
from cdrate.families.samplers.enumeration import Enumeration
from cdrate.families.samplers.mixed_chains import MixedChains
from cdrate.families.samplers.perfect import PerfectSampling
from cdrate.families.samplers.tempering import Tempering
from cdrate.foundation.streams import stream
from magnets import Magnet
from members import DISCRETE, RAGGED

RAGGED_POSITIVE = CustomModel.checked(
    cdrate.Family(3, RAGGED.values, RAGGED.phi, carrier=lambda x: 1.0 + x[0])
)
SMALL = DISCRETE | {"custom": (RAGGED_POSITIVE, np.array([0.6, -0.9]))}


def prepared(model, theta):
    rng = stream("pilot")
    chains, ends = MixedChains.prepare(model, theta, rng)
    yield from (chains, Enumeration.prepare(model, theta))
    yield Tempering.prepare(model, theta, ends, rng)
    if model.pair_energies(theta):
        yield Elimination.prepare(model.pair_energies(theta))
    if model.updates.bounding_sweep:
        yield PerfectSampling(model, theta, sweeps=4)  # exact even where a pilot would decline it


@pytest.mark.parametrize("family", SMALL)
def test_every_method_has_the_exact_law_of_a_small_model(family):
    model, theta = SMALL[family]
    law = model.tables.states.probabilities(theta)
    for method in prepared(model, theta):
        dataset = method.draw(6000, stream(family))
        counts = tallied(model, dataset.states).counts
        assert stats.power_divergence(counts, 6000 * law).pvalue > 1e-4, type(method)
        assert not method.in_doubt and not dataset.mixing_z > 4


def test_elimination_finds_the_narrow_way_through_a_lattice():
    model, theta = Ising(rows=2, cols=40), np.array([0.0, 1.5])
    states = Elimination.prepare(model.pair_energies(theta)).draw(4000, stream()).states

    # A ladder's rungs follow a chain, whose transfer matrix gives the mean coupling statistic.
    def log_partition(coupling):
        rungs = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
        own = np.exp(coupling * rungs.prod(axis=1))
        return np.log(
            (own @ np.linalg.matrix_power(np.exp(coupling * rungs @ rungs.T) * own, 39)).sum()
        )

    within_errors(
        model.statistics(states), [0, (log_partition(1.5001) - log_partition(1.4999)) / 2e-4]
    )


@pytest.mark.parametrize(("units", "source"), [(20, "exact"), (26, "tempering")])
def test_two_modes_get_their_weights(units, source):
    magnet = Magnet(units, 2.5, 0.04)
    dataset = Sampler.choose(Fvbm(p=units), magnet.theta).draw(2000, stream())
    assert dataset.source == source and not dataset.mixing_z > 4
    within_errors(magnet.totals_of(dataset.states), magnet.law @ magnet.totals)


def test_the_checks_see_a_missed_mode():
    magnet, model = Magnet(26, 3.0, 0.04), Fvbm(p=26)
    assert MixedChains(model, magnet.theta, 16, in_doubt=False).draw(1000, stream()).mixing_z > 10
    rng = stream("pilot")
    tempering = Tempering.prepare(
        model, magnet.theta, MixedChains.prepare(model, magnet.theta, rng)[1], rng
    )
    # As if the pilot had all but missed the likelier mode.
    caps = tempering.log_caps - 3 * (tempering.log_caps == tempering.log_caps.max())
    assert replace(tempering, log_caps=caps).draw(1000, rng).mixing_z > 10


def test_the_choice_of_sampler():
    def source(model, theta):
        return Sampler.choose(model, np.array(theta)).source

    assert source(Ising(rows=8, cols=8), [0, 0.2]) == "perfect_sampling"
    assert (
        source(Ising(rows=8, cols=8), [0, 1.0])
        == source(Potts(rows=5, cols=5), [0, 1.0])
        == "exact"
    )
    assert source(Potts(rows=6, cols=6, periodic=True, q=5), [0.1, 0.3]) == "mixed_chains"


LATTICE = {"family": "ising", "rows": 5, "cols": 5, "theta": [0.02, 1.0]}
BRIEF = {"grid": {"n": [50, 100, 200], "m": 1, "seeds": 5}, "cd": {"steps": 2, "limits": False}}


def mixing_warnings(action):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        result = action()
    return result, [str(each.message) for each in seen if "may not follow" in str(each.message)]


def test_only_a_law_in_doubt_draws_a_warning_and_then_everywhere(tmp_path, client, monkeypatch):
    ds, warned = mixing_warnings(
        lambda: run(tmp_path / "exact.zarr", client, model=LATTICE, **BRIEF)
    )
    assert not warned and "may not follow" not in cdrate.fit_rate(ds, "delta")["note"][0]

    for method in (Elimination, Tempering):
        monkeypatch.setattr(method, "prepare", lambda *arguments: None)
    ds, warned = mixing_warnings(
        lambda: run(tmp_path / "stuck.zarr", client, model=LATTICE, **BRIEF)
    )
    assert "chains do not mix" in warned[0] and "mixing check" in warned[1]
    assert "mixing check" in cdrate.fit_rate(ds, "delta")["note"][0]
    assert "mixing check" in cdrate.report(ds, tmp_path / "page.html").read_text().split("<h2>")[0]


def test_a_store_from_long_chains_says_so(store):
    released_store("long-chains", store)
    ds, warned = mixing_warnings(lambda: cdrate.open(store))
    assert "long chains" in warned[0] and "long chains" in cdrate.fit_rate(ds, "delta")["note"][0]

    with pytest.raises(cdrate.InputError, match="a sampler that is gone"):
        cdrate.dataset(store, n=50, seed=0)
