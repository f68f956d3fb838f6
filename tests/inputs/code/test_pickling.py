"""Users' code is what it was when it was hashed, and settings take any array."""

import array
import functools
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cdrate
from builders import experiment_of, study, write_study
from cdrate.inputs.code.callbacks import frozen
from cdrate.inputs.code.pickling import pickle_with_code

SCALE = 200.0


@functools.cache
def factorial(count):
    return count * factorial(count - 1) if count else SCALE


class Decay:
    @functools.cached_property
    def offset(self):
        return 50

    def __call__(self, t):
        return SCALE / (t + self.offset)


def on_a_worker(study):
    experiment = pickle.loads(pickle_with_code(experiment_of(study)))
    return experiment.compute(experiment.layout.point(0)).values["delta"]


def lazy_kernel(theta, states, probabilities):
    return np.eye(len(states)) / SCALE + (1 - 1 / SCALE) * probabilities


LONG_CHAIN = cdrate.Family(17, [0, 1], lambda x: SCALE / 200 * x.sum(axis=1), vectorized=True)
OWN_CODE = {
    "global": {"schedules": {"own": lambda t: SCALE / (t + 50)}},
    "cached helper": {"schedules": {"own": lambda t: factorial(1) / (t + 50)}},
    "object": {"schedules": {"own": Decay()}},
    "kernel": {"cd__kernel": lazy_kernel},
    "family": {
        "model": {"family": LONG_CHAIN, "theta": [0.1]},
        "grid__n": 5,
        "cd": {"steps": 3, "limits": False},
    },
}


@pytest.mark.parametrize("name", OWN_CODE)
def test_code_is_frozen_when_it_is_hashed(name, monkeypatch):
    first = study(**OWN_CODE[name])
    right = on_a_worker(first)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    second = study(**OWN_CODE[name])
    assert on_a_worker(first) == right != on_a_worker(second)
    assert experiment_of(first).layout != experiment_of(second).layout


def test_freezing_leaves_the_users_own_class_alone(monkeypatch):
    copy = frozen(Decay())
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert (Decay()(50), copy(50)) == (0.02, 2.0)


def test_cached_helpers_in_files_reach_real_workers(store, client, tmp_path):
    (tmp_path / "beside.py").write_text(
        "from functools import lru_cache\n@lru_cache(maxsize=2)\ndef offset(): return 50\n"
    )
    (tmp_path / "own.py").write_text(
        "import functools, beside\n@functools.cache\ndef rate(t): return 200 / (t + beside.offset())\n"
    )
    path = write_study(tmp_path / "study.toml", schedules={"own": "own.py:rate"})
    ds = cdrate.run(path, store, client, progress=False)
    assert (ds.status == 1).all() and cdrate.replay(store, {"n": 100, "seed": 0}, path)["matches"]


def test_code_that_cannot_travel_still_serves_here(store, client):
    lock = threading.Lock()
    locked = study(schedules={"own": lambda t: lock and 1 / t})
    assert cdrate.plan(locked, store)["to_do"] == 8
    with pytest.raises(cdrate.InputError, match=r"cannot be sent to workers .*lock"):
        cdrate.run(locked, store, client)


@pytest.mark.parametrize(
    ("key", "given", "plain"),
    [
        ("model__theta", pd.Series([0.5, 1, 0.5], ["x1", "x1x2", "x2"]), [0.5, 1, 0.5]),
        ("cd__init", xr.DataArray([0.0, 1, 0]), [0, 1, 0]),
        ("grid__init", np.eye(3)[:2], [[1, 0, 0], [0, 1, 0]]),
        ("grid__n", pd.Index([100, 10]), [10, 100]),
        ("grid__n", np.geomspace(8, 2**30, 28), [2**power for power in range(3, 31)]),
        ("grid__n", list(xr.DataArray([10, 20])), [10, 20]),
        ("grid__n", array.array("i", [5, 6]), [5, 6]),
        ("grid__m", {1: "a", 2: "b"}.keys(), [1, 2]),
        ("grid__seeds", xr.DataArray(7), 7),
        ("grid__seeds", pd.Series([2**62 + 1, 0]), [0, 2**62 + 1]),
        ("grid__kernel", pd.Categorical(["metropolis"]), ["metropolis"]),
        ("cd__averaging", xr.DataArray("uniform"), "uniform"),
        ("cd__limits", np.array(False), False),
    ],
)
def test_settings_take_any_array(key, given, plain):
    assert study(**{key: given}).to_dict() == study(**{key: plain}).to_dict()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid__n": np.geomspace(10, 100, 3)}, "31.6.* is not a whole number"),
        ({"grid__n": [10**10 + 0.5]}, "not a whole number"),
        ({"grid__n": pd.Series([10, None])}, "not finite"),
        ({"cd__steps": pd.Series([10, 20])}, "move it to"),
    ],
)
def test_arrays_get_the_same_checks(changes, message):
    with pytest.raises(cdrate.InputError, match=message):
        study(**changes)
