"""A cell's result depends on its labels alone, whatever the function does on the way."""
# ruff: noqa: NPY002  (the legacy generators are under test)

import dataclasses
import functools
import random
import sys
import types
import warnings
from collections import namedtuple
from fractions import Fraction
from random import gauss

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.random import standard_normal
from scipy import stats
from scipy.stats import norm

import cdrate
from builders import experiment_of, within_errors
from cdrate.store.layout import FAILED, OK
from toy import compute_batch

LAW = stats.norm(0, 1)
PINNED = [-0.620093764829878, -0.2078043948010742, -0.6936951205485272, 0.8321418487941953]


def experiment(function, grid=None, **keys):
    grid = grid or {"seeds": 6}
    return experiment_of(cdrate.Study(experiment="function", function=function, grid=grid, **keys))


def computed(built, cells=None):
    cells = np.arange(built.layout.size) if cells is None else np.array(cells)
    return compute_batch(built, cells).results.values


def every_generator(rng):
    return {
        "own": rng.normal(),
        "child": rng.spawn(1)[0].normal(),
        "numpy": np.random.normal(),
        "numpy_bound": standard_normal(),
        "python": random.gauss(0, 1),
        "python_bound": gauss(0, 1),
        "scipy": norm.rvs(),
        "scipy_frozen": LAW.rvs(),
    }


def test_every_generator_is_seeded_from_the_cell_and_they_are_independent(run_function):
    ds = run_function(every_generator, {"seeds": 600})
    draws = ds[list(every_generator(np.random.default_rng()))].to_dataarray().values
    within_errors(draws.T, 0)
    products = np.einsum("is,js->sij", draws, draws)
    within_errors(products, np.eye(len(draws)))
    alone = computed(experiment(every_generator, {"seeds": [599, 17]}))
    for name in ("own", "child", "numpy", "python_bound", "scipy", "scipy_frozen"):
        np.testing.assert_array_equal(alone[name], ds[name].sel(seed=[17, 599]))


def test_the_two_mersenne_twisters_differ():
    values = computed(experiment(lambda rng: np.random.random() - random.random()))
    assert values["value"].all()


def test_streams_are_pinned():
    """Stores hold these numbers, so a change here needs a new version of the numerics."""
    values = computed(
        experiment(lambda rng, n, way: every_generator(rng), {"n": 10, "way": "a", "seeds": [3]})
    )
    found = [values[name][0] for name in ("own", "child", "numpy", "python")]
    assert found == pytest.approx(PINNED, abs=1e-12)


def test_the_callers_generators_and_filters_are_left_alone():
    def states():
        return np.random.get_state()[1].tolist(), random.getstate(), list(warnings.filters)

    study = cdrate.Study(experiment="function", function=every_generator, grid={"seeds": 3})
    before = states()
    computed(experiment_of(study))
    assert states() == before


def test_threads_of_one_worker_take_turns(run_function, tmp_path):
    def slow(rng):
        import time

        first = np.random.random() + random.random()
        time.sleep(0.002)
        warnings.warn(f"{first}", stacklevel=1)
        return {"first": first, "second": np.random.random() + random.random()}

    options = {"processes": False, "n_workers": 1, "threads_per_worker": 4}
    options |= dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with Client(**options, protocol="inproc", set_as_default=False) as own:
        ds = run_function(slow, {"seeds": 200}, client=own)
    expected = computed(experiment(slow, {"seeds": 200}))
    np.testing.assert_array_equal(ds.second, expected["second"])
    heard = ds.where(ds.warning != "", drop=True)
    assert heard.sizes["seed"] > 100
    assert list(heard.warning.values) == [f"UserWarning: {each}" for each in heard["first"].values]


def test_each_cell_starts_from_the_captured_values_as_they_were(run_function):
    start = np.zeros(2)
    calls = []

    def descend(rng):
        theta = start
        theta += rng.normal(size=2)
        calls.append(1)
        return {"theta": theta, "calls": len(calls)}

    ds = run_function(descend, {"seeds": 50})
    clean = computed(experiment(lambda rng: rng.normal(size=2), {"seeds": 50}))
    np.testing.assert_array_equal(ds.theta, clean["value"])
    assert (ds.calls == 1).all()
    assert not calls and not start.any()
    assert "fresh copy" in experiment(descend).note


def test_a_change_in_a_rare_cell_reaches_no_other():
    level = [0]

    def rarely(rng):
        seen = level[0]
        if rng.random() < 0.1:
            level[0] += 1
        return seen

    assert not computed(experiment(rarely, {"seeds": 100}, returns="value"))["value"].any()


def test_a_cache_lasts_from_cell_to_cell():
    @dataclasses.dataclass
    class Setup:
        size: int

    setup = Setup(3)

    @functools.cache
    def table(size):
        return size

    def cached(rng):
        table(setup.size)
        return {"hits": table.cache_info().hits, "draw": LAW.rvs() + norm.cdf(1)}

    built = experiment(cached, returns=["hits", "draw"])
    assert computed(built, range(3))["hits"].tolist() == [0, 1, 2]
    assert computed(built, range(3, 6))["hits"].tolist() == [3, 4, 5]


def test_a_captured_generator_is_refused_only_if_it_is_drawn_from():
    mine = np.random.default_rng(0)
    with pytest.raises(cdrate.InputError, match="draws from the generator in mine"):
        experiment(lambda rng: mine.normal())
    assert (computed(experiment(lambda rng: (rng or mine).normal()))["status"] == OK).all()


def test_helper_modules_travel_and_keep_their_own_globals(run_function, write):
    write("near.py", "SCALE = 1\ndef scaled():\n    return SCALE\n")
    write("late.py", "def offset():\n    return 100\n")
    write(
        "main.py",
        """
        import near
        def run(rng, scale):
            from late import offset
            if scale > 2:
                near.SCALE = scale
            return near.scaled() + offset()
        """,
    )
    ds = run_function("main.py:run", {"scale": [2, 3, 4], "seeds": 3})
    assert ds.value.values.tolist() == [[101] * 3, [103] * 3, [104] * 3]
    assert "late" not in sys.modules


def test_a_seed_set_inside_draws_a_caution(run_function):
    with pytest.warns(cdrate.CdrateWarning, match="same results for each of its first seeds"):
        run_function(lambda rng: np.random.default_rng(0).normal(), {"seeds": 8})


def test_warnings_stay_with_their_cell_and_filters_end_with_it(run_function, store):
    def noisy(rng, n):
        draw = rng.random()
        if draw < 0.3:
            np.log(np.zeros(1))
            warnings.warn("look out", stacklevel=1)
        warnings.simplefilter("error")
        np.seterr(all="raise")
        return draw

    with pytest.warns(cdrate.CdrateWarning, match="cells gave warnings.*divide by zero"):
        ds = run_function(noisy, {"n": [1], "seeds": 40})
    text = "RuntimeWarning: divide by zero encountered in log; UserWarning: look out"
    assert (ds.status == OK).all() and (ds.value < 0.3).any()
    assert (ds.warning == np.where(ds.value < 0.3, text, "")).all()
    assert cdrate.open(store).warning.dtype == object


Pair = namedtuple("Pair", "a b")


@dataclasses.dataclass
class Record:
    a: float
    b: list


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (3, {"value": 3}),
        (True, {"value": 1}),
        (np.float32(0.5), {"value": 0.5}),
        (np.array(2), {"value": 2}),
        (Fraction(1, 4), {"value": 0.25}),
        (10**30, {"value": 1e30}),
        (float("nan"), {"value": np.nan}),
        ((1, None, np.inf), {"value": [1, np.nan, np.inf]}),
        (pd.Series([1, 2]), {"value": [1, 2]}),
        (pd.Series({"a": 1, "b": 2.5}), {"a": 1, "b": 2.5}),
        (Pair(1, np.True_), {"a": 1, "b": 1}),
        (Record(1.0, [[1, 2], [3, 4]]), {"a": 1, "b": [[1, 2], [3, 4]]}),
        ({"a": pd.NA, "log loss": None}, {"a": np.nan, "log loss": np.nan}),
        ({"a": np.ma.array([1, 2], mask=[0, 1])}, {"a": [1, np.nan]}),
        ({"n": 5, "way": "x", "a": 1}, {"a": 1}),
    ],
    ids=str,
)
def test_what_a_function_may_return(returned, expected):
    values = computed(experiment(lambda rng, n, way: returned, {"n": 5, "way": "x", "seeds": 1}))
    assert set(values) == {*expected, "warning", "reason", "status"}
    assert values["status"] == OK
    for name, value in expected.items():
        np.testing.assert_array_equal(values[name][0], value)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "returned None"),
        ("1.5", "it returned '1.5'; return a number"),
        ({"a": "text"}, "its 'a' is 'text'"),
        ({"a": {"b": 1}}, "its 'a' is {'b': 1}"),
        (1j, "complex"),
        ([[1], [1, 2]], "ragged"),
        ([], "empty array"),
        ({}, "or no variable"),
        (np.timedelta64(1, "s"), "return a number"),
        ({1: 2}, "1 is not text"),
        ({"status": 1}, "every store has its own 'status'"),
        ({"seed": 1}, "every store has its own 'seed'"),
        ({"n": 6}, "'n' already names a setting"),
        ({"N": 6}, "one folder on macOS"),
        ({"../up": 1}, "cannot name a folder"),
        ({"a": [1], "a_index": 2}, "'a_index' already names"),
    ],
    ids=str,
)
def test_a_wrong_result_is_refused_before_any_cluster(returned, message, store, monkeypatch):
    monkeypatch.setattr("cdrate.engine.clusters.local_cluster", None)
    study = cdrate.Study(
        experiment="function", function=lambda rng, n: returned, grid={"n": [5], "seeds": 2}
    )
    with pytest.raises(cdrate.InputError, match=f"^Study: function: .*{message}"):
        cdrate.run(study, store, progress=False)
    assert not store.exists()


def test_a_whole_number_in_the_first_cell_does_not_round_the_rest():
    values = computed(experiment(lambda rng, x: x or 0, {"x": [0, 0.25, 0.5], "seeds": 1}))
    assert values["value"].tolist() == [0, 0.25, 0.5]


def test_branches_may_return_different_variables():
    def branching(rng, way):
        return {"a": {"x": 1, "theta": np.nan}, "b": {"y": 2}, "c": {"theta": [3, 4]}}[way]

    values = computed(experiment(branching, {"way": ["a", "b", "c"], "seeds": 1}))
    np.testing.assert_array_equal(values["y"], [np.nan, 2, np.nan])
    np.testing.assert_array_equal(values["theta"], [[np.nan] * 2, [np.nan] * 2, [3, 4]])


def test_a_variable_that_no_trial_saw_fails_its_cell_until_it_is_declared(run_function):
    def rarely(rng, n):
        return {"x": n} | ({"rare": 7} if n == 30 else {})

    grid = {"n": [10, 20, 30], "seeds": 2}
    ds = run_function(rarely, grid)
    assert ds.status.values[:, 0].tolist() == [OK, OK, FAILED]
    assert "'rare'" in ds.reason.values[2, 0] and "`returns`" in ds.reason.values[2, 0]
    ds = run_function(rarely, grid, returns=["x", "rare"], options={"retry_failed": True})
    np.testing.assert_array_equal(ds.rare[:, 0], [np.nan, np.nan, 7])


def test_shapes_must_not_vary():
    with pytest.raises(
        cdrate.InputError, match=r"shape \(2,\) at p=2 seed=0, and .* \(3,\) at p=3"
    ):
        experiment(lambda rng, p: np.zeros(p), {"p": [2, 3], "seeds": 1})
    built = experiment(lambda rng, p: np.ones(p), {"p": [1, 2], "seeds": 1}, returns={"value": 2})
    assert computed(built)["status"].tolist() == [FAILED, OK]


@pytest.mark.parametrize("failing", [[1], [1, 2], [1, 2, 3, 4]])
def test_first_cells_may_fail(failing):
    def picky(rng, n):
        if n in failing:
            raise ValueError("too few")
        return n

    values = computed(experiment(picky, {"n": [1, 2, 3, 4, 5], "seeds": 1}))
    assert (values["status"] == FAILED).sum() == len(failing)
    assert np.isnan(values["value"][0]) and values["value"][-1] == 5
    assert values["reason"][0].startswith("ValueError: too few (test_isolation.py, line ")


def test_a_function_that_always_fails_says_where(write):
    write("main.py", "def run(rng, size):\n    return rng.normal(size=size).mean()\n")
    expected = r"at size=10.0 seed=0, TypeError.*\(main.py, line 2\).*write 1000 and not 1e3"
    with pytest.raises(cdrate.InputError, match=expected):
        experiment("main.py:run", {"size": [1e1, 1e2], "seeds": 3})
    with pytest.raises(cdrate.InputError, match="SystemExit: 3"):
        experiment(lambda rng: sys.exit(3))


@pytest.mark.parametrize(
    "code",
    [
        "N = 0\ndef run(rng):\n    global N\n    N += 1\n    return N",
        "def run(rng, seen=[]):\n    seen.append(0)\n    return len(seen)",
        "def run(rng):\n    run.n = getattr(run, 'n', 0) + 1\n    return run.n",
        "class C:\n    n = 0\ndef run(rng):\n    C.n += 1\n    return C.n",
        "class C:\n    n = 0\n    def __call__(s, rng):\n        s.n += 1\n        return s.n\nrun = C()",
        "def f(n):\n    def g(rng):\n        nonlocal n\n        n += 1\n        return n\n    return g\nrun = f(0)",
        "C = iter([1, 2, 3, 4, 5, 6])\ndef run(rng):\n    return next(C)",
        "import pandas\nT = pandas.DataFrame({'a': [0]})\ndef run(rng):\n    T['a'] += 1\n    return T.a[0]",
        "import numpy\nA = numpy.zeros((9, 9))[::2].T\ndef run(rng):\n    A[3, 3] += 1\n    return A.sum()",
        "import threading\nL = []\ndef run(rng):\n    L.append(threading.Lock())\n    return len(L)",
    ],
    ids=range(10),
)
def test_state_is_found_wherever_it_is_kept(code, write):
    write("main.py", code)
    assert computed(experiment("main.py:run", returns="value"))["value"].tolist() == [1] * 6


def test_state_in_a_scripts_class_is_found_on_a_spawned_worker(monkeypatch):
    script = {"__name__": "__main__"}
    exec("class C:\n    n = 0\ndef run(rng):\n    C.n += 1\n    return C.n", script)
    built = experiment(script["run"], returns="value")
    monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__mp_main__"))
    assert computed(built)["value"].tolist() == [1] * 6


def test_what_keeps_no_state_shares_one_copy(write):
    write("near.py", "import warnings\ndef warn():\n    warnings.warn('careful')\n")
    write(
        "main.py",
        """
        import contextlib, enum, functools, logging, re
        from typing import NamedTuple
        import near, numba, numpy as np, pandas as pd, scipy
        TABLE = pd.DataFrame({"x": [1.0, 2.0], "who": ["a", "b"]})
        LOG, WORD = logging.getLogger("mine"), re.compile("a")
        Way = enum.Enum("Way", "up down")
        class Pair(NamedTuple):
            a: float
        @numba.njit
        def fast(rng):
            return rng.random()
        @contextlib.contextmanager
        def quiet():
            yield
        def run(rng):
            with quiet():
                getattr(near, "warn")()
            LOG.debug(WORD)
            return Pair(fast(rng) + TABLE.groupby("who").x.sum()["a"] + Way.up.value + scipy.special.erf(1))
        """,
    )
    built = experiment("main.py:run", returns="a")
    assert (computed(built)["status"] == OK).all()
    assert not built.function.keeps_state


@pytest.mark.parametrize("size", [1, 300_000])
def test_state_that_returns_to_its_start_reaches_no_cell(size, run_function):
    state = np.zeros(size)

    def toggling(rng, n):
        before, state[0] = state[0], rng.random() < 0.1
        return float(before)

    assert run_function(toggling, {"n": [1, 2], "seeds": 100}).value.sum() == 0


def test_dask_draws_nothing_from_a_cells_generator(run_function, store, tmp_path):
    def patient(rng, n):
        from dask.sizeof import sizeof

        return [sizeof(list(range(n))), random.random()][1]

    ds = run_function(patient, {"n": [2, 1000], "seeds": 3}, paired=["n"])
    np.testing.assert_array_equal(ds.value[0], ds.value[1])


ORDINARY = """
import functools, sys
import numpy as np, pandas as pd

CUT, POWER = 0.5, 2

def bend(x):
    return x + 1

@functools.singledispatch
def size(value):
    return sum(map(size, value))

size.register(int, lambda value: value)

def formula(text):  # as patsy and formulaic look names up
    return eval(text.partition("~")[2], sys._getframe(1).f_globals, {"x": 3})

def run(rng, n, model):
    if n == 1:
        return None
    rows = len(pd.DataFrame({"x": [0.2, 0.6, 0.9]}).query("x > @CUT"))
    return {"rows": rows, "size": size([n, [1]]), "fit": formula("y ~ bend(x)"), "given": formula(model)}
"""


def test_ordinary_code_runs_and_names_in_its_text_are_hashed(run_function, write):
    grid = {"n": [1, 10], "model": "y ~ x**POWER", "seeds": 1}
    write("mine.py", ORDINARY)
    ds = run_function("mine.py:run", grid)
    assert (ds.status == 1).all() and ds.rows.sel(n=1).isnull()
    assert [ds[name].sel(n=10).item() for name in ("rows", "size", "fit", "given")] == [2, 11, 4, 9]
    for old, new, message in (
        ("0.5, 2", "0.55, 2", "CUT was 0.5"),
        ("0.5, 2", "0.5, 3", "in given"),
        ("value: value", "value: -value", "code.size"),
    ):
        write("mine.py", ORDINARY.replace(old, new))
        with pytest.raises(cdrate.InputError, match=message):
            run_function("mine.py:run", grid)


def test_what_numba_compiled_before_an_edit_is_never_used(write, store, monkeypatch):
    write(
        "mine.py",
        """
        import numba
        GAIN = 2.0
        total = numba.njit(lambda x: GAIN * x)
        def run(rng, n): return total(float(n))
        run(None, 1)
        GAIN = 30.0
    """,
    )
    study = cdrate.Study(
        experiment="function", function="mine.py:run", grid={"n": [10], "seeds": 1}
    )
    assert cdrate.run(study, store, workers=0, progress=False).value == 300
    assert cdrate.replay(store, {}, study)["matches"]


def test_debugging_needs_no_store_and_calls_one_cell(write, cli):
    write("mine.py", "def run(rng, n):\n    print('at', n)\n    return {'inverse': 1 / (n - 2)}")
    write(
        "s.toml",
        'experiment = "function"\nfunction = "mine.py:run"\n[grid]\nn = [1, 2, 3]\nseeds = 1',
    )
    shown = cli("replay", "none.zarr", "n=3", "--study", "s.toml", "--debug").stdout
    assert shown == "at 3\nn=3 seed=0: ok\n  inverse = 1.0\n"
    with pytest.raises(ZeroDivisionError):
        cli("replay", "none.zarr", "n=2", "--study", "s.toml", "--debug")
