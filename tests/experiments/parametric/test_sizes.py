"""Sweeping a model's size."""

import numpy as np

import cdrate
from builders import experiment_of, run, same_cells, study
from cdrate.api.outputs import view_of
from cdrate.engine.experiment import Experiment, Outcomes
from cdrate.experiments.cd.experiment import CdExperiment
from cdrate.experiments.estimators.experiment import EstimatorsExperiment
from cdrate.experiments.parametric.sizes import SizedExperiment

AUTO = {"auto": {"auto": True}}


def test_a_swept_size_gives_each_sizes_own_cells_and_grows(tmp_path, client):
    model = {"family": "fvbm", "theta": {"seed": 1, "scale": 0.2}}
    rest = {"schedules": AUTO, "cd": {"steps": 600, "burn_in": 300}}
    grid = {"n": [10**4], "m": 1, "seeds": 8}
    store = tmp_path / "sizes.zarr"
    first = run(store, client, model=model, grid=grid | {"p": [1, 2]}, **rest)
    ds = run(store, client, model=model, grid=grid | {"p": [1, 2, 3, 4]}, **rest)
    same_cells(first, ds)
    alone = run(tmp_path / "alone.zarr", client, model=model | {"p": 3}, grid=grid, **rest)
    np.testing.assert_array_equal(ds.theta_bar.sel(p=3)[..., :6], alone.theta_bar)
    assert ds.theta_bar.sel(p=3)[..., 6:].isnull().all()
    fit = cdrate.fit_rate(ds, "delta", along="p", loss="squared").iloc[0]
    assert (fit["verdict"], fit["used"], fit["convergence_check"]) == (
        "slope-only",
        32,
        "limit",
    ) and fit["slope"] > 2
    assert len(cdrate.bias(ds)) == 1 + 3 + 6 + 10
    assert cdrate.replay(store, {"p": 2, "seed": 3})["matches"]
    assert cdrate.dataset(store, n=10**4, seed=0, p=3).states.shape == (8, 3)
    view = view_of(ds)
    assert view.tables() and view.methods() and view.headline()


def test_a_swept_size_computes_its_seeds_together_as_a_fixed_one_does():
    model, grid = (
        {"family": "fvbm", "theta": {"seed": 1, "scale": 0.2}},
        {"n": 100, "m": 1, "seeds": 9},
    )
    swept = experiment_of(study(model=model, grid=grid | {"p": [2, 3]}))
    fixed = experiment_of(study(model=model | {"p": 2}, grid=grid))
    row = swept.layout.point(0)
    assert swept.seeds_at_once(row) == fixed.seeds_at_once(fixed.layout.point(0)) > 1
    assert swept.may_run_in_driver and fixed.may_run_in_driver
    together = swept.compute_seeds(row, range(9))
    assert isinstance(together, Outcomes)
    for name, value in swept.compute(row | {"seed": 8}).values.items():
        np.testing.assert_array_equal(together.values[name][8], value)


def test_a_sweep_of_sizes_forwards_all_that_its_parts_override():
    for part in (CdExperiment, EstimatorsExperiment):
        overridden = {name for name in vars(Experiment).keys() & vars(part) if name[0] != "_"}
        assert overridden <= vars(SizedExperiment).keys()
