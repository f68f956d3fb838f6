"""Function studies from end to end: grids, growth, refusals, replay, fits and reports."""

import math
import tomllib

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import cdrate
from builders import CODE, released_store, same_cells
from cdrate.api.merging import merge
from cdrate.api.outputs import view_of
from cdrate.store.layout import NOT_REQUESTED, OK


def study(function, grid, **keys):
    return cdrate.Study(experiment="function", function=function, grid=grid, **keys)


def mean_error(rng, n, width=1.0, law="normal"):
    return {"error": width * rng.normal() / math.sqrt(n), "pair": rng.random(2)}


def test_settings_of_every_sort_arrive_as_they_were_written(run_function, store):
    def sorts(rng, n, count: int, rate, method, flag, fixed):
        types = [type(each) for each in (n, count, rate, method, flag, fixed)]
        assert types == [int, int, float, str, bool, float]
        return n + count + rate + len(method) + 1000 * flag + fixed

    grid = {"n": [1e2, 1e1], "count": np.array([2.0]), "rate": [1.0, 0.5], "method": ["zz", "a"]}
    ds = run_function(sorts, grid | {"flag": [True, False], "fixed": 0.25, "seeds": 1})
    assert ds.value.dims == ("n", "count", "rate", "method", "flag", "seed")
    assert (ds.status == OK).all()
    plain = xr.open_zarr(store, chunks=None)
    assert plain.value.sel(n=100, rate=0.5, algorithm="zz", flag=True).item() == 1104.75


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"function": 3}, "function: 3 is not a function"),
        ({"function": lambda n: 0}, "first argument must be the random generator"),
        ({"function": lambda rng, n, seed: 0}, "it gets no seed"),
        ({"function": lambda rng, n, m: 0}, "grid.m: missing"),
        ({"grid": {"n": 1, "widht": 1, "seeds": 1}}, "grid.widht: .*did you mean 'width'"),
        ({"grid": {"n": 1}}, "grid.seeds: missing"),
        ({"grid": {"n": 1, "seed": 3}}, "did you mean 'seeds'"),
        ({"grid": {"n": 1, "done": 1, "seeds": 1}}, "grid.done: every store has its own"),
        ({"grid": {"n": 1, "a/b": 1, "seeds": 1}}, "cannot name a folder"),
        ({"grid": {"n": [1, "a"], "seeds": 1}}, "grid.n: it mixes"),
        ({"grid": {"n": [1, 1.0], "seeds": 1}}, "duplicate"),
        ({"grid": {"n": [[1, 2]], "seeds": 1}}, "list names"),
        ({"grid": {"n": [None], "seeds": 1}}, "not a number, text or a switch"),
        ({"grid": {"n": [math.nan], "seeds": 1}}, "not finite"),
        ({"grid": {"n": 1, "seeds": 1, "paired": ["n"]}}, "move it above"),
        ({"paired": ["m"]}, "paired: 'm' is not a setting"),
        ({"returns": ["done"]}, "returns: every store"),
        ({"returns": {"a": 0}}, "returns.a: 0 is too small"),
        ({"fit": {"along": "width"}}, "fit.along: 'width' is not a list of numbers"),
        ({"fit": {"bound": "a third"}}, "fit.bound: 'a third' is not a slope"),
        ({"fit": {"bound": "1/0"}}, "not a slope"),
        ({"fit": {"statistic": "mode"}}, "fit.statistic: statistic 'mode' is not known"),
        ({"fit": {"of": "eror"}}, "fit.of: the function returns no 'eror'; did you mean 'error'"),
        ({"precision": {"half_width": 0.1, "max_seeds": 99}}, r"precision: .*add a \[fit\]"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_mistakes_are_named(keys, message, store):
    with pytest.raises(cdrate.InputError, match=message):
        usual = {"function": mean_error, "grid": {"n": [1, 2, 3], "seeds": 10}}
        cdrate.plan(study(**usual | keys), store)


def test_pairing_shares_random_numbers_and_nothing_else_does(run_function):
    grid = {"n": [1, 4], "width": [0.5, 2.0], "seeds": 5}
    ds = run_function(mean_error, grid, paired=["width"])
    np.testing.assert_allclose(ds.error.sel(width=2.0), 4 * ds.error.sel(width=0.5))
    assert len(np.unique(ds.pair.sel(width=2.0))) == 2 * 5 * 2


def test_a_store_grows_in_every_direction_and_no_cell_changes(run_function, store, tmp_path):
    first = run_function(mean_error, {"n": [10, 1000], "seeds": 3})
    wider = {"width": [0.5, 1], "n": [10, 100, 1000], "law": ["t", "normal"], "seeds": 4}
    assert cdrate.plan(study(mean_error, wider, paired="width"), store)["done"] == 6
    grown = run_function(mean_error, wider, paired="width")
    same_cells(first, grown.sel(width=1, law="normal", drop=True))
    afresh = run_function(mean_error, wider, tmp_path / "afresh.zarr", paired="width")
    same_cells(afresh, grown.transpose(*afresh.pair.dims))
    again = run_function(mean_error, {"n": [10, 1000], "seeds": 5})
    np.testing.assert_array_equal(again.error[:, :3], first.error)
    assert (cdrate.open(store).status.sel(width=0.5, seed=4) == NOT_REQUESTED).all()
    with pytest.raises(cdrate.InputError, match=r"paired\.width was true and is now false"):
        run_function(mean_error, wider)


def test_a_new_label_may_bring_a_new_variable_and_an_unchecked_resume_calls_nothing(
    run_function, tmp_path
):
    log = str(tmp_path / "calls")

    def branching(rng, way):
        with open(log, "a") as file:
            file.write(way)
        return {way: 1}

    run_function(branching, {"way": ["a"], "seeds": 2})
    ds = run_function(branching, {"way": ["a", "b"], "seeds": 2})
    np.testing.assert_array_equal(ds.b[:, 0], [np.nan, 1])
    calls = (tmp_path / "calls").read_text()
    same_cells(ds, run_function(branching, {"way": ["a", "b"], "seeds": 2}, spot_checks=False))
    assert (tmp_path / "calls").read_text() == calls


def test_a_store_refuses_what_would_change_its_cells(run_function):
    def make(scale):
        return lambda rng, n, fixed, **more: scale

    grid = {"n": [1, 2], "fixed": 3, "seeds": 2}
    run_function(make(1.0), grid)
    for scale, changes, keys, message in [
        (2.0, {}, {}, "code.scale was 1.0 and is now 2.0"),
        (1.0, {"fixed": 4}, {}, "grid.fixed was 3 and is now 4"),
        (1.0, {"extra": [1, 2]}, {}, "grid.extra was not set"),
        (1.0, {"n": ["few"]}, {}, "the store has numbers here, and this study text"),
        (1.0, {}, {"root_seed": 1}, "root_seed was 0"),
        (1.0, {}, {"paired": "n"}, "paired.n was false"),
        (1.0, {}, {"returns": {"value": 2}}, "it is a number in the store"),
    ]:
        with pytest.raises(cdrate.InputError, match=message):
            run_function(make(scale), grid | changes, **keys)
    assert run_function(make(1.0), grid | {"fixed": [3, 4]}).sizes["fixed"] == 2
    assert (run_function(make(2.0), grid, options={"overwrite": True}).value == 2).all()


def test_shards_merge_into_the_whole(run_function, tmp_path):
    grid = {"n": [10, 100], "law": ["a", "b"], "seeds": 5}
    parts = [tmp_path / f"part-{k}.zarr" for k in (1, 2)]
    for k, part in enumerate(parts, start=1):
        run_function(mean_error, grid, part, options={"shard": (k, 2)})
    same_cells(run_function(mean_error, grid), merge(tmp_path / "whole.zarr", parts))


def test_replay_needs_the_study_and_matches(run_function, store):
    def timed(rng, n, flag):
        import time

        return {"x": rng.normal(size=2) + np.random.normal(), "seconds": time.time()}  # noqa: NPY002

    grid = {"n": [1.5, 2], "flag": [False, True], "seeds": 3}
    run_function(timed, grid)
    cell = {"n": "2", "flag": "true", "seed": 2}
    assert cdrate.replay(store, cell, study(timed, grid))["matches"] is True
    with pytest.raises(cdrate.InputError, match="a store holds no code"):
        cdrate.replay(store, cell)


def test_the_fit_finds_a_known_rate_and_precision_adds_seeds(run_function):
    def error(rng, size, K):
        return K * rng.normal() * size ** (-1 / 3)

    fit = {"statistic": "rms", "bound": "-1/3"}
    grid = {"size": [10, 100, 1000, 10_000], "K": [2.0], "seeds": 20}
    precision = {"half_width": 0.02, "max_seeds": 2000}
    ds = run_function(error, grid, fit=fit | {"along": "size"}, precision=precision)
    (row,) = cdrate.fit_rate(ds).itertuples()
    assert ds.sizes["seed"] > 20 and row.slope_high - row.slope_low <= 0.04
    assert abs(row.slope + 1 / 3) < 4 * row.slope_se
    assert row.constant == pytest.approx(2, rel=0.25)
    assert (row.verdict, row.bound, row.K_) == ("matches-bound", -1 / 3, 2.0)
    for statistic in ("median", "mean"):
        (signed,) = cdrate.fit_rate(ds, statistic=statistic).itertuples()
        assert signed.verdict == "inconclusive" and "negative values" in signed.note


def test_the_summary_agrees_with_scipy(run_function):
    def mixed(rng, mean, way):
        draw = rng.normal(mean)
        if draw > mean + 1.5:
            raise ValueError("too far")
        return {"x": draw, "rare": draw < -9, "hit": draw > mean, "gap": draw if draw > 0 else None}

    ds = run_function(mixed, {"mean": [0, 1], "way": ["a", "b"], "seeds": 60}, paired=["mean"])
    view = view_of(ds)
    tables = {table.name: table.frame for table in view.tables()}
    rows = tables["summary"].set_index(["variable", "mean_", "way"]).sort_index()
    x = ds.x.sel(mean=0, way="b").dropna("seed").values
    assert 0 < len(x) < 60
    row = rows.loc["x", 0, "b"]
    interval = stats.ttest_1samp(x, 0).confidence_interval()
    expected = [len(x), x.mean(), stats.sem(x), *interval, np.median(x), 0]
    assert row[
        ["runs", "mean", "se", "low", "high", "median", "missing"]
    ].tolist() == pytest.approx(expected)
    for name, hits in (("hit", (x > 0).sum()), ("rare", 0)):
        exact = stats.binomtest(int(hits), len(x)).proportion_ci()
        assert rows.loc[name, 0, "b"][["low", "high"]].tolist() == pytest.approx(list(exact))
    assert rows.loc["gap", 0, "b"]["missing"] == (x <= 0).sum()
    assert [each.subject for each in view.findings() if "no value" in str(each.details)] == ["gap"]
    paired = tables["difference-mean"].query("variable == 'x'")
    np.testing.assert_allclose(paired[["difference", "se"]], [[1, 0]] * 2, atol=1e-12)
    with pytest.raises(cdrate.InputError, match=r"no \[fit\] table; name the variable"):
        cdrate.fit_rate(ds)


@pytest.mark.parametrize(
    "tables",
    [
        "[grid]\nseeds = 8",
        '[grid]\nway = ["<b>$x$", "=1+1"]\nflag = [true, false]\nseeds = 1',
        '[grid]\nn = [1, 10, 100]\nway = ["a", "b"]\nseeds = 8\n[fit]\nof = "size"\nbound = -0.5',
    ],
    ids=["only seeds", "no numbers", "a fit"],
)
def test_every_command_serves_a_store_without_its_code(tables, write, cli, shared_workers):
    code = write(
        "own.py",
        """
        def run(rng, n=1, **more):
            return {"size": rng.random() / n, "grid": [[1, 2]], "long": rng.random(100)}
        """,
    )
    write("own.toml", f'experiment = "function"\nfunction = "own.py:run"\n{tables}')
    assert "to do" in cli("plan", "own.toml").output
    assert "size" in cli("run", "own.toml").output
    code.unlink()
    for command in (
        ["status"],
        ["fit", "--of", "size"],
        ["export", "--variable", "grid"],
        ["export"],
    ):
        assert cli(command[0], "results/own.zarr", *command[1:]).exit_code == 0
    page = cdrate.report("results/own.zarr").read_text()
    assert "Monte Carlo standard error" in page and "grid[0, 1]" in page and "<b>$" not in page
    assert len(pd.read_csv("results/own/cells.csv")) == cdrate.status("results/own.zarr")["ok"]


def test_a_mean_that_does_not_exist_is_doubted(run_function):
    def tails(rng, row):
        return {
            "cauchy": rng.standard_cauchy(),
            "normal": rng.normal(),
            "rare": rng.random() < 0.01,
        }

    findings = view_of(run_function(tails, {"row": range(10), "seeds": 100})).findings()
    assert [each.subject for each in findings if "far too small" in str(each.details)] == ["cauchy"]


def test_a_store_of_the_first_version_opens_replays_and_grows(client, store):
    """It pins the hash of users' code too: if that changes, their stores refuse to grow."""
    released_store("function", store)
    old = cdrate.open(store)
    for cell in ({"n": 10, "way": "up", "seed": 0}, {"n": 100, "way": "down", "seed": 2}):
        values = cdrate.replay(store, cell, CODE / "function.toml")["values"]
        np.testing.assert_array_equal(values["theta"], old.theta.sel(cell))
        assert values["error"] == pytest.approx(old.error.sel(cell).item(), rel=1e-12)
    tables = tomllib.loads((CODE / "function.toml").read_text())
    tables["function"] = f"{CODE / 'kept.py'}:run"
    tables["grid"] |= {"spread": [1.0, 3.0], "seeds": 4}
    grown = cdrate.run(cdrate.Study(**tables), store, client, progress=False)
    same_cells(old, grown.sel(spread=1.0, drop=True))
    assert (grown.status == OK).all()
