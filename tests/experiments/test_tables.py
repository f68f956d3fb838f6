"""Results that were made elsewhere, as a tidy table."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cdrate


@pytest.fixture
def frame():
    index = pd.MultiIndex.from_product(
        [["none", "ridge"], [100, 1000, 10_000], range(1, 41)], names=["method", "n", "rep"]
    )
    rows = index.to_frame(index=False)
    return rows.assign(error=np.random.default_rng(0).lognormal(0, 0.3, 240) / rows["n"] ** 0.5)


def read(table, **options):
    return cdrate.from_table(table, seed="rep", values="error", **options)


def test_a_table_has_no_bound_even_after_arithmetic(frame):
    ds = read(frame.sample(frac=1, random_state=0))
    assert ds.error.sel({"method": "ridge", "n": 1000, "seed": 2}) == frame["error"][161]
    for data, slope in ((ds, -0.5), (ds.error**2, -1)):
        table = cdrate.fit_rate(data)
        assert set(table["verdict"]) == {"slope-only"}
        assert list(table["slope"]) == pytest.approx([slope] * 2, rel=0.08)


@pytest.mark.parametrize(
    "save",
    [
        lambda frame, path: frame.to_csv(path := path / "a.csv") or path,
        lambda frame, path: (
            frame.to_csv(path := path / "a.csv", sep=";", decimal=",", index=False) or path
        ),
        lambda frame, path: (
            frame.to_csv(path := path / "a.txt", sep="\t", encoding="utf-16", index=False) or path
        ),
        lambda frame, path: frame.to_excel(path := path / "a.xlsx", index=False) or path,
        lambda frame, path: frame.to_parquet(path := path / "a.parquet") or path,
        lambda frame, path: frame.set_index(["method", "n"]),
        lambda frame, path: frame.astype(str),
        lambda frame, path: frame.assign(n=[f"{n:,}".replace(",", "\xa0") for n in frame["n"]]),
    ],
)
def test_files_as_people_save_them(frame, save, tmp_path):
    frame.loc[[5, 6], "error"] = np.nan, np.inf
    xr.testing.assert_allclose(read(save(frame, tmp_path)), read(frame), rtol=1e-14)


def test_duplicate_and_missing_replicates_are_named(frame):
    with pytest.raises(
        cdrate.InputError, match="method = none, n = 100, rep = 4 has duplicates, in rows 3, 240"
    ):
        read(pd.concat([frame, frame[3:4]], ignore_index=True))
    with pytest.warns(
        cdrate.CdrateWarning, match=r"1 replicate \(method = none, n = 1000, rep = 6\)"
    ):
        ds = read(frame.drop(45))
    assert "(1 run)" in cdrate.fit_rate(ds)["note"][0]


def test_job_numbers_serve_as_replicates(frame):
    np.testing.assert_array_equal(read(frame.assign(rep=range(240))).error, read(frame).error)


def test_columns_that_are_not_what_they_seem(frame):
    timed = frame.assign(time=np.linspace(0, 1, 240))
    with pytest.raises(cdrate.InputError, match="column 'time' has 240 values"):
        read(timed)
    xr.testing.assert_equal(read(timed, exclude="time"), read(frame))
    typo = frame.astype({"error": object})
    typo.loc[9, "error"] = "0.o3"
    with pytest.raises(cdrate.InputError, match=r"row 9, column 'error': '0\.o3' is not a number"):
        read(typo)
    with pytest.raises(cdrate.InputError, match=r"row 2, column 'n'.*unnamed"):
        read(frame.assign(n=frame["n"].where(frame.index != 2)))


def test_the_commands_take_a_table(frame, cli, tmp_path):
    frame.to_csv(tmp_path / "runs.csv", index=False)
    flags = ["runs.csv", "--seed", "rep", "--values", "error"]
    assert "agrees with n^(-1/2)" in " ".join(cli("fit", *flags, "--bound", "-1/2").stdout.split())
    asked = ["--table", "difference-method", "--reference", "ridge", "--json"]
    printed = pd.DataFrame(json.loads(cli("fit", *flags, *asked).stdout))
    expected = cdrate.table(read(frame), "difference-method", reference="ridge")
    pd.testing.assert_frame_equal(printed, expected, check_dtype=False)
    means = frame.groupby(["method", "n"])["error"].mean()
    np.testing.assert_allclose(expected["difference"], means["none"] - means["ridge"])
    assert cli("plot", *flags, "--format", "png", "--target", "0.02").exit_code == 0
    assert (tmp_path / "runs/sample-size.png").exists()
    assert cli("report", *flags).exit_code == 0
    assert "falls as n grows" in (tmp_path / "runs/report.html").read_text()
