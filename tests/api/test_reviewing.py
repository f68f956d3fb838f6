"""Spot checks, `keep` and `redo`: a store equals a fresh one, or the run is refused."""

import functools
import os
import random
import shlex
import signal
import time
import warnings

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import cdrate
from builders import REPOSITORY, released_store, same_cells
from cdrate.api import reviewing
from cdrate.store.code import EARLIER_CODE
from processes import cells_done, wait_until

GRID = {"n": [5, 20, 80], "method": ["mean", "median", "huber"], "seeds": 40}
CODE = """
import os, time
import numpy as np

def centre(x, method):
    if method == "mean":
        return {mean}
    if method == "median":
        return {median}
    return {huber}

def run(rng, n, method):
    time.sleep(float(os.environ.get("CELL_SECONDS", 0)))
    x = rng.normal(size=n)
    {before}
    return {{"error": abs(centre(x, method)), {more}}}
"""
USUAL = {
    "mean": "x.mean()",
    "median": "np.median(x)",
    "huber": "np.clip(x, -1, 1).mean()",
    "before": "",
    "more": "",
}
STUDY = """
experiment = "function"
function = "mine.py:run"
[grid]
n = [5, 20, 80]
method = ["mean", "median", "huber"]
seeds = 40
"""
FIXED = "np.clip(x, -1.3, 1.3).mean()"


def run(function, store, grid=GRID, keys=None, **options):
    study = cdrate.Study(experiment="function", function=function, grid=grid, **keys or {})
    return cdrate.run(study, store, progress=False, **options)


@pytest.fixture
def edit(write):
    def edit(**changes):
        write("study.toml", STUDY)
        write("mine.py", CODE.format(**USUAL | changes))
        return "mine.py:run"

    return edit


def assert_fresh(dataset, function, tmp_path, grid=GRID):
    fresh = run(function, tmp_path / "fresh.zarr", grid, overwrite=True, workers=0)
    np.testing.assert_allclose(dataset.error, fresh.error, rtol=1e-9)


def test_the_refusal_names_what_differs_and_its_command_goes_on(edit, cli, tmp_path, computed):
    edit()
    cli("run", "study.toml", "--store", "my store.zarr")
    function = edit(huber=FIXED)
    with pytest.raises(cdrate.InputError, match="every n; method = huber; in error") as refusal:
        cli("run", "study.toml", "--store", "my store.zarr")
    command = shlex.split(str(refusal.value).rpartition("with: ")[2])
    assert command == [
        "cdrate",
        "run",
        "study.toml",
        "--store",
        "my store.zarr",
        "--redo",
        "method=huber",
    ]
    computed()
    cli(*command[1:])
    assert computed() == 120
    stored = cdrate.open("my store.zarr")
    assert_fresh(stored, function, tmp_path)
    assert ((stored[EARLIER_CODE.name] == "") == (stored["method"] == "huber")).all()
    made = [(each["cells"], each["is_present"]) for each in cdrate.status("my store.zarr")["code"]]
    assert made == [(120, True), (240, False)]
    for text in (cli("status", "my store.zarr").stdout, cdrate.report("my store.zarr").read_text()):
        assert f"Earlier code, {stored[EARLIER_CODE.name].max().item()}, made 240 cells" in text
    assert cdrate.replay("my store.zarr", {"n": 5, "method": "mean", "seed": 3}, "study.toml")[
        "matches"
    ]


def test_a_false_claim_is_refused_within_fifty_calls_a_label(edit, store, tmp_path):
    logging = "open('calls', 'a').write(f'{n} {method} ')"
    first = run(edit(before=logging), store)
    (tmp_path / "calls").unlink()
    rare = "np.median(x) + (x[0] > 1)"
    with pytest.raises(cdrate.InputError, match=r"redo={'method': 'median'}"):
        run(edit(before=logging, median=rare), store, keep=True)
    calls = (tmp_path / "calls").read_text().split()
    assert len(set(calls)) == 6 and all(30 <= calls.count(label) <= 50 for label in set(calls))
    with pytest.raises(cdrate.InputError, match=r"redo={'method': \['median', 'huber'\]}"):
        run(edit(median=rare, huber=FIXED), store, redo={"method": "huber"})
    same_cells(first, cdrate.open(store))


def test_outputs_may_come_and_go(edit, store):
    first = run(edit(more="'old': x[0]"), store)
    with pytest.warns(cdrate.CdrateWarning) as heard:
        grown = run(edit(more="'new': x[1]"), store, GRID | {"seeds": 41}, keep=True)
    said = " ".join(str(each.message) for each in heard)
    assert "NaN for the new new" in said and "no longer gives old" in said
    assert grown.new.isnull().sum() == first.error.size == grown.old.notnull().sum()
    with warnings.catch_warnings(action="error"):
        same_cells(grown, run("mine.py:run", store, GRID | {"seeds": 41}))


def test_a_bug_fix_reruns_only_the_failed_cells(edit, store, tmp_path, computed):
    failed = (run(edit(before="assert x[0] < 1"), store).reason != "").sum()
    with pytest.raises(cdrate.InputError, match="retry_failed=True, keep=True"):
        run(edit(), store, retry_failed=True)
    computed()
    mended = run(edit(), store, retry_failed=True, keep=True)
    assert computed() == failed > 0
    assert_fresh(mended, "mine.py:run", tmp_path)


def test_cells_outside_the_grid_are_checked_when_they_return(edit, store):
    run(edit(), store)
    with pytest.warns(cdrate.CdrateWarning, match="120 cells of the earlier code outside"):
        run(
            edit(huber="np.clip(x, -1, 1).mean() + (x[0] > 1)"),
            store,
            GRID | {"method": ["mean", "median"]},
            keep=True,
        )
    with pytest.raises(cdrate.InputError, match=r"redo={'method': 'huber'}"):
        run("mine.py:run", store)


EDITS = [
    {"mean": "x.sum() / len(x)"},
    {"mean": "x[::-1].mean()"},
    {"mean": "x[1:].mean()"},
    {"median": "np.quantile(x, 0.5)"},
    {"median": "np.quantile(x, 0.51)"},
    {"median": "np.median(x) * (1 + 1e-6)"},
    {"median": "np.median(x) if len(x) < 80 else 0.0"},
    {"huber": FIXED},
    {"huber": "np.clip(x, -1, 1).mean() + (x[0] > 0.5)"},
    {"huber": "np.clip(x, -1, 1).mean() * float(open('scale').read())"},
    {"huber": "np.nan"},
    {"before": "unused = 1"},
    {"before": "x = x[::-1].copy()"},
    {"before": "x = rng.normal(size=n)"},
    {"more": "'size': n + x[0]"},
    {},
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_after_any_edit_the_store_equals_a_fresh_one_or_is_refused(
    seed, edit, write, store, tmp_path
):
    chance = random.Random(seed)
    write("scale", "1")
    state, seeds, outcomes = {}, 12, set()
    run(edit(), store, GRID | {"seeds": seeds})
    for _ in range(14):
        change = chance.choice(EDITS)
        write("scale", chance.choice("1112"))
        options = chance.choice(
            [
                {},
                {"keep": True},
                {"keep": True},
                {"redo": {"method": chance.choice(GRID["method"])}},
                {"redo": {"n": 80}},
            ]
        )
        grid = GRID | {"seeds": seeds + chance.randrange(2)}
        before = cdrate.open(store)
        try:
            after = run(edit(**state | change), store, grid, **options)
        except cdrate.InputError as refusal:
            same_cells(before, cdrate.open(store))
            call = str(refusal).rpartition("with: ")[2].replace(")", ", progress=False)")
            study = cdrate.Study(experiment="function", function="mine.py:run", grid=grid)
            outcomes.add("refused")
            try:
                after = eval(call, {"cdrate": cdrate, "study": study})
            except cdrate.InputError:
                continue
        state, seeds = state | change, grid["seeds"]
        outcomes.add("accepted")
        assert_fresh(after, "mine.py:run", tmp_path, grid)
    assert outcomes == {"accepted", "refused"}


HASH_MISSES = {
    "signature": (
        "import numba\n@numba.njit('EDIT(float64)')\ndef triple(x): return 3 * x\n"
        "def run(rng, n): return triple(rng.normal())",
        ("int64", "float64"),
    ),
    "attrs": (
        "import pandas\nT = pandas.DataFrame({'a': [1]})\nT.attrs['sd'] = EDIT\n"
        "def run(rng, n): return T.attrs['sd'] * rng.normal()",
        "12",
    ),
    "file": (
        "import os\nFILE = os.path.abspath('sd')\nwith open(FILE, 'w') as file: file.write('EDIT')\n"
        "def run(rng, n): return float(open(FILE).read()) * rng.normal()",
        "12",
    ),
}


@pytest.mark.parametrize("name", HASH_MISSES)
@pytest.mark.parametrize("on_a_cluster", [False, True])
@pytest.mark.slow
def test_changes_that_the_hash_misses_are_refused(name, on_a_cluster, write, store, client):
    code, (before, after) = HASH_MISSES[name]
    where = {"client": client} if on_a_cluster else {}
    write("mine.py", code.replace("EDIT", before))
    run("mine.py:run", store, {"n": [10], "seeds": 4}, **where)
    write("mine.py", code.replace("EDIT", after))
    for seeds in (4, 5):
        with pytest.raises(cdrate.InputError, match=r"no longer gives.*overwrite=True"):
            run("mine.py:run", store, {"n": [10], "seeds": seeds}, **where)
    assert run(
        "mine.py:run", store, {"n": [10], "seeds": 5}, {"spot_checks": False}, **where
    ).done.all()


def with_a_kernel(lazy, seeds, note=""):
    code = f"""import numpy as np
LAZY = {lazy}
def run(theta, states, p):
    {note}
    lazy = LAZY if abs(theta).max() > 2.5 else 0.5
    return lazy * np.eye(len(p)) + (1 - lazy) * p"""
    with open("mine.py", "w") as file:
        file.write(code)
    return cdrate.Study(
        model={"family": "fvbm", "p": 2, "theta": [3, -3, 1]},
        schedules={"s": {"eta0": 2.0}},
        cd={"steps": 50, "init": "truth", "kernel": "mine.py:run", "limits": False},
        grid={"n": [1000], "m": 1, "seeds": seeds},
    )


def test_a_kernels_edit_is_caught_and_a_harmless_one_keeps_its_streams(
    write, store, tmp_path, client
):
    whole = cdrate.run(with_a_kernel(0.5, 6), tmp_path / "whole.zarr", client, progress=False)
    cdrate.run(with_a_kernel(0.5, 4), store, client, progress=False)
    with pytest.raises(cdrate.InputError, match="no longer gives"):
        cdrate.run(with_a_kernel(0.9, 5), store, client, progress=False)
    with pytest.raises(cdrate.InputError, match=r"other code.*keep=True"):
        cdrate.run(with_a_kernel(0.5, 5, "a = 1"), store, client, progress=False)
    cdrate.run(with_a_kernel(0.5, 5, "a = 1"), store, client, keep=True, progress=False)
    study = with_a_kernel(0.5, 6, "a = 2")
    grown = cdrate.run(study, store, client, keep=True, progress=False)
    np.testing.assert_array_equal(grown.theta_bar, whole.theta_bar)
    assert cdrate.replay(store, {"seed": 0}, study)["matches"]


def test_estimators_are_kept_and_redone_by_name(store, tmp_path):
    def rivals(store, noise, unused=0, **options):
        own = {
            "noisy": lambda sample, rng: noise * rng.normal(size=3),
            "other": lambda sample, rng: rng.normal(size=3) + 0 * unused,
        }
        model = {"family": "fvbm", "p": 2, "theta": [0.5, 1, 0.5]}
        study = cdrate.Study(
            experiment="estimators",
            model=model,
            estimators=own | {"mle": "mle"},
            grid={"n": [50, 100], "seeds": 5},
        )
        return cdrate.run(study, store, progress=False, workers=0, **options).delta

    first = rivals(store, 1.0)
    with pytest.raises(cdrate.InputError, match=r"redo={'estimator': 'noisy'}"):
        rivals(store, 2.0, 1)
    edited = rivals(store, 2.0, 1, redo={"estimator": "noisy"})
    assert edited.sel(estimator="noisy").equals(
        rivals(tmp_path / "fresh.zarr", 2.0, 1).sel(estimator="noisy")
    )
    assert edited.drop_sel(estimator="noisy").equals(first.drop_sel(estimator="noisy"))
    assert rivals(store, 2.0, 1).equals(edited)


def test_shards_are_redone_and_merged(edit, tmp_path):
    parts = [tmp_path / f"part-{number}.zarr" for number in (1, 2)]
    for number, part in enumerate(parts, start=1):
        run(edit(), part, shard=(number, 2))
    run(edit(huber=FIXED), parts[0], shard="1/2", redo={"method": "huber"})
    with pytest.raises(cdrate.InputError, match="After an edit, run every part"):
        cdrate.merge(tmp_path / "whole.zarr", parts)
    run("mine.py:run", parts[1], shard="2/2", redo={"method": "huber"})
    assert_fresh(cdrate.merge(tmp_path / "whole.zarr", parts), "mine.py:run", tmp_path)
    assert [each["cells"] for each in cdrate.status(tmp_path / "whole.zarr")["code"]] == [120, 240]


def test_a_merge_warns_of_cells_that_were_computed_again(edit, write, tmp_path):
    function = edit(huber="float(open('scale').read())")
    write("scale", "1")
    run(function, "part.zarr")
    cdrate.merge("whole.zarr", ["part.zarr"])
    write("scale", "2")
    run(function, "part.zarr", redo={"method": "huber"})
    with pytest.warns(cdrate.CdrateWarning, match="different results.*method=huber"):
        cdrate.merge("whole.zarr", ["part.zarr"])


@pytest.mark.slow
def test_a_killed_redo_leaves_nothing_mixed_and_resumes(edit, processes, tmp_path, computed):
    store = tmp_path / "results/study.zarr"
    run(edit(), store)
    function = edit(
        huber=FIXED, before="time.sleep(0.06 * (method == 'huber' and 'SLOW' in os.environ))"
    )
    driver = processes.cdrate(
        "run", "study.toml", "--redo", "method=huber", "--workers", 0, SLOW="1"
    )
    wait_until(lambda: 240 < cells_done(store) < 360)
    driver.send_signal(signal.SIGKILL)
    driver.wait()
    partial = cdrate.open(store)
    fresh = run(function, tmp_path / "fresh.zarr")
    np.testing.assert_array_equal(partial.error, fresh.error.where(partial.done))
    assert (partial.done.sum("seed") >= 3).all()  # some seeds everywhere
    computed()
    resumed = run(function, store, redo={"method": "huber"})
    assert computed() == (~partial.done).sum() and resumed.error.equals(fresh.error)
    run(function, store, redo={"method": "huber"})
    assert computed() == 120


@pytest.mark.parametrize(
    "function",
    [
        lambda rng, n: np.random.default_rng().normal(),
        lambda rng, n: float(np.random.default_rng().random() < 0.5),
        lambda rng, n: {"pid": os.getpid(), "error": rng.random()},
    ],
    ids=["unseeded", "coin", "process"],
)
def test_a_function_that_does_not_repeat_is_warned_of_and_goes_on(function, store):
    grid = {"n": list(range(12)), "seeds": 3}
    run(function, store, grid)
    with pytest.warns(cdrate.CdrateWarning, match="cannot be checked"):
        assert run(function, store, grid | {"seeds": 4}).done.all()


def test_timings_and_warnings_are_not_compared(store):
    def timed(rng, n):
        warnings.warn(str(time.time()), stacklevel=1)
        return {"fit_seconds": time.time(), "error": rng.random()}

    run(timed, store, {"n": [1], "seeds": 3})
    with pytest.warns(cdrate.CdrateWarning) as heard:
        run(timed, store, {"n": [1], "seeds": 4})
    assert all("gave warnings" in str(each.message) for each in heard)


def test_a_releases_cells_draw_a_warning_and_later_ones_a_refusal(store, monkeypatch):
    released_store("function", store)
    grid = {"n": [10, 100], "way": ["up", "down"], "seeds": 60}
    keys = {
        "function": f"{REPOSITORY}/tests/fixtures/code/kept.py:run",
        "grid": grid,
        "paired": ["way"],
    }
    first, second = (cdrate.Study(experiment="function", **keys) for _ in range(2))
    with monkeypatch.context() as patch:
        patch.setattr(random.Random, "gauss", lambda self, *given: 1.0)  # as an upgrade might
        with pytest.warns(cdrate.CdrateWarning) as heard:
            cdrate.run(first, store, workers=0, progress=False)
    assert any(
        "goes on" in str(each.message) and "cdrate 0.1.0" in str(each.message) for each in heard
    )
    with pytest.raises(cdrate.InputError, match="no longer gives"):
        cdrate.run(second, store, workers=0, progress=False)


@pytest.mark.parametrize("on_a_cluster", [False, True])
def test_cells_that_are_too_dear_go_unchecked(
    on_a_cluster, store, tmp_path, client, monkeypatch, capsys
):
    slow = tmp_path / "slow"

    def dear(rng, n):
        while slow.exists():
            time.sleep(0.01)
        return rng.random()

    study = cdrate.Study(experiment="function", function=dear, grid={"n": [1], "seeds": 2})
    cdrate.run(study, store, progress=False)
    slow.touch()
    monkeypatch.setattr(reviewing, "SECONDS", 0.3)
    assert cdrate.run(study, store, client if on_a_cluster else None).done.all()
    assert "No stored cell was checked" in capsys.readouterr().err


def test_a_setting_made_at_import_is_shown_up(write, store):
    write(
        "mine.py",
        """
        import decimal
        decimal.getcontext().prec = 3
        def run(rng, n): return float(decimal.Decimal(1) / n)
    """,
    )
    import decimal

    with (
        decimal.localcontext(),
        pytest.warns(cdrate.CdrateWarning, match="never reached the workers"),
    ):
        run("mine.py:run", store, {"n": [3], "seeds": 2})


def test_trying_a_function_by_hand_does_not_strand_its_store(store):
    def with_a_model(alpha):
        model = Ridge(alpha)

        def fit(rng, n):
            x = rng.normal(size=(n, 2))
            return model.fit(x, x[:, 0]).coef_

        return fit

    fit = with_a_model(1.0)
    first = run(fit, store, {"n": [9], "seeds": 3}, workers=0)
    fit(np.random.default_rng(0), 5)
    assert run(fit, store, {"n": [9], "seeds": 4}, workers=0).value[:, :3].equals(first.value)
    with pytest.raises(cdrate.InputError, match="other code"):
        run(with_a_model(2.0), store, {"n": [9], "seeds": 4}, workers=0)


def test_a_label_means_one_value(store, tmp_path):
    def base(rng, n, w=1.0):
        return w + rng.random()

    @functools.wraps(base)
    def wrapped(rng, n, w=5.0):
        return base(rng, n, w)

    run(wrapped, store, {"n": [8], "seeds": 1})
    wider = {"n": [8], "w": [1.0, 5.0], "seeds": 1}
    assert run(wrapped, store, wider).value.equals(
        run(wrapped, tmp_path / "fresh.zarr", wider).value
    )

    def count_or_share(rng, n, w):
        return w if isinstance(w, int) else w * n

    for function in (base, count_or_share):
        run(function, store, {"n": [8], "w": [1, 2], "seeds": 1}, overwrite=True)
        if function is base:
            run(function, store, {"n": [8], "w": [0.5, 1.0], "seeds": 1})
    with pytest.raises(cdrate.InputError, match=r"w = 1 is now 1\.0"):
        run(count_or_share, store, {"n": [8], "w": [0.5, 1.0], "seeds": 1})


def test_two_unnamed_studies_are_not_an_edit(write):
    def bias(rng, n):
        return 1.0

    def variance(rng, n):
        return 2.0

    run(bias, None, {"n": [1], "seeds": 1})
    with pytest.raises(cdrate.InputError, match=r"another study.*bias.*variance.*name=") as refusal:
        run(variance, None, {"n": [1], "seeds": 1})
    assert "keep" not in str(refusal.value) and "--" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"redo": "method=huber"}, "redo: .*names no labels"),
        ({"redo": {"metod": "huber"}}, "did you mean 'method'"),
        ({"redo": {"method": "hubert"}}, "no method = 'hubert'; use one of mean"),
        ({"redo": {"method": []}}, "lists no method"),
        ({"keep": True, "overwrite": True}, "none to keep"),
        ({"workers": 0, "cell_timeout": 1}, "cell_timeout= needs one or more"),
    ],
)
def test_mistakes_are_named(options, message, edit, store):
    with pytest.raises(cdrate.InputError, match=message):
        run(edit(), store, **options)
    assert not store.exists()
