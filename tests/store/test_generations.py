"""Never another cell's numbers: old readers, stale drivers, and stores copied or moved during a run."""

import itertools
import shutil
import threading

import numpy as np
import pytest
import xarray as xr
import zarr
import zarrs  # noqa: F401

import cdrate
from builders import experiment_of, study
from cdrate.store.location import LocalFolder, locate
from cdrate.store.request import Request
from cdrate.store.writer import hold
from toy import Toy, assert_uninterrupted, cheap, compute_batch, without_dask


def commit(writer, experiment, cells):
    (cell, *_) = cells
    results = compute_batch(experiment, np.array(cells), writer.earlier(cell)).results
    writer.commit([results])


def begin(writer, experiment, **options):
    request = Request(experiment.layout, {"name": "toy"}, experiment.goal, **options)
    writer.prepare(request, dict, overwrite=False)


@pytest.mark.parametrize("chunk_cells", [1, 4, 4096])
def test_a_dataset_from_before_any_growth_never_gives_other_cells(store, monkeypatch, chunk_cells):
    monkeypatch.setattr("cdrate.store.grid.CHUNK_CELLS", chunk_cells)
    steps = [
        {"n": (10, 1000), "seeds": [1, 2]},
        {"n": (10, 1000), "seeds": [1, 2, 3, 4]},
        {"n": (100,), "seeds": [1]},
        {"n": (5,), "seeds": [1, 2]},
        {"n": (5,), "seeds": [0]},
        {"n": (7, 8), "seeds": [5, 6], "overwrite": True},  # the first shape again
    ]
    readers = []
    outcomes = set()
    for step in steps:
        without_dask(Toy(step["n"], step["seeds"]), store, step.get("overwrite", False))
        for reader in readers:
            for n, seed in itertools.product(reader.n.values[:2], reader.seed.values[:2]):
                try:
                    value = float(reader.value.sel(n=n, seed=seed))
                except (OSError, RuntimeError, ValueError):
                    outcomes.add("error")
                    continue
                assert np.isnan(value) or value == cheap(n, seed)
        readers.append(xr.open_zarr(store, chunks=None))
    assert "error" in outcomes


def test_adding_seeds_costs_no_further_checksum(store):
    for seeds in (2, 3, 50):
        without_dask(Toy(seeds=seeds), store)
    assert (store / "value/zarr.json").read_text().count("crc32c") == 1


@pytest.mark.parametrize("sizes", [(10, 100, 1000), (10, 1000)], ids=["grown", "same"])
@pytest.mark.parametrize("suspended_at", ["value/", "done/"])
def test_a_driver_that_wakes_within_a_commit_does_no_unseen_harm(
    store, monkeypatch, sizes, suspended_at
):
    monkeypatch.setattr("cdrate.store.grid.CHUNK_CELLS", 20)
    monkeypatch.setattr("cdrate.store.lock._is_running", lambda record: False)  # it seems dead
    write = LocalFolder.write
    is_armed = threading.Event()

    def suspending(folder, key, data):
        if key.startswith(suspended_at) and is_armed.is_set():
            is_armed.clear()
            without_dask(Toy(sizes), store)  # another driver takes over, and finishes
        write(folder, key, data)

    monkeypatch.setattr(LocalFolder, "write", suspending)
    with hold(locate(store), print) as stale, pytest.raises(cdrate.RunError):
        begin(stale, Toy())
        is_armed.set()
        commit(stale, Toy(), [20, 21, 22])
        commit(stale, Toy(), [23])

    found = cdrate.status(store)
    assert found["damaged"] or found["pending"] or found["done"] < 20 * len(sizes)
    if found["damaged"]:
        with pytest.raises(cdrate.DamagedStoreError):
            cdrate.open(store).value.load()
    assert 0 < without_dask(Toy(sizes), store) <= 20
    assert_uninterrupted(store)


@pytest.mark.parametrize("older", ["value", "status", "reason"])
@pytest.mark.parametrize("retrying", [False, True])
def test_a_copy_with_a_newer_done_is_noticed_and_mended(store, tmp_path, older, retrying):
    copy = tmp_path / "elsewhere/copy.zarr"
    with hold(locate(store), print) as writer:
        begin(writer, Toy())
        commit(writer, Toy(faults={1: "raise"}), range(40) if retrying else [0])
        shutil.copytree(store / older, copy / older)
        begin(writer, Toy(), retry_failed=True)
        commit(writer, Toy(), [1])
    shutil.copytree(store, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns(older))
    assert cdrate.status(copy)["damaged"] == [f"{older}/c/0/0"]
    if older != "reason":  # which is read only where a cell failed
        with pytest.raises(cdrate.DamagedStoreError, match="older than `done` says"):
            cdrate.open(copy).value.load()
    with pytest.warns(cdrate.CdrateWarning, match="computed again"):
        without_dask(Toy(), copy)
    assert_uninterrupted(copy)
    assert cdrate.status(store)["damaged"] == []


def test_a_copy_with_a_checkpoint_newer_than_its_curves_is_noticed(store, tmp_path):
    study = cdrate.Study(
        experiment="training",
        data={"name": "bars-and-stripes", "size": 2, "rows": 10},
        model={"family": "rbm", "hidden": 2},
        grid={"seeds": 1},
        methods={"sgd": {"optimizer": "sgd", "eta": 0.1}},
        training={"epochs": 3, "checkpoint_seconds": 0},
    )
    experiment = experiment_of(study)
    with hold(locate(store), print) as writer:
        begin(writer, experiment)
        commit(writer, experiment, [0])
        shutil.copytree(store, tmp_path / "copy.zarr")
        commit(writer, experiment, [0])
    assert cdrate.status(tmp_path / "copy.zarr")["damaged"] == []
    shutil.copytree(store / "checkpoint", tmp_path / "copy.zarr/checkpoint", dirs_exist_ok=True)
    damaged = cdrate.status(tmp_path / "copy.zarr")["damaged"]
    assert any(key.startswith("train_log_likelihood/") for key in damaged)


@pytest.mark.parametrize("options", [{}, {"redo": {"method": "sgd"}}, {"overwrite": True}])
def test_a_training_store_is_sound_when_its_cells_move_or_are_discarded(store, options):
    def train(seeds, **options):
        study = cdrate.Study(
            experiment="training",
            data={"name": "bars-and-stripes", "size": 2, "rows": 10},
            model={"family": "rbm", "hidden": 2},
            grid={"seeds": seeds},
            methods={"sgd": {"optimizer": "sgd", "eta": 0.1}},
            training={"epochs": 1},
        )
        return cdrate.run(study, store, workers=0, progress=False, **options)

    before = train([1, 2]).parameters
    reader = xr.open_zarr(store, chunks=None)
    after = train([0, 1, 2], **options)
    assert after.done.all() and cdrate.status(store)["damaged"] == []
    xr.testing.assert_equal(after.parameters.sel(seed=[1, 2]), before)
    with pytest.raises((OSError, RuntimeError, ValueError)):
        reader.epochs_done.load()


@pytest.mark.parametrize("with_its_parent", [False, True])
def test_a_store_that_is_moved_during_a_run_stops_it_and_stays_whole(tmp_path, with_its_parent):
    store = tmp_path / "results/cells.zarr"
    moved = tmp_path / "archive/cells.zarr"
    with hold(locate(store), print) as writer:
        begin(writer, Toy())
        commit(writer, Toy(), [0, 1, 2])
        if with_its_parent:
            shutil.move(store.parent, moved.parent)
            shutil.rmtree(moved.parent / ".cells.zarr.work")  # its driver is this live process
        else:
            shutil.move(store, moved)
        with pytest.raises(cdrate.RunError, match=r"was moved.*store="):
            commit(writer, Toy(), [3])
        with pytest.raises(FileNotFoundError):  # as if it had moved within the commit
            writer.folder.write("value/c/0/0", b"")
    assert not store.exists()
    assert without_dask(Toy(), moved) == 37
    assert_uninterrupted(moved)


def test_a_lost_root_is_restored(store):
    without_dask(Toy(), store)
    (store / "zarr.json").write_text('{"attrib')
    assert cdrate.status(store)["damaged"] == ["zarr.json"] and cdrate.open(store).done.all()
    assert without_dask(Toy(), store) == 0
    assert_uninterrupted(store)


def test_windows_waits_for_a_reader_to_let_go(tmp_path, monkeypatch):
    refusals = [PermissionError("in use")] * 2
    replace = cdrate.store.location.os.replace

    def grudging(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    with monkeypatch.context() as patch:
        patch.setattr("os.replace", grudging)
        patch.setattr("sys.platform", "win32")
        LocalFolder(tmp_path).write("file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


def test_macos_flushes_the_drives_cache(tmp_path, monkeypatch):
    asked = []
    with monkeypatch.context() as patch:
        patch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
        patch.setattr("fcntl.fcntl", lambda descriptor, command: asked.append(command))
        patch.setattr("sys.platform", "darwin")
        LocalFolder(tmp_path).write("file", b"new")
    assert asked == [51]


@pytest.mark.slow
def test_a_reader_from_before_a_new_dimension_never_reads_zeros(store):
    def grow(grid, cd):
        cd = {"boundary": "freeze", "radius": 1.5, "steps": None, "burn_in": None} | cd
        keys = {
            "grid": {"n": [3, 100], "m": 1, "seeds": 3} | grid,
            "schedules": {"s": {"eta0": 2.0}},
        }
        given = {key: value for key, value in cd.items() if value is not None}
        return cdrate.run(study(**keys, cd=given), store, progress=False)

    first = grow({}, {"steps": 120})
    readers = [xr.open_zarr(store, chunks=None)]
    grow({"steps": [120, 200]}, {})
    readers.append(xr.open_zarr(store, chunks=None))
    grow({"steps": [120, 200], "averaging": ["weighted", "uniform"]}, {})
    grow({"steps": [120, 200], "averaging": ["weighted", "uniform"], "seeds": 4}, {})
    for reader, name in itertools.product(readers, ("freezes", "status", "done")):
        with pytest.raises(ValueError, match="checksum"):
            reader[name].load()
    latest = xr.open_zarr(store, chunks=None).sel(steps=120, averaging="weighted", seed=slice(2))
    assert first.freezes.any() and (latest.freezes == first.freezes).all()
    assert cdrate.status(store)["damaged"] == []


@pytest.mark.filterwarnings("ignore")
def test_a_decoder_that_ignores_surplus_checksums_refuses_a_whole_chunk_of_other_cells(
    store, monkeypatch
):
    monkeypatch.setattr("cdrate.store.grid.CHUNK_CELLS", 8)
    readers = []
    for n in (100, 10, 5):
        without_dask(Toy([n], 8), store)
        for reader in readers[:1]:  # which reads whole chunks: it checks no others
            with pytest.raises(Exception, match="size"):
                reader.value.sel(n=100).load()
        with zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"}):
            readers.append(xr.open_dataset(store, engine="zarr", cache=False))
        assert readers[-1].value.sel(n=100, seed=3) == cheap(100, 3)
