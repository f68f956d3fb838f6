"""Spot checks, `keep` and `redo`: a store equals a fresh one, or the run is refused."""

import contextlib
import functools
import os
import pathlib
import random
import shlex
import shutil
import signal
import time
import warnings
from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import cdrate
from builders import released_store, same_cells, study
from cdrate.api import reviewing
from cdrate.foundation.provenance import environment
from cdrate.store.code import EARLIER_CODE
from cdrate.store.writer import StoreWriter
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


def test_a_false_claim_is_refused_though_few_seeds_show_it(edit, store):
    first = run(edit(), store)
    rare = "np.median(x) + (x[0] > 2)"
    with pytest.raises(cdrate.InputError, match=r"redo={'method': 'median'}"):
        run(edit(median=rare), store, keep=True)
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


def test_a_claim_covers_the_cells_outside_the_grid(edit, store):
    first = run(edit(), store)
    fewer = GRID | {"method": ["mean", "median"]}
    with pytest.raises(cdrate.InputError, match=r"redo={'method': 'huber'}"):
        run(edit(huber=FIXED), store, fewer, keep=True)
    run(edit(huber="1 / 0"), store, fewer, keep=True)  # a branch that was taken out
    same_cells(first, cdrate.open(store)[list(first)])


SCALED = "np.clip(x, -1, 1).mean() * float(open('scale').read())"


@pytest.mark.parametrize(
    "grid",
    [GRID | {"n": [1000]}, GRID | {"method": ["trimmed"]}, GRID | {"n": 7, "seeds": [99]}],
    ids=["sizes", "names", "fixed"],
)
def test_a_study_with_only_new_labels_is_checked_against_the_old(grid, edit, write, store):
    write("scale", "1")
    first = run(edit(huber=SCALED), store)
    write("scale", "3")
    with pytest.raises(
        cdrate.InputError, match=r"no longer gives.*redo=.*overwrite=.*spot_checks = false"
    ):
        run("mine.py:run", store, grid)
    same_cells(first, cdrate.open(store))
    write("scale", "1")
    assert run("mine.py:run", store, grid).done.all()


def test_each_label_that_gains_cells_is_checked_whatever_it_costs(edit, write, store, monkeypatch):
    monkeypatch.setattr(reviewing, "SECONDS", 0)
    write("scale", "1")
    run(edit(before="x *= float(open('scale').read()) if n == 80 else 1"), store)
    write("scale", "3")
    for sizes in ([80], [5, 20, 80], [200]):
        with pytest.raises(cdrate.InputError, match="n = 80"):
            run("mine.py:run", store, GRID | {"n": sizes, "seeds": 41})
    assert run("mine.py:run", store, GRID | {"n": [4]}).done.all()


@pytest.mark.parametrize(
    ("change", "is_elsewhere", "is_refused"),
    [(1e-11, False, False), (1e-7, False, True), (1e-7, True, False), (1e-3, True, True)],
)
def test_rounding_is_nine_digits_or_four_in_another_environment(
    change, is_elsewhere, is_refused, edit, write, store, monkeypatch
):
    write("scale", "1")
    with monkeypatch.context() as patch:
        if is_elsewhere:
            patch.setitem(environment(), "numpy", "1.0")
        run(edit(huber=SCALED), store, workers=0)
    write("scale", repr(1 + change))
    refusal = pytest.raises(
        cdrate.InputError, match="numpy 1.0 against" if is_elsewhere else "huber"
    )
    with refusal if is_refused else contextlib.nullcontext():
        run("mine.py:run", store, GRID | {"seeds": 41}, workers=0)


def test_a_cd_study_that_shares_no_setting_with_its_store_is_refused(store):
    def own(label):
        return study(
            schedules={label: {"eta0": 1.0}}, cd__optimizer=lambda theta, g, eta, memory: theta + g
        )

    cdrate.run(own("a"), store, workers=0, progress=False)
    with pytest.raises(cdrate.InputError, match=r"none of the cells.*list one of their settings"):
        cdrate.run(own("b"), store, workers=0, progress=False)


@pytest.mark.slow
def test_a_costly_check_runs_beside_new_cells_which_wait_for_it(write, store, client, tmp_path):
    """The stored cell's check goes on only once the new cell has ended."""
    write(
        "mine.py",
        f"""
        import pathlib, time
        def run(rng, n):
            home = pathlib.Path({str(tmp_path)!r})
            if n == 2:
                (home / "ended").touch()
            while (home / "wait").exists() and not (home / "ended").exists():
                time.sleep(0.05)
            return float((home / "scale").read_text()) * n
        """,
    )
    keys = {"returns": ["value"]}
    write("scale", "1")
    first = run("mine.py:run", store, {"n": [1], "seeds": 1}, keys)
    write("wait", "")
    write("scale", "3")
    with pytest.raises(cdrate.InputError, match="no longer gives"):
        run("mine.py:run", store, {"n": [1, 2], "seeds": 1}, keys, client=client)
    same_cells(first, cdrate.open(store))
    (tmp_path / "ended").unlink()
    write("scale", "1")
    grown = run("mine.py:run", store, {"n": [1, 2], "seeds": 1}, keys)
    assert grown.value.values.ravel().tolist() == [1, 2]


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


@pytest.mark.parametrize(("seed", "is_costly"), [(0, False), (1, False), (2, True), (3, True)])
@pytest.mark.slow
def test_after_any_change_the_store_equals_a_fresh_one_or_is_refused(
    seed, is_costly, edit, write, tmp_path, monkeypatch
):
    """Costly cells leave no time for any check but those that must be made, so each change hits a whole label."""
    chance = random.Random(seed)
    edits = EDITS
    if is_costly:
        monkeypatch.setattr(reviewing, "SECONDS", 0)
        monkeypatch.setattr(reviewing, "SECONDS_FOR_A_CLAIM", 0)
        edits = [each for each in EDITS if "if len" not in str(each) and "> 0.5" not in str(each)]
    parts = [tmp_path / f"part-{number}.zarr" for number in (1, 2)][: 1 + seed % 2]

    def run_part(part, grid, **options):
        shard = (parts.index(part) + 1, 2) if parts[1:] else None
        return run("mine.py:run", part, grid, shard=shard, workers=0, **options)

    write("scale", "1")
    state, seeds, outcomes = {"huber": SCALED}, 12, set()
    edit(**state)
    for part in parts:
        run_part(part, GRID | {"seeds": seeds})
    for step in range(14):
        state |= chance.choice(edits)
        edit(**state)
        seeds += 1
        grid = GRID | {"seeds": seeds}
        redone = chance.choice([{"method": chance.choice(GRID["method"])}, {"n": 80}])
        options = chance.choice([{}, {"keep": True}, {"redo": redone}, {"overwrite": True}])
        scales = []
        for part in parts:
            scales.append(chance.choice("1112"))
            write("scale", scales[-1])
            monkeypatch.setitem(environment(), "numpy", chance.choice("112"))
            before = cdrate.open(part)
            try:
                after = run_part(part, grid, **options)
                outcomes.add("accepted")
            except cdrate.InputError:
                same_cells(before, cdrate.open(part))
                outcomes.add("refused")
                shutil.rmtree(part)
                after = run_part(part, grid)
            fresh = run("mine.py:run", tmp_path / f"fresh-{step}-{part.name}", grid, workers=0)
            np.testing.assert_allclose(after.error, fresh.error.where(after.done), rtol=1e-4)
        with contextlib.suppress(cdrate.InputError):
            merged = cdrate.merge(tmp_path / f"merged-{step}.zarr", parts)
            outcomes.add("merged")
            np.testing.assert_allclose(merged.error, fresh.error, rtol=1e-4)
    assert outcomes == {"accepted", "refused", "merged"}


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
        "FILE = PATH\nwith open(FILE, 'w') as file: file.write('EDIT')\n"
        "def run(rng, n): return float(open(FILE).read()) * rng.normal()",
        "12",
    ),
}


@pytest.mark.parametrize("name", HASH_MISSES)
@pytest.mark.parametrize("on_a_cluster", [False, True])
@pytest.mark.slow
def test_changes_that_the_hash_misses_are_refused(name, on_a_cluster, write, store, client):
    code, (before, after) = HASH_MISSES[name]
    code = code.replace("PATH", repr(str(store.with_name("sd"))))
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


def test_shards_that_read_different_files_do_not_merge(edit, write):
    function = edit(huber=SCALED)
    for number, scale in enumerate("113", start=1):
        write("scale", scale)
        run(function, f"{number}.zarr", shard=(number, 3), workers=0)
    with pytest.raises(
        cdrate.InputError, match=r"1.zarr and .*3.zarr disagree, as at .*method=huber"
    ):
        cdrate.merge("whole.zarr", ["1.zarr", "2.zarr", "3.zarr"])
    assert not os.path.exists("whole.zarr")
    for number in (1, 2, 3):
        run(function, f"{number}.zarr", keys={"spot_checks": False}, shard=(number, 3), workers=0)
    assert cdrate.merge("whole.zarr", ["1.zarr", "2.zarr", "3.zarr"]).done.all()


def test_any_two_parts_are_compared(edit, write):
    function = edit(huber=SCALED)
    for name, scale, seeds in (("a", "1", [0]), ("b", "1", [1, 2]), ("c", "3", [2, 3])):
        write("scale", scale)
        run(function, name, GRID | {"seeds": seeds}, workers=0)
    with pytest.raises(cdrate.InputError, match=r"b and .*c disagree"):
        cdrate.merge("whole.zarr", ["a", "b", "c"])


def test_new_shards_need_a_cell_in_common_and_released_ones_do_not(edit, tmp_path):
    for number, n in ((1, 5), (2, 20)):
        run(edit(), f"{number}.zarr", GRID | {"n": [n]}, shard=(number, 2), workers=0)
    with pytest.raises(cdrate.InputError, match="no result in common"):
        cdrate.merge("whole.zarr", ["1.zarr", "2.zarr"])
    released = [released_store(f"shard-{number}", tmp_path / f"old-{number}") for number in (1, 2)]
    assert cdrate.merge("whole.zarr", released).done.all()


@pytest.mark.parametrize("option", [{"redo": {"method": "huber"}}, {"overwrite": True}], ids=str)
@pytest.mark.parametrize("typo", ["np.medain(x)", "x[100] if len(x) == 80 else 1.0", "np.nan"])
def test_nothing_is_discarded_for_code_that_gives_no_result(option, typo, edit, store):
    first = run(edit(), store, workers=0)
    with pytest.raises(cdrate.InputError, match=r"nothing was discarded.*method=huber"):
        run(edit(huber=typo), store, workers=0, **option)
    same_cells(first, cdrate.open(store))
    assert run(edit(huber="x[0] if x[0] > 0 else 1 / 0"), store, workers=0, **option).done.all()


def test_an_interrupted_overwrite_resumes_unless_its_cells_no_longer_stand(
    edit, write, store, computed, monkeypatch
):
    def overwrite(function, is_interrupted):
        """Return how many cells it computed."""
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            if is_interrupted:
                patch.setattr(StoreWriter, "finish", Mock(side_effect=KeyboardInterrupt))
            run(function, store, workers=0, overwrite=True)
        return computed()

    write("scale", "1")
    function = edit(huber=SCALED)
    assert [overwrite(function, each) for each in (True, True, False, True)] == [360, 0, 0, 360]
    write("scale", "2")
    assert overwrite(function, True) == 360
    assert overwrite(edit(huber=SCALED, before="unused = 1"), True) == 360
    write("scale", "3")
    monkeypatch.setitem(environment(), "numpy", "1.0")
    with pytest.raises(cdrate.InputError, match="does not start afresh in another environment"):
        overwrite(function, False)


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


@pytest.mark.parametrize("keys", [{}, {"returns": ["value"]}], ids=["tried", "declared"])
def test_a_function_that_does_not_repeat_is_refused_before_its_first_run(keys, store):
    def unseeded(rng, n):
        return np.random.default_rng().normal()

    grid = {"n": [1, 2], "seeds": 3}
    with pytest.raises(cdrate.InputError, match=r"gave different value.*spot_checks = false"):
        run(unseeded, store, grid, keys)
    assert not store.exists()
    assert run(unseeded, store, grid, keys | {"spot_checks": False}).done.all()
    with pytest.raises(cdrate.InputError, match="gave different value"):
        run(unseeded, store, grid | {"seeds": 4}, keys)


def test_outputs_that_do_not_repeat_do_no_harm(write, store):
    def timed(rng, n):
        scale = float(pathlib.Path("scale").read_text())
        return {
            "elapsed": time.perf_counter() % 1,
            "process": os.getpid(),
            "error": scale * rng.random(),
        }

    write("scale", "1")
    for number in (1, 2):
        run(timed, f"{number}.zarr", {"n": [1, 2], "seeds": 3}, shard=(number, 2))
    cdrate.merge(store, ["1.zarr", "2.zarr"])
    assert run(timed, store, {"n": [1, 2], "seeds": 4}).done.all()
    write("scale", "2")
    with pytest.raises(cdrate.InputError, match=r"in error\)"):
        run(timed, store, {"n": [1, 2], "seeds": 5})
    for seeds in (2, 3):
        assert run(
            lambda rng: {"seconds": time.perf_counter()}, "t.zarr", {"seeds": seeds}
        ).done.all()


def test_timings_and_warnings_are_not_compared(store):
    def timed(rng, n):
        warnings.warn(str(time.time()), stacklevel=1)
        return {"fit_seconds": time.time(), "error": rng.random()}

    run(timed, store, {"n": [1], "seeds": 3})
    with pytest.warns(cdrate.CdrateWarning) as heard:
        run(timed, store, {"n": [1], "seeds": 4})
    assert all("gave warnings" in str(each.message) for each in heard)


@pytest.mark.parametrize("on_a_cluster", [False, True])
def test_a_run_with_nothing_to_add_waits_for_no_check(
    on_a_cluster, store, tmp_path, client, monkeypatch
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
