"""Job arrays: shards of a study, and `merge`."""

import itertools
import json
import shutil

import numpy as np
import pytest
import xarray as xr

import cdrate
from builders import run, same_cells, study, tables, write_study
from cdrate import merge
from cdrate.store.shards import Shard
from toy import Toy

TRAINING = {
    "experiment": "training",
    "data": {"name": "bars-and-stripes", "size": 2, "rows": 10},
    "model": {"family": "rbm", "hidden": 2},
    "grid": {"seeds": 3},
    "methods": {"sgd": {"optimizer": "sgd", "eta": 0.1}},
}


@pytest.mark.parametrize(
    ("sizes", "seeds", "among"), [(8, 1000, 8), (8, 1, 8), (7, 333, 10), (1, 3, 5)]
)
def test_shards_cover_each_cell_once_and_share_the_costly_ones(sizes, seeds, among):
    layout = Toy(n=range(1, sizes + 1), seeds=seeds).layout
    masks = np.array([Shard(number + 1, among).cells(layout) for number in range(among)])
    assert (masks.sum(axis=0) == 1).all()
    at_largest_n = masks[:, -1].sum(axis=1)
    assert at_largest_n.max() <= max(1, 1.2 * seeds / among)


def test_merged_shards_equal_one_run(store, client, scheduler, cli, tmp_path, computed):
    path = write_study(tmp_path / "study.toml", grid__seeds=5)
    whole = cdrate.run(path, tmp_path / "whole.zarr", client, progress=False)
    computed()
    printed = cli("run", path, "--shard", "1/3", "--scheduler", scheduler)
    assert printed.exit_code == 0 and "cdrate merge" in printed.stdout
    for shard in ((2, 3), "3/3"):
        cdrate.run(path, None, client, shard=shard, progress=False)
    assert computed() == 10
    first, second, third = (f"results/small-part-{number}.zarr" for number in (1, 2, 3))

    assert cli("merge", store, first, third).exit_code == 1
    assert cdrate.status(store)["pending"] == cdrate.status(second)["done"] > 0
    assert xr.open_zarr(store).state == "partial"
    assert cli("merge", store, store, second, first).exit_code == 0
    same_cells(whole, cdrate.open(store))

    overlapping = merge(tmp_path / "again.zarr", [third, first, first, store, second])
    xr.testing.assert_identical(overlapping, whole.assign_attrs(state="complete"))
    cdrate.run(path, store, client, progress=False)
    assert computed() == 0


def test_parts_of_other_grids_are_joined_by_label(store, client, tmp_path):
    old = tmp_path / "old.zarr"
    run(old, client, grid__seeds=3)
    other = {"grid__n": [1000], "schedules__slow": {"eta0": 1.0}}
    run(tmp_path / "part.zarr", client, **other)
    merged = merge(store, [old, tmp_path / "part.zarr"])
    assert list(merged.n) == [100, 1000, 10_000] and int(merged.done.sum()) == 14
    assert cdrate.status(store)["pending"] == 0
    for part in (cdrate.open(old), cdrate.open(tmp_path / "part.zarr")):
        same_cells(part, merged[list(part)])
    assert len(json.loads(merged.theory)["groups"]) == 2


def test_a_result_beats_a_failure_and_damage_is_left_out(store, client, tmp_path):
    (tmp_path / "own.py").write_text(
        "import os\ndef rate(t):\n"
        f"    assert t != 4100 or os.path.exists({str(tmp_path / 'mended')!r})\n    return 1 / t\n"
    )
    changes = {"schedules": {"own": "own.py:rate"}, "cd__steps": 5000, "grid__seeds": 1}
    path = write_study(tmp_path / "study.toml", **changes)
    cdrate.run(path, tmp_path / "failed.zarr", client, progress=False)
    (tmp_path / "mended").touch()
    good = cdrate.run(path, tmp_path / "good.zarr", client, progress=False)
    broken = shutil.copytree(tmp_path / "good.zarr", tmp_path / "broken.zarr")
    (broken / "delta/c/0/0/0/0").unlink()
    with pytest.warns(cdrate.CdrateWarning, match="are left out"):
        assert (merge(store, [tmp_path / "failed.zarr", broken]).status == 3).all()
    same_cells(good, merge(store, [tmp_path / "good.zarr", tmp_path / "failed.zarr"]))


def test_training_shards_merge_and_go_on(store, client, tmp_path):
    def train(path, epochs, **options):
        longer = cdrate.Study(**TRAINING, training={"epochs": epochs})
        return cdrate.run(longer, path, client, progress=False, **options)

    parts = [tmp_path / f"{number}.zarr" for number in (1, 2)]
    train(parts[0], 1, shard="1/2")
    train(parts[1], 2, shard="2/2")
    assert list(merge(store, parts).epochs_done.values.ravel()) == [1, 2, 2]
    timings = ["seconds", "total_seconds"]
    whole = train(tmp_path / "whole.zarr", 2).drop_vars(timings)
    same_cells(whole, train(store, 2).drop_vars(timings))


def test_refusals(store, client, tmp_path):
    for name, changes in (("a", {}), ("b", {"root_seed": 1})):
        cdrate.run(study(**changes), tmp_path / name, client, shard="1/20", progress=False)
    with pytest.raises(
        cdrate.InputError, match=r"other settings than .*root_seed was 0 and is now 1"
    ):
        merge(store, [tmp_path / "a", tmp_path / "b"])
    with pytest.raises(cdrate.InputError, match="other settings"):
        merge(tmp_path / "a", [tmp_path / "b"])
    for parts, message in (([], "no parts"), ([tmp_path / "absent"], "no cdrate store here")):
        with pytest.raises(cdrate.InputError, match=message):
            merge(store, parts)
    for shard in ("0/3", "4/3", "3", "1/2/3", (1.5, 2)):
        with pytest.raises(cdrate.InputError, match="K from 1 to N"):
            cdrate.run(study(), store, shard=shard)
    precise = tables(
        grid={"n": [10, 100, 1000], "m": 1, "seeds": 10},
        precision={"half_width": 0.1, "max_seeds": 20},
    )
    with pytest.raises(cdrate.InputError, match=r"\[precision\].*without shard="):
        cdrate.run(cdrate.Study(**precise), store, shard="1/2")
    assert not store.exists()
    assert not cdrate.run(
        study(), store, shard="20/20", progress=False
    ).done.any()  # no cell is left


def scaled(store, shard=None, **grid):
    function = lambda rng, n, w=1.0: w * rng.normal()  # noqa: E731
    study = cdrate.Study(experiment="function", function=function, grid=grid | {"seeds": 4})
    return cdrate.run(study, store, workers=0, progress=False, shard=shard).value


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_parts_that_growth_would_accept_merge_in_any_order(order, tmp_path):
    grids = [{"n": [1, 2], "w": [2.0]}, {"w": [3.0], "n": [1, 2]}, {"n": [1, 2]}]
    for number, grid in enumerate(grids):
        scaled(tmp_path / f"{number}.zarr", **grid)
    merged = cdrate.merge(tmp_path / "all.zarr", [tmp_path / f"{number}.zarr" for number in order])
    whole = scaled(tmp_path / "whole.zarr", n=[1, 2], w=[1.0, 2.0, 3.0])
    assert merged.value.transpose(*whole.dims).equals(whole)
    assert scaled(tmp_path / "all.zarr", n=[1, 2, 3]).notnull().all()


def test_a_value_that_no_study_asks_for_any_more_is_not_pending(tmp_path):
    scaled(tmp_path / "1.zarr", "1/2", n=[1, 2, 3])
    for number in (1, 2):
        scaled(tmp_path / f"{number}.zarr", (number, 2), n=[1, 2])
    cdrate.merge(tmp_path / "all.zarr", [tmp_path / "1.zarr", tmp_path / "2.zarr"])
    assert cdrate.status(tmp_path / "all.zarr")["pending"] == 0


def test_a_float_never_rounds_a_long_whole_label(store):
    scaled(store, n=1, w=[2**53 + 1])
    for grid in ([0.5], [0.5, 2**53 + 1]):
        with pytest.raises(cdrate.InputError, match=r"9007199254740993.* would round"):
            scaled(store, n=1, w=grid)
