"""Reading a store runs nothing, and writing loses nothing."""

import contextlib
import json
import os
import pickle
import stat

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cdrate
from builders import released_store, study


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def grow(store, df, **options):
    grid = {"n": [10, 100], "df": df, "seeds": 3}
    function = cdrate.Study(
        experiment="function", function=lambda rng, n, df: rng.normal(), grid=grid
    )
    return cdrate.run(function, store, workers=0, progress=False, **options)


@pytest.mark.parametrize("name", ["fvbm", "gibbs-random"])
def test_a_file_that_a_store_names_is_never_run(name, store, write, tmp_path):
    cdrate.run(study(fit={"loss": "kl"}), store, workers=0, progress=False)
    write("sent.py", "open('ran', 'w').close()")
    for file in (store / "zarr.json", store / "done/cdrate.json"):
        file.write_text(file.read_text().replace(f'\\"{name}\\"', '\\"sent.py:thing\\"'))
    with pytest.raises(cdrate.InputError, match="names the code"):
        cdrate.replay(store, {"n": 100, "seed": 0})
    for read in (
        cdrate.status,
        cdrate.table,
        cdrate.report,
        lambda path: cdrate.dataset(path, n=9, seed=0),
    ):
        with contextlib.suppress(cdrate.InputError):
            read(store)
    assert not (tmp_path / "ran").exists()


def test_a_saved_copy_is_never_unpickled(store, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    cdrate.open(released_store("format-2", tmp_path / "old"))[["delta"]].to_zarr(
        store, zarr_format=2
    )
    metadata = json.loads((store / "n/.zarray").read_text()) | {"compressor": {"id": "pickle"}}
    (store / "n/.zarray").write_text(json.dumps(metadata))
    (store / "n/0").write_bytes(pickle.dumps(Marker()))
    with pytest.raises(cdrate.InputError, match="pickles"):
        cdrate.open(store)
    assert not (tmp_path / "ran").exists()


@pytest.mark.linux
def test_no_output_replaces_an_input(cli, write, tmp_path):
    runs = pd.DataFrame({"seed": range(6), "error": [1.0, 2, 3, 4, 5, 6]}).to_csv(index=False)
    table = write("summary.csv", runs)
    (tmp_path / "link.html").symlink_to(table)
    store = released_store("format-2", tmp_path / "s.zarr")
    for command in (
        ("fit", table, "--values", "error", "--out", "."),
        ("report", table, "--values", "error", "--out", "link.html"),
        ("export", store, "--format", "csv", "--out", store / "zarr.json"),
    ):
        with pytest.raises(cdrate.InputError, match="input"):
            cli(*command)
    with pytest.raises(cdrate.InputError, match="this is an input"):
        cdrate.report(cdrate.from_table(table, seed="seed", values="error"), table)
    assert table.read_text() == runs and not cdrate.status(store)["damaged"]


@pytest.mark.linux
def test_a_file_that_is_written_again_keeps_its_permissions_and_its_links(cli, tmp_path):
    store = released_store("format-2", tmp_path / "s.zarr")
    (tmp_path / "private.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("private.csv")
    cli("export", store, "--out", "link.csv")
    assert (tmp_path / "link.csv").is_symlink() and mode(tmp_path / "private.csv") == 0o600
    assert "delta" in (tmp_path / "private.csv").read_text()


@pytest.mark.linux
@pytest.mark.parametrize(("folders", "files"), [(0o700, 0o600), (0o2775, 0o664)])
def test_a_store_that_grows_keeps_its_permissions_and_its_links(folders, files, store, tmp_path):
    grow(tmp_path / "real", 5)
    store.symlink_to("real")
    (store / "value").rename(tmp_path / "elsewhere")
    (store / "value").symlink_to(tmp_path / "elsewhere")
    for path in (store, *store.rglob("*")):
        path.chmod(folders if path.is_dir() else files)
    assert grow(store, [5, 6]).value.notnull().all()
    assert store.is_symlink() and (store / "value").is_symlink()
    assert {mode(path) for path in store.rglob("*")} == {folders, files}


@pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")
@pytest.mark.parametrize("change", [{"df": [5, 6]}, {"df": 5, "overwrite": True}], ids=str)
def test_a_stale_reader_of_a_users_whole_numbers_gets_an_error(change, store):
    ds = grow(store, 5)
    xr.Dataset({"count": (ds.value.dims, np.full(ds.value.shape, 7))}).to_zarr(store, mode="a")
    earlier = xr.open_zarr(store)
    grow(store, **change)
    with pytest.raises((RuntimeError, ValueError)):
        earlier["count"].load()
    now = cdrate.open(store)
    assert "count" not in now if "overwrite" in change else (now["count"].sel(df=5) == 7).all()
