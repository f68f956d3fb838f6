"""The store through `cdrate.run`: reproducibility, resuming, growing, refusing, and damage."""

import json
import shutil

import numpy as np
import pytest
import xarray as xr

import cdrate
from builders import released_store, run, same_cells, study, write_study
from cdrate import InputError
from members import write_user_files

TUNED, PAPER = {"eta0": 200.0, "offset": 50}, {"eta0": 1.0}


def test_bare_xarray_reads_the_documented_store(store, client):
    ds = run(store, client, grid__n=[10_000, 3, 100])
    bare = xr.open_zarr(store)
    same_cells(ds, bare.compute())
    assert bare.delta.dims == ("schedule", "m", "n", "seed") and list(bare.n) == [3, 100, 10_000]
    assert list(bare.param.values) == ["x1", "x1x2", "x2"] and list(bare.theta_true) == [
        0.5,
        1,
        0.5,
    ]
    assert all("long_name" in variable.attrs for variable in bare.variables.values())
    assert (
        bare.status.flag_meanings == "pending ok diverged failed not_requested"
        and bare.done.dtype == bool
    )
    assert np.isinf(ds.delta_mle.sel(n=3)).all() and np.isinf(ds.delta_limit.sel(n=3)).all()
    assert (ds.distance.notnull() == (ds.t >= 100)).all()
    assert bare.state == "complete"
    assert json.loads(bare.versions)[0]["numba"] and json.loads(bare.study)["cd"]["init"] == "zeros"
    assert [path.name for path in store.parent.iterdir()] == [store.name]


def test_cells_do_not_depend_on_workers_names_or_neighbours(store, client):
    wide = run(
        store,
        client,
        grid={"n": [50, 100, 10_000], "m": [1, 2], "seeds": 9},
        schedules={"a": PAPER, "b": TUNED},
    )
    alone = cdrate.run(
        study(grid__seeds=[7, 2]),
        store.with_name("alone.zarr"),
        workers=1,
        progress=False,
        dashboard=False,
    )
    same_cells(alone.assign_coords(schedule=["b"]), wide)
    assert (
        wide.delta_mle == wide.delta_mle.isel(schedule=0, m=0)
    ).all()  # one dataset for each n and seed
    assert len(np.unique(wide.delta)) == wide.delta.size
    assert (
        run(store.with_name("other.zarr"), client, root_seed=1).delta
        != wide.delta.sel(schedule="b", drop=True)
    ).all()


def test_growing_computes_only_new_cells(store, client, computed, small_chunks):
    first = run(store, client)
    (store / "notes.txt").write_text("mine")
    assert computed() == 8
    grid = {"n": [100, 1000, 10_000], "m": [1, 2], "seeds": 6}
    for changes, new in (
        ({"grid__seeds": 6}, 4),
        ({"grid": grid}, 24),
        ({"grid": grid, "schedules__a": PAPER}, 36),
        ({}, 0),
    ):
        grown = run(store, client, **changes)
        assert computed() == new
    same_cells(grown, first)
    fresh = run(store.with_name("fresh.zarr"), client, grid=grid, schedules__a=PAPER)
    same_cells(fresh, xr.open_zarr(store).compute())
    assert list(xr.open_zarr(store).n) == grid["n"] and (store / "notes.txt").read_text() == "mine"


def test_a_plain_resume_writes_nothing(store, client):
    run(store, client, cd__burn_in=0)
    before = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    assert len(cdrate.fit_rate(run(store, client, cd__burn_in=0))) == 2
    assert before == {path: path.stat().st_mtime_ns for path in store.rglob("*")}


def test_corners_that_nobody_asked_for_are_not_unfinished(store, client, recwarn):
    run(store, client)
    run(store, client, grid={"n": [1000], "m": [4], "seeds": [9]})
    found = cdrate.status(store)
    assert (found["total"], found["done"], found["not_requested"]) == (9, 9, 21)
    assert list(cdrate.fit_rate(cdrate.open(store), "delta")["attempted"]) == [8, 1]
    assert not [warning for warning in recwarn if "partial" in str(warning.message)]


def test_any_setting_can_become_a_dimension(store, client, computed):
    plain = run(store, client)
    sweep = {
        "model__theta": None,
        "truths": {"paper": [0.5, 1, 0.5], "weak": [0, 0.1, 0]},
        "grid__kernel": ["metropolis", "gibbs-random"],
        "grid__steps": [400, 200],
        "cd__steps": None,
    }
    swept = run(store, client, **sweep)
    assert computed() == 64
    assert swept.delta.dims == ("truth", "kernel", "steps", "schedule", "m", "n", "seed")
    assert list(swept.theta_true.sel(truth="weak")) == [0, 0.1, 0]
    same_cells(plain, swept.sel(truth="paper", kernel="gibbs-random", steps=200, drop=True))
    same_cells(swept, run(store.with_name("fresh.zarr"), client, **sweep))
    assert len(cdrate.fit_rate(swept)) == 16
    assert cdrate.replay(
        store, {"truth": "weak", "kernel": "metropolis", "steps": 400, "n": 100, "seed": 3}
    )["matches"]


def test_the_gaussian_and_a_machine_of_100_units(store, client):
    gaussian = {"family": "gaussian", "theta": [1, -1]}
    ds = run(
        store,
        client,
        model=gaussian,
        grid__n=[200],
        schedules={"auto": {"auto": True}},
        cd__steps=600,
    )
    assert (ds.delta_limit == ds.delta_mle).all() and abs(
        ds.theta_bar - ds.theta_limit
    ).max() < 0.05
    large = {"family": "fvbm", "p": 100, "theta": {"seed": 0, "scale": 0.02}}
    ds = run(
        store.with_name("large.zarr"), client, model=large, grid={"n": 1500, "m": 1, "seeds": 1}
    )
    assert (
        ds.sizes["param"] == 5050
        and np.isfinite([ds.delta, ds.delta_limit]).all()
        and ds.delta_mle.isnull().all()
    )
    assert ds.mle_status.flag_meanings.split()[ds.mle_status.item()] == "too_many_states"
    assert ds.dataset_source.flag_meanings.split()[ds.dataset_source.item()] == "perfect_sampling"


def test_methods_starts_and_growing_horizons(store, client):
    grid = {
        "n": [100, 400],
        "m": [1],
        "seeds": 2,
        "method": ["online", "minibatch", "exact"],
        "init": ["mle", [1, 1, 1]],
    }
    ds = run(
        store,
        client,
        grid=grid,
        cd={"steps": 10, "steps_power": 0.5, "burn_in_fraction": 0.5, "batch": 4},
    )
    averaged = ds.t.where(ds.distance.isel(init=0, seed=0).squeeze().notnull())
    assert averaged.max("t").transpose("method", "n").values.tolist() == [
        [25, 100],
        [100, 200],
        [100, 200],
    ]
    assert float(averaged.sel({"method": "exact", "n": 400}).min()) == 100
    assert ds.delta_limit.sel({"method": "online"}).isnull().all()
    from_mle = ds.sel({"method": "exact", "init": "mle"})
    np.testing.assert_allclose(from_mle.theta_bar, from_mle.theta_mle, atol=1e-9)
    for method in grid["method"]:
        assert cdrate.replay(
            store, {"method": method, "init": "[1.0, 1.0, 1.0]", "n": 400, "seed": 1}
        )["matches"]


@pytest.mark.parametrize(
    ("changes", "shown"),
    [
        (
            {"model__theta": [0.5, 1.1, 0.5]},
            "model.theta was [0.5, 1.0, 0.5] and is now [0.5, 1.1, 0.5]",
        ),
        ({"cd__steps": 300}, "steps was 200 and is now 300"),
        (
            {"schedules__tuned": {"eta0": 100, "offset": 50}},
            "schedule tuned.eta0 was 200.0 and is now 100.0",
        ),
        ({"root_seed": 5}, "root_seed was 0 and is now 5"),
        ({"cd__radius": 2}, "radius was not set"),
        ({"model": {"family": "fvbm", "p": 1, "theta": [0]}}, "model.p was 2 and is now 1"),
    ],
)
def test_changed_settings_are_refused(store, client, changes, shown):
    run(store, client)
    before = {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="overwrite=True") as caught:
        run(store, client, **changes)
    assert shown in str(caught.value)
    assert before == {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


def test_overwrite_discards_only_our_own(store, client, tmp_path):
    old = run(store, client, grid__seeds=6)
    new = cdrate.run(study(root_seed=1), store, client, overwrite=True, progress=False)
    assert cdrate.open(store).sizes["seed"] == 4 and (new.delta != old.delta).all()
    xr.Dataset({"x": 1}).to_zarr(tmp_path / "theirs.zarr", consolidated=False)
    (tmp_path / "file").write_text("keep")
    for path in (tmp_path, tmp_path / "theirs.zarr", tmp_path / "file"):
        with pytest.raises(InputError, match="not a cdrate store"):
            cdrate.run(study(), path, client, overwrite=True)
    with pytest.raises(InputError, match="readable scheduler file"):
        cdrate.run(study(), store, scheduler=str(tmp_path / "absent.json"), overwrite=True)
    same_cells(new, cdrate.open(store))


def test_upgrades(store, client, computed, monkeypatch):
    run(store, client)
    monkeypatch.setattr("cdrate.store.writer.environment", lambda: {"cdrate": "9.0"})
    run(store, client, name="renamed", schedules__tuned={"offset": 50.0, "power": 1, "eta0": 200})
    assert computed() == 8
    root = store / "zarr.json"
    root.write_text(root.read_text().replace('"cdrate_format": 2', '"cdrate_format": 99'))
    with pytest.raises(InputError, match="format 99, from a newer cdrate"):
        cdrate.open(store)


def test_a_store_of_format_1_opens_whole_and_has_todays_datasets(store, client):
    released_store("format-1", store)
    old = cdrate.open(store)
    assert (
        cdrate.status(store)["damaged"] == [] and old.done.all() and cdrate.report(store).exists()
    )
    # The datasets are the same wherever NumPy's multinomial is: a change here needs new numerics.
    np.testing.assert_allclose(
        old.delta_mle, run(store.with_name("now.zarr"), client).delta_mle, rtol=1e-9
    )


def test_a_users_code_runs_on_workers_and_is_watched_for_changes(store, client, tmp_path, computed):
    path = write_study(tmp_path / "own.toml", **write_user_files(tmp_path))
    ds = cdrate.run(path, store, client, progress=False)
    assert (ds.status == 1).all() and list(ds.param.values) == ["ones", "pairs"]
    np.testing.assert_allclose(
        ds.theta_limit, ds.theta_mle, atol=1e-7
    )  # exact resampling has the MLE's root
    code = tmp_path / "own.py"
    code.write_text(code.read_text().replace("def phi(x):", "def phi(x):\n    # a comment"))
    cdrate.run(path, store, client, progress=False)
    assert computed() == 8
    with pytest.raises(InputError, match="study="):
        cdrate.replay(store, {"n": 100, "seed": 1})
    assert cdrate.replay(store, {"n": 100, "seed": 1}, path)["matches"]
    write_user_files(tmp_path, scale=2)
    with pytest.raises(InputError, match=r"model\.code was"):
        cdrate.run(path, store, client)
    code.write_text("raise SystemExit('opening a store must not run this')")
    assert cdrate.report(store).exists()


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("key", ["delta/c/0/0/1/0", "done/c/0/0/1/0", "status/c/0/0/1/0", "n/c/0"])
@pytest.mark.parametrize(
    "harm", [flip_a_bit, lambda path: path.unlink()], ids=["flipped", "missing"]
)
def test_damage_is_reported_never_fitted_and_mended(
    store, client, computed, small_chunks, key, harm
):
    whole = run(store, client)
    harm(store / key)
    assert cdrate.status(store)["damaged"] == [key]
    with pytest.raises(cdrate.DamagedStoreError, match=key):
        cdrate.fit_rate(cdrate.open(store))
    lost = 0 if key == "n/c/0" else 4
    assert cdrate.plan(study(), store)["to_do"] == lost
    same_cells(whole, run(store, client))
    assert computed() == 8 + lost and cdrate.status(store)["damaged"] == []


def test_a_fit_reads_only_what_it_needs(rate_store, cli):
    shutil.rmtree(rate_store / "distance/c")
    assert cli("fit", rate_store).exit_code == 0
    with pytest.raises(cdrate.DamagedStoreError, match="distance"):
        cli("plot", rate_store)


def test_a_lazy_dataset_refuses_to_read_a_store_that_has_grown(store, client, monkeypatch):
    monkeypatch.setattr("cdrate.store.reader.LOAD_UP_TO_BYTES", 0)
    lazy = run(store, client)
    run(store, client, grid__n=[10])
    with pytest.raises(cdrate.RunError, match="open it again"):
        lazy.delta.load()


def test_running_to_a_precision_is_reproducible_and_resumable(store, client, computed):
    changes = {"grid": {"n": [10**3, 10**5, 10**7], "m": 2, "seeds": 10}, "cd": {"steps": 2}}
    target = {"half_width": 0.03, "max_seeds": 2000, "of": "delta_mle"}
    forecast = cdrate.plan(study(**changes, precision=target), store)["precision"]["seeds"]
    with pytest.warns(
        cdrate.CdrateWarning, match="was not met|will not converge|fewer than"
    ) as caught:
        assert (
            run(store, client, **changes, precision=target | {"max_seeds": 12}).sizes["seed"] == 12
        )
    assert any("was not met" in str(warning.message) for warning in caught)
    ds = run(store, client, **changes, precision=target)
    fit = cdrate.fit_rate(ds, "delta_mle").iloc[0]
    assert (
        fit["slope_high"] - fit["slope_low"] <= 0.06
        and forecast / 3 < ds.sizes["seed"] < 3 * forecast
    )
    assert computed() == 3 * ds.sizes["seed"]
    xr.testing.assert_equal(ds, run(store, client, **changes, precision=target))
    assert computed() == 0
    xr.testing.assert_equal(
        ds, run(store.with_name("fresh.zarr"), client, **changes, precision=target)
    )
