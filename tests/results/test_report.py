"""Figures, tables and the HTML report."""

import re

import pandas as pd
import pytest
from matplotlib.figure import Figure

import cdrate
from builders import run
from cdrate.api.outputs import view_of
from cdrate.reporting.style import draw, house_style
from cdrate.reporting.tables import Table

HOSTILE = "_<script>$\\frac$ 50% & a|b"


def test_plot_writes_every_format_from_the_store_alone(cli, rate_store, tmp_path):
    cli("plot", rate_store)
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
    paper, tuned = (line for line in ax.lines if line.get_linestyle() == "None")
    assert paper.get_markerfacecolor() == "white" != tuned.get_markerfacecolor()
    assert list(tuned.get_ydata()) == pytest.approx(
        ds.delta.sel(schedule="tuned").median("seed").values
    )
    legend = " ".join(text.get_text() for text in ax.get_legend().get_texts())
    assert all(
        part in legend for part in ("not converged", "-1/3", "-1/2", "predicted", "any height")
    )
    for plot in (cdrate.plot_compensated, cdrate.plot_exceedance, cdrate.plot_trajectories):
        assert plot(ds.sel(schedule="tuned"), ax=Figure().subplots()).lines


def test_nothing_overlaps_or_leaves_the_page(rate_store):
    with house_style():
        for sheet in view_of(cdrate.open(rate_store)).sheets():
            figure = draw(sheet.panels)
            boxes = [ax.get_tightbbox() for ax in figure.axes]
            assert all(
                figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes
            )
            assert all(box.count_overlaps(boxes) == 1 for box in boxes)
            assert not any(
                ax.get_legend().get_window_extent().overlaps(ax.xaxis.get_tightbbox())
                for ax in figure.axes
            )


def test_the_report_is_self_contained_and_leads_with_the_verdict(rate_store):
    page = cdrate.report(rate_store).read_text()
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
    assert "the data is partial: 2 of 4" in page and "too little data" in page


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
