"""A store in an ordinary notebook: xarray's operations, saved copies, and users' own additions."""

import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from matplotlib import pyplot

import cdrate
from builders import released_store, run, same_cells, study
from cdrate.engine.experiment import Outcome
from cdrate.store.restoring import restored
from toy import Toy, assert_uninterrupted, cheap, without_dask

GRID = {"n": [100, 1000, 10_000], "m": [2], "method": ["cd", "persistent"], "seeds": 6}
OUTER = {"join": "outer", "compat": "no_conflicts"}
# Each gives back all the results that it was given.
OPERATIONS = {
    "where": lambda ds: ds.where(ds.n >= 100, drop=True),
    "where on steps": lambda ds: ds.where(ds.t > 0),
    "merge": lambda ds: xr.merge([ds.isel(seed=[0, 1]), ds.isel(seed=slice(2, None))], **OUTER),
    "merge labels": lambda ds: xr.merge([ds.isel({"method": [at]}) for at in (0, 1)], **OUTER),
    "concat": lambda ds: xr.concat([ds.isel(n=[2]), ds.isel(n=[0, 1])], "n", data_vars="all"),
    "reindex": lambda ds: ds.reindex(seed=range(9), schedule=["tuned", "other"]),
}


@pytest.fixture(scope="module")
def _methods_store(client, tmp_path_factory):
    path = tmp_path_factory.mktemp("xarray") / "methods.zarr"
    with warnings.catch_warnings(action="ignore"):
        run(path, client, grid=GRID)
    return path


@pytest.fixture
def methods_store(_methods_store, store):
    return shutil.copytree(_methods_store, store)


def save(dataset, path, **options):
    with warnings.catch_warnings(action="ignore"):  # Zarr's, about its own specification
        dataset.to_zarr(path, **options)


def slopes(dataset):
    return cdrate.fit_rate(dataset, "delta_mle")[["method", "slope", "attempted", "verdict"]]


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_and_fits_of_their_results(_methods_store, tmp_path, name):
    ds = cdrate.open(_methods_store)
    result = OPERATIONS[name](ds)
    bare = OPERATIONS[name](xr.open_zarr(_methods_store, chunks=None))
    xr.testing.assert_equal(result.delta, bare.delta)
    same_cells(ds, restored(result).transpose(*ds.delta.dims, ...))
    pd.testing.assert_frame_equal(slopes(bare), slopes(ds))


def test_reductions_and_the_algorithm_coordinate(_methods_store):
    for ds in (
        cdrate.open(_methods_store),
        xr.open_zarr(_methods_store)[["delta", "done", "reason"]],
    ):
        for reduction in ("mean", "median", "max", "count"):
            reduced = getattr(ds, reduction)("seed").compute()
            xr.testing.assert_equal(reduced.delta, getattr(ds.delta, reduction)("seed"))
        xr.testing.assert_equal(ds.sel(algorithm="cd"), ds.sel({"method": "cd"}))
        assert "method" not in ds.sel(algorithm="cd").dims


def test_format_1_is_as_usable_and_is_left_as_it_is_without_work(store, client):
    released_store("format-1", store)
    ds = cdrate.open(store)
    same_cells(ds, restored(OPERATIONS["merge"](ds.where(ds.n > 0))))
    chunks = {path: path.read_bytes() for path in store.glob("*/c/**/0") if path.is_file()}
    assert run(store, client).cdrate_format == 1
    assert chunks == {path: path.read_bytes() for path in chunks}
    trained = cdrate.open(released_store("format-1-training", store.with_name("trained.zarr")))
    assert list(trained.algorithm.values) == list(trained["method"].values)


def test_masked_cells_count_in_no_total(_methods_store):
    ds = cdrate.open(_methods_store)
    masked = ds.where(ds.seed < 4)
    pd.testing.assert_frame_equal(slopes(masked), slopes(ds.isel(seed=slice(4))))
    assert list(restored(masked).status.isel(seed=-1).values.ravel()) == [4] * 6


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_saved_copy_is_no_store_and_no_damage(_methods_store, client, tmp_path, zarr_format):
    ds = cdrate.open(_methods_store)
    part = ds.where(ds.seed < 5).sel(algorithm=["cd"])
    save(part, tmp_path / "part.zarr", zarr_format=zarr_format)
    with pytest.raises(cdrate.InputError, match="a copy that xarray saved"):
        cdrate.status(tmp_path / "part.zarr")
    with pytest.raises(cdrate.InputError, match="a copy that xarray saved"):
        cdrate.run(study(grid=GRID), tmp_path / "part.zarr", client, overwrite=True)
    copy = cdrate.open(tmp_path / "part.zarr")
    pd.testing.assert_frame_equal(slopes(copy), slopes(part))


def test_results_and_copies_are_plotted_reported_and_exported(_methods_store, cli, tmp_path):
    ds = cdrate.open(_methods_store)
    chosen = OPERATIONS["reindex"](ds).where(ds.seed != 2).sel(algorithm="cd")
    assert "algorithm" not in cdrate.fit_rate(chosen)
    assert cdrate.plot_rate(chosen) and cdrate.plot_trajectories(chosen)
    pyplot.close("all")
    save(chosen, tmp_path / "copy.zarr")
    assert "<h2>Methods" in cdrate.report(tmp_path / "copy.zarr").read_text()
    cli("export", "copy.zarr", "--out", "copy.csv")
    assert list(pd.read_csv("copy.csv")["status"]) == ["ok"] * 15


def test_a_whole_copy_with_our_own_chunks_is_a_copy_too(store, tmp_path):
    without_dask(Toy(), store)
    save(xr.open_zarr(store), tmp_path / "copy.zarr")
    with pytest.raises(cdrate.InputError, match="a copy that xarray saved"):
        cdrate.status(tmp_path / "copy.zarr")


def test_a_long_reason_keeps_its_start_and_its_end(store):
    class Wordy(Toy):
        def compute(self, point, earlier=None):
            return Outcome.failure("\u03b7 broke " + "badly " * 60 + "at t = 7")

    without_dask(Wordy(seeds=1), store)
    for ds in (cdrate.open(store), xr.open_zarr(store)):
        reason = str(ds.reason.values[0, 0])
        assert reason.startswith("\u03b7 broke") and reason.endswith("at t = 7")
        assert len(reason) == 200


@pytest.mark.parametrize("how", ["alone", "unconsolidated", "with all the rest"])
def test_additions_survive_growth_by_label(store, how):
    without_dask(Toy(seeds=[0, 2]), store)
    ds = cdrate.open(store)
    mine = xr.Dataset(
        {
            "double": (2 * ds.value).assign_attrs(units="m"),
            "is_large": ds.n > 50,
            "remark": ds.seed.astype(str).astype(object),
            "apart": ("trial", [1, 2, 3]),
        },
        attrs={"author": "me", "name": "mine"},
    )
    added = ds.assign(mine).assign_attrs(author="me") if how == "with all the rest" else mine
    save(added, store, mode="a", consolidated=how != "unconsolidated")
    zarr.create_array(store, name="drafts/first", data=np.arange(3))
    assert cdrate.status(store)["damaged"] == []
    assert cdrate.open(store).double.units == "m"
    before = xr.open_zarr(store, consolidated=False)

    assert without_dask(Toy(n=(10, 100, 1000), seeds=3), store) == 5
    assert_uninterrupted(store)
    for grown in (xr.open_zarr(store), cdrate.open(store)):
        assert float(grown.double.sel(n=1000, seed=2)) == 2 * cheap(1000, 2)
        assert int(grown.double.count()) == 4 and grown.double.units == "m"
        np.testing.assert_array_equal(grown.is_large, [0, np.nan, 1])
        assert list(grown.remark.values) == ["0", "", "2"] and list(grown.apart.values) == [1, 2, 3]
        assert (grown.author, grown.attrs["name"]) == ("me", "toy")
    assert list(zarr.open_group(store)["drafts/first"][:]) == [0, 1, 2]
    with pytest.raises((OSError, RuntimeError, ValueError)):
        before.double.load()

    with pytest.warns(cdrate.CdrateWarning, match="your own double, is_large, remark went"):
        without_dask(Toy(), store, overwrite=True)
    assert "apart" in xr.open_zarr(store) and not (store / "double").exists()


def test_an_addition_stays_with_the_value_of_a_setting_that_is_then_swept(methods_store, client):
    ds = cdrate.open(methods_store)
    save(ds.delta.median("seed").rename("typical"), methods_store, mode="a")
    assert run(methods_store, client, grid=GRID).done.all()
    assert xr.open_zarr(methods_store).attrs["name"] == "small"  # the attributes are back
    grid = {
        "n": 100,
        "m": 2,
        "method": ["cd"],
        "seeds": 1,
        "kernel": ["metropolis", "gibbs-random"],
    }
    run(methods_store, client, grid=grid)
    typical = cdrate.open(methods_store).typical
    xr.testing.assert_equal(typical.sel(kernel="gibbs-random", drop=True), ds.delta.median("seed"))
    assert typical.sel(kernel="metropolis").isnull().all()


def test_results_written_back_in_another_order_are_damage(store):
    without_dask(Toy(), store)
    save(cdrate.open(store).sortby("n", ascending=False), store, mode="a")
    assert "n/c/0" in cdrate.status(store)["damaged"]
    with pytest.raises(cdrate.DamagedStoreError):
        cdrate.open(store)
    assert without_dask(Toy(), store) == 40
    assert_uninterrupted(store)


def by_letter(store, kinds):
    grid = {"kind": kinds, "seeds": 2}
    study = cdrate.Study(experiment="function", function=lambda rng, kind: ord(kind), grid=grid)
    return cdrate.run(study, store, workers=0, progress=False)


def test_what_is_made_from_a_run_lands_under_its_own_labels(store):
    by_letter(store, ["a", "c"])
    value = by_letter(store, ["a", "b", "c"]).value
    save(xr.Dataset({"twice": 2 * value, "thrice": 3 * value}), store, mode="a")
    assert cdrate.status(store)["damaged"] == []
    by_letter(store, ["c", "b", "a", "d"])
    ds = cdrate.open(store).drop_sel(kind="d")
    assert (ds.twice == 2 * ds.value).all() and (ds.thrice == 3 * ds.value).all()


def test_an_addition_in_another_order_is_put_right_or_set_apart(store):
    value = by_letter(store, ["b", "c", "a"]).value.sortby("kind")
    save(xr.Dataset({"twice": 2 * value}), store, mode="a")
    by_letter(store, ["b", "c", "a"])
    ds = cdrate.open(store)
    assert (ds.twice == 2 * ds.value).all()
    save(xr.Dataset({"thrice": 3 * value}), store, mode="a")
    with pytest.warns(cdrate.CdrateWarning) as heard:
        by_letter(store, ["b", "c", "a"])
    assert any("nothing shows whether twice was" in str(each.message) for each in heard)
    assert cdrate.open(store).thrice.dims == ("kind_unknown_order", "seed")
