"""Results keep their labels, and skipped cells stay out of every count."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cdrate
from builders import CODE, released_store


def run(function, store, grid, options=None, **keys):
    study = cdrate.Study(experiment="function", function=function, grid=grid, **keys)
    return cdrate.run(study, store, progress=False, **options or {})


def by_label(array, dim, coordinate):
    return array.swap_dims({dim: coordinate}).drop_vars(dim).sortby(coordinate)


def faces(rng, n):
    throws = rng.choice(8, size=n, p=[0.5, 0.2, 0.1, 0.1, 0.05, 0.03, 0.01, 0.01])
    return {"count": pd.Series(throws).value_counts(), "plain": np.bincount(throws, minlength=8)}


@pytest.mark.parametrize("where", ["quick", "here", "cluster", "shards"])
def test_labels_that_come_late_and_in_any_order_find_their_places(where, store, client, tmp_path):
    grid = {"n": [2, 5], "seeds": 150}
    if where == "shards":
        parts = [tmp_path / f"{number}.zarr" for number in (1, 2)]
        for number, part in enumerate(parts, start=1):
            run(faces, part, grid, {"shard": (number, 2)})
        ds = cdrate.merge(store, parts)
    else:
        ds = run(
            faces, store, grid, {"here": {"workers": 0}, "cluster": {"client": client}}.get(where)
        )
    assert ds.count_index.values.tolist() == list(range(8)) and (ds.status == 1).all()
    for each in (ds, xr.open_zarr(store, chunks=None)):
        counts = by_label(each["count"], "count_index", "count_index_name")
        np.testing.assert_array_equal(counts.fillna(0), each.plain)
    assert cdrate.status(store)["damaged"] == []


def test_a_fair_coin_is_fair_in_the_store_and_the_summary(store):
    ds = run(f"{CODE}/labelled.py:shares", store, {"n": [25], "seeds": 200})
    summary = cdrate.table(ds, "summary").set_index("variable")
    assert np.allclose(summary["mean"][["share[left]", "share[right]"]], 0.5, atol=0.03)


@pytest.mark.parametrize("declared", [{}, {"returns": {"frame": [2, 2], "array": [2, 2]}}])
def test_frames_and_data_arrays_are_aligned_in_both_dimensions(declared, store):
    def tables(rng, n):
        frame = pd.DataFrame([[1, 2], [3, 4]], ["a", "b"], ["x", "y"])
        frame = frame.iloc[rng.permutation(2), rng.permutation(2)]
        array = xr.DataArray(frame, dims=["row", "column"])
        return {"frame": frame, "array": array.T if rng.random() < 0.5 else array}

    ds = run(tables, store, {"n": [1], "seeds": 30}, **declared)
    frame = by_label(
        by_label(ds.frame, "frame_index_0", "frame_index_0_name"),
        "frame_index_1",
        "frame_index_1_name",
    )
    array = (
        ds["array"]
        .swap_dims({ds.row.dims[0]: "row", ds.column.dims[0]: "column"})
        .sortby(["row", "column"])
    )
    assert (frame.values == [[1, 2], [3, 4]]).all()
    assert (array.transpose(..., "row", "column").values == [[1, 2], [3, 4]]).all()


def test_repeated_labels_are_told_apart_and_endless_ones_fail(store, tmp_path):
    twice = run(lambda rng, n: {"x": pd.Series([1, 2], ["a", "a"])}, store, {"n": 1, "seeds": 2})
    assert twice.x_index_name.values.tolist() == ["a", "a (2)"]
    endless = run(
        lambda rng, n: {"x": pd.Series([1], [rng.random()])},
        tmp_path / "endless.zarr",
        {"n": 1, "seeds": 300},
    )
    assert endless.done.all() and set(endless.x.sum("x_index").values[endless.status == 1]) == {1}
    assert set(endless.reason.values) <= {
        "",
        "its 'x' has ever new labels; give every cell the same, or return .to_numpy()",
    }


def test_a_trajectory_is_fitted_and_plotted_along_its_steps(store, cli):
    def averages(rng, width):
        steps = pd.Index([1000, 10, 100], name="t")
        means = np.cumsum(width * rng.normal(size=1000))[steps - 1] / steps
        return {"error": pd.Series(abs(means), steps), "square": pd.Series(means**2, steps)}

    fit = {"of": "error", "along": "t", "bound": -0.5}
    ds = run(averages, store, {"width": [1, 2], "seeds": 300}, fit=fit)
    assert set(cdrate.fit_rate(ds).verdict) == {"matches-bound"}
    assert np.allclose(cdrate.fit_rate(ds, "square", along="t").slope, -1, atol=0.12)
    assert cdrate.plot_rate(ds).get_xlabel() == "t"
    assert "as t grows" in cdrate.report(store).read_text()
    assert list(cdrate.fit_rate(ds, "error", along="width").t) == [1000, 10, 100]
    with pytest.warns(cdrate.CdrateWarning, match="left out error, square"):
        cli("export", store)
    cli("export", store, "--variable", "error", "--out", "error.csv")
    assert set(pd.read_csv("error.csv").t) == {10, 100, 1000}


def test_a_released_store_computes_again_what_may_be_scrambled(store, tmp_path):
    released_store("labelled-shares", store)
    old = cdrate.open(store)
    shares = f"{CODE}/labelled.py:shares"
    run(shares, store, {"n": [25], "seeds": 2})
    with pytest.warns(cdrate.CdrateWarning, match="in 10 cells, a Series") as caught:
        part = cdrate.open(store)
    assert len(caught) == 1 and cdrate.status(store)["pending"] == 10
    assert part.share[:, 2:].isnull().all() and part.share[:, :2].notnull().any()
    np.testing.assert_array_equal(part["first"], old["first"])
    mended = run(shares, store, {"n": [25], "seeds": 14})
    assert mended.share.equals(run(shares, tmp_path / "fresh.zarr", {"n": [25], "seeds": 14}).share)


def test_a_released_store_whose_labels_never_move_only_gains_them(store):
    released_store("labelled-trajectory", store)
    old = cdrate.open(store)
    again = run(f"{CODE}/labelled.py:trajectory", store, {"n": [25], "seeds": 12})
    assert "fault" not in again and list(again.t) == [1, 10, 100]
    np.testing.assert_array_equal(again.error, old.error)


def test_skipped_cells_are_in_no_count(store, cli, computed):
    def error(rng, n, p):
        if p >= n:
            raise cdrate.Skip("too few data")
        return abs(rng.normal()) / n

    grid = {"n": [10, 100, 1000, 10000], "p": [1, 50], "seeds": 30}
    ds = run(error, store, grid, fit={"along": "n"})
    found = cdrate.status(store)
    assert [found[key] for key in ("total", "done", "ok", "failed", "pending", "skipped")] == [
        210,
        210,
        210,
        0,
        0,
        30,
    ]
    assert ds.reason.sel(n=10, p=50, seed=0) == "skipped: too few data"
    for each in (ds, xr.open_zarr(store, chunks=None)):
        assert cdrate.rate_curve(each).runs.sum() == 210
        assert not cdrate.fit_rate(each).note.str.contains("lost|fail").any()
    cli("export", store, "--out", "cells.csv")
    assert len(pd.read_csv("cells.csv")) == 210
    study = cdrate.Study(experiment="function", function=error, grid=grid)
    assert [cdrate.plan(study, store)[key] for key in ("total", "done")] == [210, 210]
    computed()
    run(error, store, grid, {"retry_failed": True})
    assert computed() == 0
