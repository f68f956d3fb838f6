"""Users' own tables for a paper: the measures of a simulation study, and any DataFrame in LaTeX."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy

import cdrate


@pytest.fixture
def means():
    """Means of three standard normals, for which only Student's interval covers 95%."""
    draws = np.random.default_rng(0).normal(size=(4000, 3))
    frame = pd.DataFrame({"b": draws.mean(axis=1), "se": scipy.stats.sem(draws, axis=1)})
    reach = scipy.stats.t.ppf(0.975, 2) * frame["se"]
    return frame.assign(low=frame["b"] - reach, high=frame["b"] + reach)


def test_intervals_from_degrees_of_freedom_or_from_their_ends(means):
    ds = cdrate.from_table(means, values=list(means))
    normal, student, own = (
        cdrate.performance(ds, "B", 0, **given).iloc[0]
        for given in ({"se": "se"}, {"se": "se", "df": 2}, {"lower": "low", "upper": "high"})
    )
    assert normal["coverage"] == pytest.approx(0.811, abs=0.02)
    assert student["coverage"] == own["coverage"] == pytest.approx(0.95, abs=0.01)
    assert own["power"] == pytest.approx(1 - own["coverage"])


def test_infinite_values_count(means):
    means.loc[:999, ["b", "se"]] = 10, np.inf
    ds = cdrate.from_table(means, values=list(means))
    alone, with_se = (cdrate.performance(ds, "b", 0, **se).iloc[0] for se in ({}, {"se": "se"}))
    assert alone["bias"] == with_se["bias"] == pytest.approx(2.5, abs=0.03)
    assert with_se["model_se"] == np.inf and with_se["lost"] == 0
    assert (
        cdrate.performance(
            ds.where(ds.b < 10, np.inf).assign(done=ds.done, status=ds.status), "b", 0
        )["mse"][0]
        == np.inf
    )


def test_the_command_and_the_report_have_the_measures(means, cli, tmp_path):
    means[["b", "se"]].to_csv(tmp_path / "runs.csv", index=False)
    flags = ["runs.csv", "--estimate", "b", "--truth", "0", "--se", "se", "--df", "2"]
    (row,) = json.loads(cli("fit", *flags, "--table", "performance", "--json").stdout)
    assert row["coverage"] == pytest.approx(0.95, abs=0.01)
    assert cli("report", *flags).exit_code == 0
    assert "debiased_coverage" in (tmp_path / "runs/report.html").read_text(encoding="utf-8")


def test_a_study_may_ask_for_the_measures(store):
    study = cdrate.Study(
        experiment="function",
        function=lambda rng, mu: mu + 1 + rng.normal() / 100,
        grid={"mu": [0, 5], "seeds": 10},
        performance={"estimate": "value", "truth": "mu"},
    )
    ds = cdrate.run(study, store, workers=0, progress=False)
    assert cdrate.table(ds, "performance")["bias"].tolist() == pytest.approx([1, 1], abs=0.02)


def test_booktabs_keeps_an_index_and_two_levels_and_leaves_gaps_empty():
    long = pd.DataFrame({"method": ["ridge", "lasso"] * 2, "n": [50, 50, 250, 250]})
    long["bias"] = pd.array([0.3, 0.4, 0.1, None], "Float64")
    text = cdrate.booktabs(long.pivot(index="n", columns="method", values=["bias"]))
    assert r"\multicolumn{1}{c}{} & \multicolumn{2}{c}{bias} \\ \cmidrule(lr){2-3}" in text
    assert r"n & lasso & ridge \\" in text
    assert r"${250}$ &  & " in text
    assert "\nlasso & " in cdrate.booktabs(long.groupby("method")[["bias"]].mean())


def test_booktabs_writes_greek_letters_and_relations_as_commands():
    text = cdrate.booktabs(pd.DataFrame({"method": ["\u03bb \u2265 1", "Müller"]}), "At \u03b1.")
    assert text.isascii()
    assert r"\ensuremath{\lambda} \ensuremath{\geq} 1" in text
