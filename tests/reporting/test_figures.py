"""How figures are arranged, coloured, worded and sized."""

import re
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import cdrate
from builders import run
from cdrate.api.outputs import view_of
from synthetic import SIZES, errors

HOSTILE = "_a $\\frac$ 50%"


def results(**dims):
    """Errors whose slope is -1/2, over any further dimensions."""
    data = errors(SIZES**-0.5, 8).expand_dims(dims)
    return (data * np.random.default_rng(0).lognormal(0, 0.1, data.shape)).to_dataset(name="error")


def legend(figure):
    (only,) = figure.legends
    assert not any(ax.get_legend() for ax in figure.axes)
    return {
        text.get_text(): handle
        for text, handle in zip(only.get_texts(), only.legend_handles, strict=True)
    }


def looks(figure):
    return {
        text.partition(":")[0]: (to_rgb(handle.get_color()), handle.get_marker())
        for text, handle in legend(figure).items()
    }


def points(ax):
    return [line for line in ax.lines if line.get_linestyle() == "None"]


def places(figure):
    return {
        ax.get_title(): (ax.get_subplotspec().rowspan[0], ax.get_subplotspec().colspan[0])
        for ax in figure.axes
    }


def test_a_label_keeps_its_look_in_every_figure_and_selection(store, client):
    grid = {"n": [100, 1000, 10_000], "m": 1, "seeds": 5, "method": ["cd", "online", "exact"]}
    ds = run(store, client, grid=grid, cd__batch=10, cd__burn_in=2)
    whole = cdrate.figure(ds)
    expected = {name: looks(whole)[name] for name in grid["method"]}
    assert len(set(expected.values())) == 3
    # One pass has no limit, so the second panel lacks the second label.
    shown = [(to_rgb(line.get_color()), line.get_marker()) for line in points(whole.axes[1])]
    assert shown == [expected["cd"], expected["exact"]]
    part = ds.sel({"method": ["exact", "online"]})
    assert looks(cdrate.figure(part, "exceedance"))["exact"] == expected["exact"]
    (alone,) = points(cdrate.plot_rate(ds.sel({"method": "exact"}), ax=Figure().subplots()))
    assert (to_rgb(alone.get_color()), alone.get_marker()) == expected["exact"]


def test_panels_follow_dimensions_and_share_their_scales():
    data = results(method=list("abcd"), p=[16, 2, 4], noise=["low", "high"])
    figure = cdrate.figure(data, of="error")
    assert list(legend(figure))[:4] == list("abcd") and len(figure.axes) == 6
    assert places(figure)["noise = high, p = 4"] == (1, 1)
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in figure.axes}) == 1
    chosen = cdrate.figure(data, of="error", row="method", col="noise", hue="p")
    assert places(chosen)["method = c, noise = low"] == (2, 0)
    lightness = [np.dot(looks(chosen)[f"p = {p}"][0], [0.3, 0.59, 0.11]) for p in (2, 4, 16)]
    assert np.diff(lightness).min() > 0.2  # so that the order shows in greyscale


def test_points_are_dodged_on_the_page_and_keep_their_values():
    figure = cdrate.figure(results(method=list("abc")), of="error", window="all")
    figure.draw_without_rendering()
    lines = points(figure.axes[0])
    assert all(list(line.get_xdata()) == list(SIZES) for line in lines)
    x = [line.get_transform().transform(line.get_xydata())[0, 0] for line in lines]
    assert np.diff(x).min() > 1.5 * figure.dpi / 72
    for markers in lines:
        (fitted,) = (
            line
            for line in figure.axes[0].lines
            if line.get_color() == markers.get_color() and line.get_linestyle() == "-"
        )
        ends = (
            line.get_transform().transform(line.get_xydata())[-1, 0] for line in (markers, fitted)
        )
        assert next(ends) == pytest.approx(next(ends))


@pytest.mark.parametrize("width, inches", [("column", 3.25), ("full", 6.75), (5, 5)])
def test_a_figure_has_its_printed_size_and_nothing_leaves_it(rate_store, width, inches, tmp_path):
    ds = cdrate.open(rate_store)
    names = (
        [sheet.name for sheet in view_of(ds).sheets() if sheet.series]
        if width == "column"
        else ["rate"]
    )
    for name in names:
        figure = cdrate.figure(ds, name, width=width)
        figure.savefig(tmp_path / "figure.pdf")
        figure.draw_without_rendering()
        boxes = [each.get_tightbbox() for each in (*figure.axes, *figure.legends)]
        page = figure.bbox.padded(1)
        assert all(page.contains(*box.p0) and page.contains(*box.p1) for box in boxes), name
        assert all(box.padded(-1).count_overlaps(boxes) == 1 for box in boxes), name
    content = (tmp_path / "figure.pdf").read_bytes()
    assert float(re.search(rb"MediaBox \[ 0 0 ([\d.]+)", content)[1]) == 72 * inches
    assert b"/FontFile2" in content and b"/Type3" not in content
    assert figure.axes[0].yaxis.label.get_fontsize() == 8


def test_words_are_mathematics_only_where_the_user_marks_them(rate_store):
    ds = cdrate.open(rate_store)
    assert cdrate.figure(ds).axes[0].get_ylabel() == r"median error $\delta_n$"
    ax = cdrate.plot_rate(ds, "delta_limit", loss="squared", ax=Figure().subplots())
    assert ax.get_ylabel() == r"median $\Vert \theta_\infty - \theta^*\Vert^2$"
    labels = {"paper": "$1/t$", "m = 2.0": "two steps", "m": "$k$", "n": "data"}
    figure = cdrate.figure(ds, labels=labels, guides=False)
    assert list(legend(figure)) == ["$1/t$", "tuned", "not converged", "predicted by theory"]
    assert (
        set(places(figure)) == {"two steps", "$k$ = 4"} and figure.axes[-1].get_xlabel() == "data"
    )
    hostile = cdrate.figure(results(method=[HOSTILE, "b"]).rename(error="$x^$"), of="$x^$")
    hostile.draw_without_rendering()
    assert next(iter(legend(hostile))).lstrip("\u200b").startswith(r"_a \$\frac\$ 50%")


@pytest.mark.parametrize(
    "options, message",
    [
        ({"name": "rates"}, "did you mean .?rate"),
        ({"hue": "shedule"}, "hue.*schedule"),
        ({"col": "n"}, "col.*schedule"),
        ({"row": "m", "col": "m"}, "already the row"),
        ({"width": "half"}, "width.*column"),
        ({"width": 240}, "inches"),
        ({"labels": {"delta": r"$\dleta$"}}, "labels.delta.*mathematics"),
        ({"labels": {"delta": "$\theta$"}}, "control character"),
    ],
)
def test_bad_options_are_named(rate_store, options, message):
    with pytest.raises(cdrate.InputError, match=message):
        cdrate.figure(rate_store, **options)


def test_a_label_for_nothing_draws_a_warning(rate_store):
    with pytest.warns(cdrate.CdrateWarning, match="no .tunde.*tuned"):
        cdrate.figure(rate_store, labels={"tunde": "x"})


def test_the_studys_options_may_change_and_make_the_same_figure(run_function, store, cli, computed):
    def draws(rng, n, method):
        x = rng.normal(size=n)
        return {
            "bias": x.mean(),
            "covered_90": abs(x.mean()) * n**0.5 < 1.645,
            "recovered": x[0] > 0,
            "sd": x.std(),
        }

    grid = {"n": [10, 40], "method": ["a", "b"], "seeds": 20}
    run_function(draws, grid)
    levels = [
        [line.get_ydata()[0] for line in ax.lines if line.get_linestyle() == "--"]
        for ax in cdrate.figure(store).axes
    ]
    assert levels == [[0], [0.9], [], []] and computed() == 80
    figures = {
        "width": "column",
        "col": "method",
        "labels": {"a": "first"},
        "references": {"sd": 1},
    }
    run_function(draws, grid, figures=figures)
    figure = cdrate.figure(store)
    assert computed() == 0 and figure.get_figwidth() == 3.25
    assert list(figure.axes[-1].lines[-1].get_ydata()) == [1, 1]
    assert len(cdrate.figure(store, "summary", of="sd").axes) == 2
    assert places(figure).keys() == {"first", "method = b"}
    written = cli(
        "plot", store, "--format", "png", "--width", "full", "--out", "figures"
    ).stdout.split()
    cdrate.figure(store, width="full").savefig("own.png")
    assert [Path(name).read_bytes() for name in written] == [Path("own.png").read_bytes()]
    assert "b" in legend(cdrate.figure(store, hue="method"))
    with pytest.raises(cdrate.InputError, match=r"figures\.hue.*method"):
        run_function(draws, grid, figures={"hue": "metod"})


def test_efficiency_is_drawn_against_a_numeric_setting(store, client):
    study = cdrate.Study(
        experiment="estimators",
        model={"family": "ising", "side": 2, "theta": [0.1, 1.0]},
        grid={"beta": [0.2, 0.5, 0.8], "n": 10**6, "seeds": 40},
        estimators={"mle": "mle", "pl": "pseudo-likelihood"},
    )
    with pytest.warns(cdrate.CdrateWarning, match="three values of n"):
        ds = cdrate.run(study, store, client, progress=False)
    (ax,) = cdrate.figure(ds).axes
    predicted, measured, _ = ax.lines
    squares = (ds.delta**2).mean("seed").squeeze("n")
    np.testing.assert_allclose(
        measured.get_ydata(), squares.sel(estimator="mle") / squares.sel(estimator="pl")
    )
    theory = [
        group["sandwich"]["efficiency"]
        for group in cdrate.theory(study)["groups"]
        if group["key"]["estimator"] == "pl"
    ]
    np.testing.assert_allclose(predicted.get_xydata(), np.c_[[0.2, 0.5, 0.8], theory])
    assert "the efficiencies run from pl" in " ".join(view_of(ds).headline())


def test_many_names_get_panels_and_many_numbers_a_short_legend():
    assert len(cdrate.figure(results(method=list("abcdefghijkl")), of="error").axes) == 12
    figure = cdrate.figure(results(h=np.arange(30) / 10), of="error", window="all")
    assert len(figure.axes) == 1 and len(legend(figure)) == 16


def test_the_bound_spans_the_sizes_and_touches_the_data_from_above():
    data = results().error
    ax = cdrate.plot_rate(data, ax=Figure().subplots(), bound="-1/3")
    (x, y) = next(line for line in ax.lines if line.get_linestyle() == "-.").get_xydata().T
    over = np.exp(np.interp(np.log(SIZES), np.log(x), np.log(y))) / data.median("seed").values
    assert [x[0], x[-1]] == pytest.approx([SIZES[0], SIZES[-1]]) and over.min() == pytest.approx(1)


def test_two_calls_on_one_axes_both_show():
    data, ax = results().error, Figure().subplots()
    for each in (data, 50 * data):
        cdrate.plot_rate(each, ax=ax, window="all")
    first, second = points(ax)
    low, high = ax.get_ylim()
    assert low < min(first.get_ydata()) and max(second.get_ydata()) < high
    assert first.get_color() != second.get_color() and len(ax.get_legend().get_texts()) == 2


@pytest.mark.parametrize("is_first", [True, False])
def test_the_fonts_of_pdf_pages_agree_with_their_text(is_first, tmp_path):
    with PdfPages(tmp_path / "pages.pdf") as pages:
        if not is_first:
            pages.savefig(Figure())
        pages.savefig(cdrate.figure(results(), of="error"))
    content = (tmp_path / "pages.pdf").read_bytes()
    # A Type 3 font draws a minus sign as an object of its own.
    assert (
        b"/Type3" not in content if is_first else re.search(rb"/F\d+-[\w-]*minus|/minus", content)
    )
    assert mpl.rcParams["pdf.fonttype"] == 3
