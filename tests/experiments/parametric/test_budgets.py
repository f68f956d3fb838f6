"""Which m is best for a fixed cost."""

import numpy as np
import pytest

import cdrate

pytestmark = pytest.mark.filterwarnings("ignore::cdrate.CdrateWarning")
MODEL = {"family": "ising", "side": 2, "theta": [0.1, 0.5]}
GRID = {"n": 1000, "m": [1, 64], "site_updates": [2e5, 6e5, 2e6], "seeds": 30}


def run(store, **tables):
    return cdrate.run(cdrate.Study(model=MODEL, **tables), store, workers=0, progress=False)


def counted_gradient(theta, sample, model, m, rng, memory):
    """A gradient that claims to cost ten updates for each datum and transition."""
    memory["site_updates"] = memory.get("site_updates", 0) + 10 * m * sample.n
    return -theta


@pytest.mark.parametrize(
    "tables", [{}, {"experiment": "estimators", "estimators": {"mle": "mle", "cd": "cd"}}]
)
def test_a_budget_gives_the_best_m_and_no_objection(store, tables):
    ds = run(store, grid=GRID, **tables)
    assert set(cdrate.table(ds, "budget").best) == {1}  # CD-64 gets 4 to 32 steps
    sentences = " ".join(cdrate.findings(ds).sentences)
    assert "best m at equal cost is 1" in sentences
    assert "converged" not in sentences
    fits = cdrate.fit_rate(ds, "delta", along="site_updates")
    assert "not-converged" not in set(fits.verdict)
    assert "budget" in cdrate.figure(ds).axes[0].get_xlabel()


def test_a_swept_entry_is_the_entry_with_those_settings(tmp_path):
    kind = {"experiment": "estimators"}
    swept = run(tmp_path / "a", **kind, grid=GRID | {"seeds": 2}, estimators={"cd": "cd"})
    entry = {"kind": "cd", "m": 64, "site_updates": 6e5}
    alone = run(tmp_path / "b", **kind, grid={"n": 1000, "seeds": 2}, estimators={"cd": entry})
    np.testing.assert_array_equal(swept.delta.sel(m=64, site_updates=6e5), alone.delta)


def test_a_users_method_makes_the_steps_that_its_own_count_pays_for(store):
    grid = {"n": 1000, "m": [1, 2], "site_updates": [2e5, 4e5], "seeds": 1}
    ds = run(store, grid=grid, cd={"method": counted_gradient})
    steps = ds.t.where(ds.distance.notnull()).max("t").squeeze().transpose("site_updates", "m")
    assert steps.values.tolist() == [[20, 10], [40, 20]]


def test_a_method_that_reports_no_cost_is_told_how_to(store):
    def silent(theta, sample, model, m, rng, memory):
        return -theta

    with pytest.raises(cdrate.InputError, match=r'memory\["site_updates"\]'):
        run(store, grid=GRID, cd={"method": silent})


def test_a_budget_below_one_step_is_refused(store):
    with pytest.raises(cdrate.InputError, match="pays for no step at n = 1,000"):
        run(store, grid=GRID | {"site_updates": [1e4]})


@pytest.mark.parametrize("label", ["mle", "cd"])
def test_every_estimator_replays_where_settings_of_cd_are_swept(store, label):
    entries = {"mle": "mle", "cd": "cd"}
    run(store, experiment="estimators", grid=GRID | {"seeds": 1}, estimators=entries)
    assert cdrate.replay(store, {"estimator": label, "m": 64, "site_updates": 6e5})["matches"]
