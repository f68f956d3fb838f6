"""Figures, tables and the HTML report."""

import base64
import html
import re
import tomllib

import markupsafe
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import cdrate
from builders import REPOSITORY, run
from cdrate.api.outputs import view_of
from cdrate.experiments.study_text import study_text
from cdrate.reporting.figure_options import FigureOptions
from cdrate.reporting.look import Look
from cdrate.reporting.tables import Table
from cdrate.reporting.terminal import Findings
from cdrate.store.attributes import Description
from synthetic import SIZES, errors

HOSTILE = "_<script>$\\frac$ 50% & a|b"


@pytest.fixture(scope="module")
def page(_rate_store, tmp_path_factory):
    return cdrate.report(_rate_store, tmp_path_factory.mktemp("page") / "report.html").read_text()


def test_plot_writes_every_format_from_the_store_alone(cli, rate_store, tmp_path):
    cli("plot", rate_store, "--of", "delta")
    starts = {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}
    for name in ("rate", "trajectories", "compensated", "exceedance"):
        assert all(
            (tmp_path / f"rate/{name}.{kind}").read_bytes().startswith(start)
            for kind, start in starts.items()
        )


def test_the_rate_plot_marks_unconverged_groups(rate_store):
    ds, ax = cdrate.open(rate_store).sel(m=2), Figure().subplots()
    assert cdrate.plot_rate(ds, ax=ax) is ax and (ax.get_xscale(), ax.get_yscale()) == (
        "log",
        "log",
    )
    paper, tuned = (
        line for line in ax.lines if line.get_linestyle() == "None" and not line.get_alpha()
    )
    assert paper.get_markerfacecolor() == "white" != tuned.get_markerfacecolor()
    assert list(tuned.get_ydata()) == pytest.approx(
        ds.delta.sel(schedule="tuned").median("seed").values
    )
    legend = " ".join(text.get_text() for text in ax.get_legend().get_texts())
    assert all(part in legend for part in ("not converged", "theorem's bound", "predicted"))
    for plot in (cdrate.plot_compensated, cdrate.plot_exceedance, cdrate.plot_trajectories):
        assert plot(ds.sel(schedule="tuned"), ax=Figure().subplots()).lines


def test_the_report_is_self_contained_and_leads_with_the_verdict(page):
    assert {address[:5] for address in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:"}
    order = [
        page.index(part)
        for part in ("had not converged", "<img", "Run counts", "Assumptions", "<h2>Methods")
    ]
    assert order == sorted(order)


def test_a_partial_store_with_one_n_extra_dimensions_and_hostile_labels(store, client):
    grid = {"n": [100], "m": [1], "seeds": 2, "averaging": ["weighted", "uniform"]}
    ds = run(store, client, name="<i>x", grid=grid, schedules={HOSTILE: {"eta0": 1.0}})
    ds.done[1], ds.status[1] = False, 0
    page = cdrate.report(ds, store.with_suffix(".html")).read_text()
    assert "<script>" not in page and "<i>" not in page and "&lt;script&gt;" in page
    assert "the data is partial: 2 of 4" in page and "t n = 100 the median of delta" in page


def test_labels_stay_text_in_tables():
    table = Table(
        "t", "", "", pd.DataFrame({"label": [HOSTILE, "=A1", "1e3", "Mar-5", "1/t"], "slope": -0.5})
    )
    assert (
        r"\_\textless{}script\textgreater{}\$\textbackslash{}frac\$ 50\% \& a\textbar{}b & -0.5"
        in table.latex()
    )
    assert r"| \_\<script\>\$\\frac\$ 50% \& a\|b | -0.5 |" in table.markdown()
    assert table.csv().splitlines()[2:] == ["'=A1,-0.5", "'1e3,-0.5", "'Mar-5,-0.5", "1/t,-0.5"]


def test_every_table_can_be_written(cli, rate_store, tmp_path):
    cli("fit", rate_store, "--out", "tables")
    names = {"rates", "curve", "counts", "split", "exceedance", "compare-m", "audit", "horizon"}
    assert {f"{name}.{kind}" for name in names for kind in ("csv", "md", "tex")} <= {
        p.name for p in (tmp_path / "tables").iterdir()
    }
    printed = cli("fit", rate_store, "--table", "compare-m", "--format", "csv").stdout
    assert printed == (tmp_path / "tables/compare-m.csv").read_text()


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_terminal_and_the_page_open_with_the_finding(cli, rate_store, page):
    view = view_of(cdrate.open(rate_store))
    opening = " ".join(view.headline())
    assert (
        opening.startswith("With schedule = tuned, the median of delta")
        and opening.count(". ") == 2
    )
    assert "With schedule = paper, the runs had not converged (cause: horizon)" in opening
    assert [finding.subject for finding in view.findings()] == [
        "delta, schedule = tuned",
        "delta, schedule = paper",
        "delta_limit, all 4 groups",
    ]
    assert " ".join(cli("fit", rate_store).stdout.split()).startswith(opening)
    found = cdrate.findings(rate_store)
    assert found.sentences == view.headline() and len(found.table) == 8
    assert " ".join(repr(found).split()) == " ".join(cli("fit", rate_store).stdout.split())
    for sentence in found.sentences:
        assert f'<p class="lead">{markupsafe.escape(sentence)}</p>' in page.split("<h2>")[0]
        assert f"<p>{html.escape(sentence)}</p>" in found._repr_html_()


def test_six_hundred_groups_fit_on_a_screen():
    curves = [SIZES**-0.5, SIZES**-0.2, SIZES**-0.5 + 1e-3]
    data = xr.concat([errors(curves[at % 3], 10, seed=at) for at in range(600)], "setting")
    view = view_of(data.to_dataset(name="error"), statistic="mean")
    lines = Findings(view).text(100).splitlines()
    assert len(lines) <= 40 and "of 600 groups" in lines[0]


def test_a_flat_curve_is_called_level():
    data = errors(np.array([0.3, 0.16, 0.16, 0.16, 0.16, 0.16, 0.16]), 200, noise=0.05)
    assert legend_of(cdrate.plot_rate(data, ax=Figure().subplots()))[0] == "level at 0.16"
    assert np.isnan(cdrate.fit_rate(data)["floor_b"][0])


def test_points_that_are_infinite_or_left_out_are_marked_and_guides_keep_clear():
    data = errors(SIZES**-0.5, 20)
    data[0], data[1, 2:] = np.inf, np.nan
    ax = cdrate.plot_rate(data, ax=Figure().subplots())
    assert {"infinite", "left out of the line"} <= set(legend_of(ax)) and ax.get_xlim()[0] < 100
    for guide in (line for line in ax.lines if line.get_linestyle() in ("-.", ":")):
        x, y = guide.get_data()
        assert x[1] < 100 * x[0] and (y < x**-0.5 / 3).all()


@pytest.mark.parametrize("sizes", [[300, 400, 500], [300, 1000, 3000], [2e6, 3e6, 9e6]])
def test_short_axes_have_ticks(sizes):
    sizes = np.array(sizes, dtype=float)
    ax = cdrate.plot_rate(errors(sizes**-0.5, 20, sizes=sizes), ax=Figure().subplots())
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        assert sum(low <= tick <= high for tick in axis.get_majorticklocs()) >= 3


def test_trajectories_show_the_iterate_from_the_first_step(rate_store):
    ds = cdrate.open(rate_store).sel(schedule="tuned", m=2)
    assert (
        min(
            line.get_xdata()[0]
            for line in cdrate.plot_trajectories(ds, ax=Figure().subplots()).lines
        )
        == 1
    )
    cell = {"schedule": "tuned", "m": 2, "n": 1000, "seed": 3}
    path = (
        cdrate.replay(rate_store, cell, trajectory=True)["trajectory"]
        .filter(like="theta[")
        .to_numpy()
    )
    stored = ds.sel(n=1000, seed=3)
    np.testing.assert_array_equal(stored.theta_last, path[-1])
    distances = np.linalg.norm(path - ds.theta_true.values, axis=1)
    np.testing.assert_allclose(stored.iterate_distance, distances[ds.t - 1], rtol=1e-6)
    assert float(stored.delta_last) == pytest.approx(distances[-1])


def test_what_was_not_computed_gets_no_row_or_panel(store, client):
    view = view_of(run(store, client, cd__limits=False))
    assert list(view.table("rates").display["of"]) == ["delta"] and len(view.table().frame) == 2
    assert [len(sheet.series) for sheet in view.sheets() if sheet.series] == [1, 1, 1, 1]


def test_the_report_states_each_finding_once(rate_store, page):
    view = view_of(cdrate.open(rate_store))
    text = " ".join(page.split("<h2>Figures")[0].split())
    assert text.count("which holds and is not tight") == 1 and text.count("had not converged") == 1
    assert "this schedule needs a burn-in" in text and len(view.further_findings()) == 1
    curves = [SIZES**-0.1, SIZES ** -(1 / 3), SIZES**-0.8, SIZES**-0.5 + 0.01]
    view = view_of(
        xr.concat([errors(curve, 200) for curve in curves], "setting").to_dataset(name="error"),
        bound="-1/3",
    )
    stated = [bool(each.sentence) for each in view.further_findings()]
    assert (
        " ".join(view.headline()).count("With setting") == 2
        and sum(stated) == len(view.findings()) - 2 > 0
    )


def test_the_reports_study_file_is_the_same_study(rate_store, page, tmp_path):
    link = re.search(r'download="rate.toml" href="[^,]*,([^"]*)', page)
    (tmp_path / "again.toml").write_bytes(base64.b64decode(link[1]))
    plan = cdrate.plan(tmp_path / "again.toml", rate_store)
    assert plan["done"] == plan["total"] == 640


@pytest.mark.parametrize(
    "path", sorted((REPOSITORY / "studies").glob("*.toml")), ids=lambda path: path.stem
)
def test_a_shipped_study_is_read_back_once_its_code_is_named(path, tmp_path):
    stored = cdrate.Study.from_file(path).to_dict()
    references = iter(re.findall(r'"(\w+\.py:\w+)"', path.read_text()))
    text = re.sub(
        r'"YOUR_FILE.py:[\w-]+"',
        lambda _: f'"{path.parent / next(references)}"',
        study_text(Description(study=stored)),
    )
    (tmp_path / path.name).write_text(text)
    assert cdrate.Study.from_file(tmp_path / path.name).to_dict() == stored


def test_the_study_file_keeps_the_order_of_labels(store, client):
    names = {"pl": "pseudo-likelihood", "cd": "cd"}
    model = {"family": "ising", "side": 2, "theta": [0.1, 0.3]}
    study = cdrate.Study(
        experiment="estimators",
        model=model,
        grid={"n": [1e3, 1e4, 1e5], "seeds": 20},
        estimators=names,
    )
    view = view_of(cdrate.run(study, store, client, progress=False))
    assert list(tomllib.loads(study_text(view.about))["estimators"]) == ["pl", "cd"]
    assert "mean squared error of pl over" in view.table("efficiency").caption


def test_any_table_can_be_set_for_a_paper():
    frame = pd.DataFrame(
        {
            "test": ["t", "w"],
            "size": [92.82, 1200.0],
            "size_low": [80.0, 1100.0],
            "size_high": [99.0, np.nan],
        }
    )
    lines = cdrate.booktabs(frame, "Sizes", labels={"t": "$t$-test", "size": "$n$"}).splitlines()
    assert (
        lines[6] == r"test & $n$ \\" and lines[8].startswith("$t$-test & $") and "\\ [" in lines[8]
    )
    assert "{1{,}100}" in lines[9]


def test_booktabs_aligns_numbers_and_moves_constants_to_the_caption():
    frame = pd.DataFrame(
        {
            "method": ["a-1", HOSTILE, "cd4"],
            "m": 2,
            "note": "",
            "size": [5, 1200, -30],
            "value": [79.0, -76.55, 0.2403],
            "slope": ["-0.49 [-0.52, -0.46]", "12.50 [1.00, 20.00]", ""],
        }
    )
    data = xr.Dataset(coords={"method": frame["method"].to_numpy(), "m": [2]})
    look = Look(data, {}, FigureOptions.parse({"labels": {"cd4": "CD$_4$, 5%", "m": "$m$"}}))
    lines = Table("t", "Rates", "At 95%.", frame).written("booktabs", look).splitlines()
    assert lines[3] == r"\caption{Rates. At 95\%. In every row, $m$ = ${2}$.}"
    assert lines[4:8] == [
        r"\begin{tabular}{lrrl}",
        r"\toprule",
        r"method & size & value & slope \\",
        r"\midrule",
    ]
    cells = [line.removesuffix(r" \\").split(" & ") for line in lines[8:11]]
    assert [row[0][:12] for row in cells] == ["a-1", r"\_\textless{", r"CD$_4$, 5\%"]
    assert [row[2] for row in cells] == [
        r"$\phantom{-}{79.00}\phantom{03}$",
        r"${-76.55}\phantom{03}$",
        r"$\phantom{-7}{0.2403}$",
    ]
    assert cells[0][3].startswith("${-0.49}") and cells[2][3] == ""
