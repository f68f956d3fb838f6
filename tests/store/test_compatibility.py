"""Stores outlive the code: a later release adds settings, variables and numerics, and corrects faults."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cdrate
from builders import released_store, same_cells
from cdrate.engine.experiment import Experiment, Outcome
from cdrate.experiments.kind import Kind, Reading
from cdrate.experiments.registry import KINDS
from cdrate.rates.fit import Claim
from cdrate.store.layout import OK, PENDING, Axis, Layout, Variable
from cdrate.store.migrations import FAULTS, RETIRED, Fault
from pinned import lazy_resampling

VALUE = Variable("value", "the result")
COUNT = Variable("count", "a later whole number", dtype="int64")
SIDES = Variable("sides", "a later vector", ("side",))
LEGS = Variable("legs", "legs run", dtype="int64")


@dataclass
class Release:
    """What one release of the kind "ageing" has."""

    numerics: int = 1
    has_scale: bool = False
    has_shift: bool = False
    later_variables: tuple = ()
    is_faulty: bool = False
    continues: bool = False


class Ageing(Experiment):
    def __init__(self, release, grid):
        self.is_faulty = release.is_faulty
        scales = grid.get("scale", [1])
        scale = [Axis("scale", "scale", scales, len(scales) > 1, default=1)] * release.has_scale
        self.layout = Layout(
            "ageing",
            release.numerics,
            {"shift": grid.get("shift", 0)} if release.has_shift else {},
            (*scale, Axis("n", "size", grid["n"]), Axis("seed", "seed", range(grid["seeds"]))),
            (Axis("side", "side", ["left", "right"]),) * (SIDES in release.later_variables),
            (VALUE, *release.later_variables, *[LEGS] * release.continues),
            progress="legs" if release.continues else None,
            fixed_defaults={"shift": 0} if release.has_shift else {},
        )

    @property
    def goal(self):
        return 2 if self.layout.progress else 0

    def cost(self, point):
        return 1e-6

    def compute(self, point, earlier=None):
        value = point.get("scale", 1) * (point["seed"] + self.layout.numerics) / point["n"]
        value += 100 * (self.is_faulty and point["n"] == 4)
        legs = 1 + (earlier["legs"] if earlier else 0)
        values = {"value": earlier["value"] if earlier else value, "legs": legs}
        values |= {"count": point["seed"], "sides": [-value, value]}
        own = {each.name: values[each.name] for each in self.layout.variables}
        return Outcome(own, PENDING if legs < self.goal else OK)


@pytest.fixture
def install(monkeypatch):
    def install(**features):
        release = Release(**features)

        class AgeingKind(Kind):
            name = "ageing"
            tables = ("grid",)

            def read(self, tables, root_seed, folder):
                grid = tables["grid"]
                return Reading(lambda: Ageing(release, grid), {"grid": grid})

            def tables_of_cell(self, layout, study, point):
                return {"grid": study["grid"]}

            def claim(self, about):
                return Claim(("value",), "n", "median", -1)

        monkeypatch.setitem(KINDS, "ageing", AgeingKind())

    install()
    return install


def ageing(top=(), **grid):
    return cdrate.Study(experiment="ageing", grid={"n": [1, 2, 4], "seeds": 2} | grid, **dict(top))


@pytest.fixture
def run(store, client):
    return lambda study, **flags: cdrate.run(study, store, client, progress=False, **flags)


def test_an_added_setting_has_its_default_in_an_older_store(install, run, store, computed):
    old = run(ageing())
    install(has_scale=True, has_shift=True)
    assert cdrate.replay(store, {"n": 2, "seed": 1})["matches"]
    for changed, shown in (({"scale": [3]}, "scale was 1"), ({"shift": 2}, "shift was 0")):
        with pytest.raises(cdrate.InputError, match=shown):
            run(ageing(**changed))
    assert cdrate.plan(ageing(), store)["to_do"] == 0
    assert cdrate.plan(ageing(scale=[0.5, 1]), store)["to_do"] == 6
    same_cells(old, run(ageing()))
    swept = run(ageing(scale=[0.5, 1]))
    assert computed() == 12
    same_cells(old, swept.sel(scale=1, drop=True))
    np.testing.assert_array_equal(swept.value.sel(scale=0.5), old.value / 2)


def test_an_added_variable_is_missing_for_old_cells(install, run, store, computed):
    old = run(ageing())
    install(later_variables=(COUNT, SIDES))
    assert cdrate.replay(store, {"n": 2, "seed": 1})["matches"]
    grown = run(ageing(seeds=3))
    assert computed() == 9
    same_cells(old, grown[list(old)])
    np.testing.assert_array_equal(grown["count"].sel(n=2), [np.nan, np.nan, 2])
    np.testing.assert_array_equal(grown.sides.sel(n=2, side="left"), [np.nan, np.nan, -1.5])
    assert json.loads(grown.history)["added"] == ["sides", "count"]
    assert all(cdrate.replay(store, {"n": 2, "seed": seed})["matches"] for seed in range(3))
    install()  # the older release, on a colleague's machine
    again = run(ageing(seeds=4))
    np.testing.assert_array_equal(again["count"].sel(n=2), [np.nan, np.nan, 2, np.nan])


def test_a_store_of_retired_numerics_is_returned_and_takes_no_cell(
    install, run, store, monkeypatch
):
    old = run(ageing())
    install(numerics=2)
    monkeypatch.setattr("cdrate.store.migrations.RETIRED", RETIRED | {("ageing", 1)})
    same_cells(old, run(ageing()))
    same_cells(old, run(ageing({"numerics": 1})))
    assert cdrate.plan(ageing(), store)["to_do"] == 0
    for adding in (
        lambda: run(ageing(seeds=3)),
        lambda: run(ageing(), redo={"n": 1}),
        lambda: cdrate.plan(ageing(seeds=3), store),
    ):
        with pytest.raises(
            cdrate.InputError, match=r"numerics that are gone.*choose another store"
        ):
            adding()
    replayed = cdrate.replay(store, {"n": 1, "seed": 0})
    assert not replayed["matches"] and replayed["environment_changes"] == ["numerics 1 against 2"]
    with pytest.raises(cdrate.InputError, match="numerics: only version 2"):
        run(ageing({"numerics": 1}), overwrite=True)

    latest = run(ageing(), overwrite=True)
    assert cdrate.status(store)["numerics"] == 2 and list(latest.value.sel(n=1)) == [2, 3]
    install(numerics=1)
    same_cells(latest, cdrate.open(store))
    for refused in (lambda: run(ageing()), lambda: cdrate.replay(store, {"n": 1, "seed": 0})):
        with pytest.raises(cdrate.InputError, match="of a newer cdrate"):
            refused()


@pytest.mark.parametrize("continues", [False, True])
def test_wrong_values_read_as_nan_until_a_run_computes_them(
    install, run, store, continues, monkeypatch
):
    install(is_faulty=True, continues=continues)
    run(ageing())
    fault = Fault("large_n", "n = 4 was off", lambda ds, layout: ds.n == 4)
    monkeypatch.setitem(FAULTS, "ageing", (fault,))
    install(continues=continues)
    status = cdrate.status(store)
    assert status["flagged"] == [{"fault": "n = 4 was off", "cells": 2}]
    assert status["pending"] == cdrate.plan(ageing(), store)["to_do"] == 2
    with pytest.warns(cdrate.CdrateWarning, match="in 2 cells, n = 4 was off") as caught:
        old = cdrate.open(store)
    assert len(caught) == 1 and old.value.sel(n=4).isnull().all() and not old.done.sel(n=4).any()
    assert list(cdrate.rate_curve(xr.open_zarr(store))["n"]) == [1, 2]

    run(ageing(seeds=1))  # only the cells that the study names
    assert cdrate.status(store)["flagged"][0]["cells"] == 1
    mended = run(ageing(seeds=3))
    assert list(mended.value.sel(n=4)) == [0.25, 0.5, 0.75] and not mended.fault.any()
    assert cdrate.status(store)["flagged"] == []


def test_the_released_store_in_which_exact_ascent_ran_cd(store, client, computed, cli):
    released_store("format-1-exact-own-kernel", store)
    stored = xr.open_zarr(store).compute()
    tables = json.loads(stored.study)
    tables["grid"]["kernel"] = ["gibbs-random", lazy_resampling]
    touched = {"method": "exact", "kernel": "lazy_resampling"}
    with pytest.warns(cdrate.CdrateWarning, match="in 2 cells.*into another store") as caught:
        old = cdrate.open(store)
    assert len(caught) == 1 and old.fault.sel(touched).all() and old.fault.sum() == 2
    assert old.theta_bar.sel(touched).isnull().all() and int(old.delta.isnull().sum()) == 2
    np.testing.assert_array_equal(
        old.delta.sel({"method": "cd"}), stored.delta.sel({"method": "cd"})
    )
    assert "Flagged, 2" in cli("status", store).stdout
    cli("export", store, "--out", "cells.csv")
    assert pd.read_csv("cells.csv")["delta"].isna().sum() == 2
    again = cdrate.run(cdrate.Study(**tables), store, client)
    assert int(again.delta.isnull().sum()) == 2 and computed() == 0
