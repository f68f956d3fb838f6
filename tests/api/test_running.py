"""Work that a run or a plan leaves out, and that leaving it out changes no result."""

import time

import numpy as np
import pytest

import cdrate
from builders import REPOSITORY, experiment_of, run, same_cells, study
from cdrate.cd.methods import FULL_BATCH
from cdrate.cd.theory import forecast
from cdrate.cd.theory.autoschedule import auto_schedule
from cdrate.engine import batching, hosting, serial
from cdrate.engine.batch import Computation, Pacing
from cdrate.engine.committing import Job
from cdrate.engine.warm import ThisProcess
from cdrate.experiments.cd import predictions
from cdrate.families import Fvbm, Sampler
from cdrate.foundation.streams import stream
from cdrate.kernels import KERNELS
from cdrate.store.writer import Piece


@pytest.fixture
def hosts(monkeypatch):
    """The arguments of each local cluster that starts."""
    started = []
    start = hosting.started

    def noted(command, *others):
        started.extend([command] if "local_host" in command[0] else [])
        return start(command, *others)

    monkeypatch.setattr(hosting, "started", noted)
    return started


def test_quick_cells_start_no_worker_and_equal_a_workers(store, client, tmp_path, hosts):
    here = cdrate.run(study(), store, progress=False)
    assert not hosts and here.done.all()
    same_cells(here, run(tmp_path / "there.zarr", client))


@pytest.mark.slow
def test_cells_that_prove_slow_go_to_workers(store, client, tmp_path, hosts, monkeypatch):
    computed = []

    def slowly(self, cells, *others):
        computed.extend(cells[:3])
        monkeypatch.setattr(ThisProcess, "prepared_at", 0.0)
        time.sleep(0.2)
        return compute(self, cells[:3], *others)

    compute = ThisProcess.compute
    monkeypatch.setattr(ThisProcess, "compute", slowly)
    monkeypatch.setattr(serial, "TRIAL_SECONDS", 0.1)
    monkeypatch.setattr(serial, "CLUSTER_SECONDS", 0.0)
    mixed = cdrate.run(study(), store, progress=False, dashboard=False)
    assert len(computed) == 3 and len(hosts) == 1
    same_cells(mixed, run(tmp_path / "there.zarr", client))


def test_quick_cells_are_committed_as_they_go(store, monkeypatch):
    done_before = []

    def watched(self, cells, *others):
        done_before.append(cdrate.status(store)["ok"])
        return compute(self, cells[:7], *others)

    compute = ThisProcess.compute
    monkeypatch.setattr(ThisProcess, "compute", watched)
    monkeypatch.setattr(Job, "is_due", True)
    cdrate.run(study(), store, progress=False)
    assert done_before == [0, 7]


def test_a_users_code_never_runs_its_cells_in_the_driver_unasked():
    assert experiment_of(study()).may_run_in_driver
    assert not experiment_of(study(schedules={"own": lambda t: 1 / t})).may_run_in_driver


def test_stored_theory_serves_until_the_study_changes(store, client, monkeypatch):
    predicted = []
    predict = predictions.predict
    monkeypatch.setattr(
        predictions, "predict", lambda design: predicted.append(design) or predict(design)
    )
    for changes, count in (({}, 1), ({}, 1), ({"grid__seeds": 6}, 1), ({"grid__m": [2, 3]}, 2)):
        with pytest.warns(cdrate.CdrateWarning, match="seeds|values of n") as warned:
            run(store, client, **changes)
        assert len(predicted) == count and len(warned) >= 2
    with pytest.warns(cdrate.CdrateWarning) as warned:
        run(store, client, grid__m=[2, 3], grid__seeds=20)
    assert not any("seeds give rough" in str(each.message) for each in warned)


def test_a_large_grids_costs_come_from_near_rows(monkeypatch):
    experiment = experiment_of(
        study(
            grid__n=list(range(1000, 1400)),
            grid__m=[1, 8],
            cd__steps=None,
            grid__steps=[200, 20_000],
        )
    )
    todo = np.ones(experiment.layout.shape, dtype=bool)
    todo[0] = False
    monkeypatch.setattr(batching, "MOST_COSTED_ROWS", 10**6)
    exact = batching.row_costs(experiment, todo)
    asked = []
    cost = experiment.cost
    monkeypatch.setattr(batching, "MOST_COSTED_ROWS", 100)
    monkeypatch.setattr(experiment, "cost", lambda point: asked.append(point) or cost(point))
    np.testing.assert_allclose(batching.row_costs(experiment, todo), exact, rtol=0.05)
    assert len(asked) <= 100


def test_a_plan_of_a_huge_lattice_says_what_it_skipped(store, monkeypatch):
    monkeypatch.setattr(Sampler, "choose", None)
    lattice = {"family": "ising", "rows": 64, "cols": 64, "theta": [0.0, 0.6]}
    plan = cdrate.plan(study(model=lattice, grid__n=[10, 100]), store)
    said = " ".join(plan["warnings"])
    assert plan["cpu_seconds"] > 1 and "predictions were skipped" in said and "a guess" in said


@pytest.mark.parametrize(
    ("budget", "missing"), [("EXACT_SECONDS", "sandwich"), ("PATH_SECONDS", "suggested_schedule")]
)
def test_theory_past_its_budget_says_so_and_gives_no_rough_number(budget, missing, monkeypatch):
    assert missing in cdrate.theory(study())["groups"][0]
    monkeypatch.setattr(forecast, budget, 0.0)
    theory = cdrate.theory(study())
    (group,) = theory["groups"]
    assert missing not in group and not any("floor" in entry for entry in group["by_n"])
    assert any("skipped" in note for note in group["notes"])
    assert any("skipped" in warning for warning in theory["warnings"])


def test_power_iteration_finds_nearly_the_jacobians_schedule(monkeypatch):
    model = Fvbm(p=6)
    sampler = Sampler.choose(model, stream().normal(-0.3, 0.3, model.dimension))
    how = (KERNELS["gibbs-random"](), 2, FULL_BATCH, sampler, 0 * sampler.theta)
    rough = auto_schedule(*how)
    monkeypatch.setattr("cdrate.cd.theory.autoschedule.POWER_ITERATIONS", model.dimension)
    whole = auto_schedule(*how)
    assert rough.eta0 == whole.eta0 and rough.offset == pytest.approx(whole.offset, rel=0.05)


def test_compiled_bounds_give_the_plain_ones_dataset(monkeypatch):
    model = Fvbm(p=24)
    theta = stream().normal(0, 0.1, model.dimension)
    compiled = Sampler.choose(model, theta).draw(50, stream())

    def plain_sweep(self, theta, low, high, rng):
        bias, weights = self.fields(theta)
        for site, thresholds in enumerate(rng.logistic(size=low.T.shape)):
            pulls = np.array([low, high]) * weights[site, : len(bias)]
            low[:, site] = bias[site] + pulls.min(axis=0).sum(axis=1) > thresholds
            high[:, site] = bias[site] + pulls.max(axis=0).sum(axis=1) > thresholds

    monkeypatch.setattr("cdrate.families.pairwise.PairwiseModel.bounding_sweep", plain_sweep)
    plain = Sampler.choose(Fvbm(p=24), theta).draw(50, stream())
    assert compiled.source == "perfect_sampling"
    np.testing.assert_array_equal(compiled.states, plain.states)


def test_the_budget_spares_steps_that_follow_n():
    theory = cdrate.theory(REPOSITORY / "studies/langevin.toml")
    assert not any("skipped" in warning for warning in theory["warnings"])


def test_slow_cells_still_fill_their_lanes(monkeypatch):
    experiment = experiment_of(study(grid__n=[10**4, 10**6], grid__seeds=20))
    todo = np.ones(experiment.layout.shape, dtype=bool)
    batcher = batching.Batcher(
        experiment, todo, batching.row_costs(experiment, todo), iter([Piece(np.arange(40))])
    )
    sizes = [len(batcher.take(2).cells)]
    batcher.observe({0: 60.0, 1: 60.0})
    sizes += [len(batch.cells) for batch in iter(lambda: batcher.take(2), None)]
    assert sizes == [8, 8, 4, 8, 8, 4]

    calls = []
    compute = experiment.compute_seeds
    monkeypatch.setattr(
        experiment,
        "compute_seeds",
        lambda row, seeds: calls.append(len(seeds)) or compute(row, seeds),
    )
    monkeypatch.setattr("cdrate.engine.batch.CALL_SECONDS", 0.0)
    Computation(experiment, np.arange(20), None, Pacing(budget=1e6)).run()
    assert calls == [8, 8, 4]
