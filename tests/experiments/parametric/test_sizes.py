"""Sweeping a model's size."""

import numpy as np

import cdrate
from builders import run, same_cells
from cdrate.api.outputs import view_of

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
