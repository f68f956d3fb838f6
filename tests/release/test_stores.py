"""Every store that a release wrote opens whole, fits and reports. It takes a new seed, if its numerics remain."""

import itertools
import json

import pytest
import xarray as xr

import cdrate
from builders import CODE, STORES, released_store, same_cells
from pinned import lazy_resampling

NAMES = sorted(path.stem for path in STORES.glob("*.zip"))
OWN_STEP = f"{CODE}/edited.py:heavy_ball"


def with_another_seed(dataset):
    """A store holds hashes of its code, so the code is named here."""
    tables = json.loads(dataset.attrs["study"])
    tables["grid"]["seeds"] += 1
    if "kernel" in tables["grid"]:
        tables["grid"]["kernel"] = ["gibbs-random", lazy_resampling]
    if dataset.attrs["name"] == "edited":
        tables["function"] = f"{CODE}/edited.py:run"
        tables["grid"]["method"] = ["mean", "huber"]
    if dataset.attrs["name"] == "own-optimizer":
        tables["optimizers"]["own"] = OWN_STEP
    if dataset.attrs["name"] == "own-estimator":
        tables["estimators"]["own"] = f"{CODE}/edited.py:shrunk"
        tables["estimators"]["run"]["optimizer"] = OWN_STEP
    return cdrate.Study(**tables)


def test_there_is_a_store_of_every_released_kind_in_each_format(tmp_path):
    stores = [released_store(name, tmp_path / name) for name in NAMES]
    found = {(each.cdrate_format, each.experiment) for each in map(xr.open_zarr, stores)}
    assert found >= set(itertools.product((1, 2), ("cd", "training", "spd-rate")))
    assert found >= {(2, "estimators"), (2, "function")}


@pytest.mark.parametrize(
    "name", [name for name in NAMES if name.startswith(("format", "own", "edited"))]
)
def test_a_released_store_opens_fits_reports_and_grows(name, store, client, cli):
    old = xr.open_zarr(released_store(name, store)).compute()
    if "method" in old.dims and old.cdrate_format == 1:
        old.coords["algorithm"] = ("method", old["method"].values.astype(object))
    if "p" in old.dims:
        old.coords["param_name"] = cdrate.open(store)["param_name"]
    opened = cdrate.open(store)
    if "fault" not in opened:  # whose values are withheld
        same_cells(old, opened[list(old)])
    assert cdrate.status(store)["damaged"] == []
    assert json.loads(cli("fit", store, "--json").stdout)
    assert "<h2>Methods" in cdrate.report(store).read_text()

    study = with_another_seed(old)
    if old.numerics == 1 and old.experiment in ("cd", "training"):
        with pytest.raises(cdrate.InputError, match="numerics that are gone"):
            cdrate.run(study, store, client, progress=False)
        return
    assert cdrate.plan(study, store)["to_do"] == old.done.size // old.sizes["seed"]
    grown = cdrate.run(study, store, client, progress=False)
    same_cells(old, grown[list(old)])
    assert grown.sizes["seed"] == old.sizes["seed"] + 1 and (grown.status == 1).all()
    newest = {dim: grown[dim].values.tolist()[-1] for dim in grown.done.dims}
    assert cdrate.replay(store, newest, study)["matches"]
