"""Every store under fixtures/, which a release wrote, opens whole, fits, reports and takes a new seed."""

import itertools
import json
import shutil

import pytest
import xarray as xr

import cdrate
from builders import REPOSITORY, same_cells
from pinned import lazy_resampling

FIXTURES = sorted((REPOSITORY / "tests/fixtures").glob("*.zarr"))
FUNCTION = REPOSITORY / "tests/fixtures/function"


def with_another_seed(dataset):
    tables = json.loads(dataset.attrs["study"])
    tables["grid"]["seeds"] += 1
    if "kernel" in tables["grid"]:
        tables["grid"]["kernel"] = ["gibbs-random", lazy_resampling]
    return cdrate.Study(**tables)


def test_there_is_a_store_of_every_released_kind_in_each_format():
    stores = [*FIXTURES, FUNCTION / "function.zarr"]
    found = {(each.cdrate_format, each.experiment) for each in map(xr.open_zarr, stores)}
    assert found >= set(itertools.product((1, 2), ("cd", "training", "spd-rate")))
    assert found >= {(2, "estimators"), (2, "function")}


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_a_released_store_opens_fits_reports_and_grows(fixture, store, client, cli):
    shutil.copytree(fixture, store)
    old = xr.open_zarr(fixture).compute()
    if "method" in old.dims and old.cdrate_format == 1:
        old.coords["algorithm"] = ("method", old["method"].values.astype(object))
    if "p" in old.dims:
        old.coords["param_name"] = cdrate.open(store)["param_name"]
    same_cells(old, cdrate.open(store)[list(old)])
    assert cdrate.status(store)["damaged"] == []
    assert json.loads(cli("fit", store, "--json").stdout)
    assert "<h2>Methods" in cdrate.report(store).read_text()

    study = with_another_seed(old)
    assert cdrate.plan(study, store)["to_do"] == old.done.size // old.sizes["seed"]
    grown = cdrate.run(study, store, client, progress=False)
    same_cells(old, grown[list(old)])
    assert grown.sizes["seed"] == old.sizes["seed"] + 1 and (grown.status == 1).all()
    newest = {dim: grown[dim].values.tolist()[-1] for dim in grown.done.dims}
    assert cdrate.replay(store, newest, study)["matches"]
