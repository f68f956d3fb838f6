"""Tables whose settings are not crossed, whose replicates come in any form, and whose labels look like numbers."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cdrate

SIZES = (100, 400, 1600, 6400)


def runs(seeds=10, **settings):
    """Errors with the slope -1/2, for every combination of these settings."""
    settings = settings | {"n": SIZES, "seed": range(seeds)}
    frame = pd.DataFrame(itertools.product(*settings.values()), columns=list(settings))
    noise = np.random.default_rng(0).normal(1, 0.02, len(frame))
    return frame.assign(error=noise / frame["n"] ** 0.5)


def read(table, **options):
    return cdrate.from_table(table, values="error", **options)


def slopes(table, **options):
    return cdrate.fit_rate(read(table), **options)["slope"].tolist()


def halves(count):
    return pytest.approx([-0.5] * count, abs=0.03)


def saved(frame, path, **options):
    frame.to_csv(path / "runs.csv", index=False, **options)
    return path / "runs.csv"


def test_a_random_search_takes_the_room_of_its_table():
    configurations = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=[*"abc"])
    frame = runs(5, trial=range(30)).join(configurations, on="trial").drop(columns="trial")
    ds = read(frame)
    assert ds.error.size == len(frame)
    fits = cdrate.fit_rate(ds)
    assert fits["slope"].tolist() == halves(30)
    pd.testing.assert_frame_equal(fits[[*"abc"]], configurations)
    assert len(cdrate.fit_rate(ds, best_over=[*"abc"])) == 1
    assert cdrate.table(ds, "summary")[["a", "n"]].drop_duplicates().shape == (120, 2)


def test_options_that_only_some_methods_have(tmp_path):
    frame = pd.concat([runs(method=["ridge"], alpha=[0.1, 1.5]), runs(method=["ols"])])
    for table in (frame, saved(frame, tmp_path)):
        fits = cdrate.fit_rate(read(table))
        assert list(fits["method"] + fits["alpha"]) == ["ridge0.1", "ridge1.5", "olsNone"]


def test_methods_with_sizes_of_their_own_are_not_pooled():
    frame = runs(method=range(6))
    frame = frame.assign(
        n=frame["n"] + frame["method"], error=frame["error"] * 3 ** frame["method"]
    )
    assert slopes(frame) == halves(6)


def test_a_column_that_restates_others_is_a_coordinate():
    frame = runs(method=["a", "b"])
    frame.insert(0, "scenario", frame.groupby(["method", "n"]).ngroup() + 1)
    frame["family"] = frame["method"].str.upper()
    ds = read(frame)
    assert ds.error.dims == ("method", "n", "seed")
    assert ds.scenario.dims == ("method", "n")
    assert slopes(frame) == halves(2)
    assert len(cdrate.compare_rates(ds, across="METHOD")) == 1


def test_degrees_of_freedom_beside_h_without_replicates():
    frame = pd.DataFrame(itertools.product([1, 2], 0.5 ** np.arange(2, 8)), columns=["degree", "h"])
    frame["dofs"] = (frame["degree"] / frame["h"]) ** 2
    frame["error"] = frame["h"] ** (frame["degree"] + 1)
    assert slopes(frame, along="h") == pytest.approx([2, 3])
    assert slopes(frame, along="dofs") == pytest.approx([-1, -1.5])
    assert slopes(frame, along="h", against="dofs") == pytest.approx([-1, -1.5])


def test_scattered_points_give_a_joint_fit_and_no_other(tmp_path):
    size, tokens = 10 ** np.random.default_rng(0).uniform(7, 10, (2, 40))
    frame = pd.DataFrame({"N": size, "D": tokens, "error": 30 * size**-0.04 * tokens**-0.08})
    assert slopes(frame, along=["n", "d"]) == pytest.approx([-0.04, -0.08])
    with pytest.raises(cdrate.InputError, match="'D' changes with N"):
        slopes(frame, along="N")
    assert cdrate.report(read(frame), tmp_path / "report.html", along=["N", "D"]).exists()


@pytest.mark.parametrize("dropped", [[], ["seed"]])
def test_a_timestamp_is_refused_by_name(dropped):
    frame = runs().drop(columns=dropped)
    frame["started"] = pd.date_range("2024-01-01", periods=len(frame), freq="s")
    with pytest.raises(cdrate.InputError, match="'started' has 40 values, which splits the runs"):
        read(frame)


def test_a_column_of_replicates_is_no_setting():
    frame = runs()
    with pytest.raises(cdrate.InputError, match="'Rep' looks like replicates"):
        read(frame.rename(columns={"seed": "Rep"}))
    with pytest.warns(cdrate.CdrateWarning, match="'i' is taken for a setting"):
        read(frame.rename(columns={"seed": "i"}))
    assert read(frame.drop(columns="seed")).sizes["seed"] == 10


def test_random_seeds_that_methods_share_stay_paired():
    frame = runs(method=["a", "b"])
    frame["seed"] = np.tile(np.random.default_rng(0).integers(2**31, size=40), 2)
    frame["error"] = np.tile(frame["error"][:40], 2)
    ds = read(frame.sample(frac=1, random_state=0))
    assert ds.sizes["seed"] == 10
    assert (ds.error.diff("method") == 0).all()
    assert not cdrate.performance(ds, "error", 0)["lost"].any()


def test_every_other_seed_at_the_largest_size_loses_no_run():
    frame = runs(20).query("n < 6400 or seed % 2 == 0")
    fit = cdrate.fit_rate(read(frame)).iloc[0]
    assert fit["attempted"] == fit["used"] == 70


def test_failed_rows_are_lost_runs():
    frame = runs(20).assign(Status="FINISHED")
    frame.loc[frame.index[-8:], ["error", "Status"]] = 0.9, "FAILED"
    with pytest.warns(cdrate.CdrateWarning, match="marks 8 runs as failed"):
        fit = cdrate.fit_rate(read(frame), statistic="mean").iloc[0]
    assert [fit["slope"]] == halves(1) and fit["failed"] == 8
    retried = pd.concat([frame, runs(20)[-8:].assign(Status="FINISHED")])
    xr.testing.assert_equal(read(retried), read(runs(20)))
    with pytest.raises(cdrate.InputError, match="'odd' does not say whether the run failed"):
        read(frame.replace({"FAILED": "odd"}))
    by_slurm = frame.rename(columns={"Status": "State"})
    xr.testing.assert_equal(read(by_slurm.replace({"FAILED": "OUT_OF_MEMORY"})), read(frame))
    with pytest.raises(cdrate.InputError, match="does not say whether the run failed"):
        read(by_slurm.replace({"FAILED": "CANCELLED by 1000"}))


def mixed_results(rng, n, version):
    if n == 100 and rng.random() < 0.2:
        raise ValueError("unlucky")
    return {"error": abs(rng.normal()) / n**0.5, "other": rng.random()}


@pytest.mark.filterwarnings("ignore::cdrate.CdrateWarning")
@pytest.mark.parametrize("name", ["cells.csv", "cells.parquet"])
def test_an_export_gives_the_same_fit(store, cli, tmp_path, name):
    grid = {"version": ["1.9", "1.10"], "n": SIZES, "seeds": 30}
    study = cdrate.Study(experiment="function", function=mixed_results, grid=grid)
    ds = cdrate.run(study, store, workers=0, progress=False)
    assert cli("export", str(store), "--out", name).exit_code == 0
    pd.testing.assert_frame_equal(
        cdrate.fit_rate(read(tmp_path / name)), cdrate.fit_rate(ds, "error")
    )


@pytest.mark.parametrize(
    "labels", [["64,64", "32,16", "64"], ["1.9", "1.10"], ["3", "8", "None"], ["007", "7"]]
)
def test_labels_stay_as_written(labels, tmp_path):
    frame = runs(option=labels)
    for table in (frame, saved(frame, tmp_path)):
        assert read(table)["option"].values.tolist() == labels


def test_sizes_as_people_write_them(tmp_path):
    frame = runs()
    assert slopes(frame.assign(n=[f"1/{n}" for n in frame["n"]])) == pytest.approx([0.5], abs=0.03)
    assert slopes(saved(frame.assign(n=[f"{n:,}" for n in frame["n"]]), tmp_path)) == halves(1)
    with pytest.raises(cdrate.InputError, match="'big' is none"):
        slopes(frame.replace({"n": {6400: "big"}}), along="n")
    rounded = frame["n"] / 1000 * np.where(frame["seed"] % 2, 1, 1 + 4e-16)
    for sizes in (rounded, rounded.where(frame["seed"] < 5, rounded.astype("float32"))):
        assert read(frame.assign(n=sizes))["n"].values.tolist() == [0.1, 0.4, 1.6, 6.4]


def test_names_match_in_any_letter_case(cli, tmp_path):
    saved(runs(method=["a", "b"]).rename(columns=str.upper), tmp_path)
    flags = ["runs.csv", "--values", "error", "--along", "n", "--bound", "method=a=-1/2"]
    fits = json.loads(cli("fit", *flags, "--json").stdout)
    assert [fit["verdict"] for fit in fits] == ["matches-bound", "slope-only"]
    assert cli("plot", *flags, "--hue", "method", "--format", "png").exit_code == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("n seed error time\n10 1 0.3 40\n10 2   41\n", "row 3 has 3 cells for 4 columns"),
        ("n,seed,error,time\n10,1,0.3,40\n10,2,41\n", "row 3 has 3 cells for 4 columns"),
        ("n,seed,error\n10,1,0.3\n10,2,0,4\n10,3,0.5\n", "row 3 has more values"),
        ("cells error\n4 0.25 -\n16 0.0625 2.00\n", "more values than the header"),
        (
            "cells error H1\n1 0.25 - 0.5 -\n4 0.0625 2.00 0.25 1.00\n",
            "more values than the header",
        ),
    ],
)
def test_no_row_is_shifted(text, words, tmp_path):
    (tmp_path / "runs.txt").write_text(text)
    with pytest.raises(cdrate.InputError, match=words):
        read(tmp_path / "runs.txt")


def test_a_stata_file(tmp_path):
    frame = runs(method=["a", "b"])
    frame.to_stata(tmp_path / "runs.dta", write_index=False)
    xr.testing.assert_equal(read(tmp_path / "runs.dta"), read(frame))


def random_design(rng):
    """Some configurations, each with its own sizes and replicates."""
    grid = list(itertools.product(["a", "b", "c"], [0.1, 0.2, 0.5], [1, 4]))
    has_own_sizes, seeds = rng.random() < 0.5, rng.choice(["numbered", "random", "none"])
    curves = {}
    for at in rng.choice(len(grid), rng.integers(1, 5), replace=False):
        sizes = (
            np.sort(rng.choice(np.arange(10, 5000), 4, replace=False)) if has_own_sizes else SIZES
        )
        errors = rng.lognormal(0, 0.05, (4, 6)) * np.array(sizes)[:, None] ** -rng.uniform(0.3, 1)
        curves[grid[at]] = xr.DataArray(errors, {"n": list(sizes), "seed": range(6)}, name="error")
    parts = [
        curve.to_dataframe().reset_index().assign(method=method, rate=rate, depth=depth)
        for (method, rate, depth), curve in curves.items()
    ]
    frame = pd.concat(parts, ignore_index=True)
    if seeds == "random":
        frame["seed"] = rng.integers(2**31, size=len(frame))
    return frame.drop(columns=["seed"] if seeds == "none" else []), curves


@pytest.mark.parametrize("number", range(24))
def test_any_small_design_in_any_row_order_gives_the_same_fits(number, tmp_path):
    rng = np.random.default_rng(number)
    frame, curves = random_design(rng)
    shuffled = frame.sample(frac=1, random_state=number)[list(rng.permutation(frame.columns))]
    first, second = (
        cdrate.fit_rate(read(table)).set_index(["method", "rate", "depth"]).sort_index()
        for table in (frame, saved(shuffled, tmp_path))
    )
    pd.testing.assert_frame_equal(first, second, check_like=True)
    assert (first["used"] == first["attempted"]).all()
    for labels, curve in curves.items():
        line = np.polyfit(np.log(curve["n"]), np.log(curve.median("seed")), 1)[0]
        assert first["overall_slope"][labels] == pytest.approx(line)


@pytest.mark.parametrize(("label", "words"), [("Ridge.", "may be a typo"), ("Total", "is no run")])
def test_a_stray_label_is_refused(label, words):
    frame = runs(method=["ridge"])
    frame.loc[39, "method"] = label
    with pytest.raises(cdrate.InputError, match=f"row 39, column 'method'.*{words}"):
        read(frame)


def test_a_name_that_stands_twice_can_be_excluded(tmp_path):
    file = tmp_path / "orders.csv"
    rows = [f"1/{2**k},{4.0**-k},2,{2.0**-k},1" for k in range(1, 5)]
    file.write_text("\n".join(["h,L2,rate,H1,rate", *rows]))
    with pytest.raises(cdrate.InputError, match="'rate' stands twice; exclude it"):
        cdrate.from_table(file, values=["L2", "H1"])
    fits = cdrate.fit_rate(cdrate.from_table(file, values=["L2", "H1"], exclude="rate"))
    assert list(fits["slope"]) == pytest.approx([2, 1])
