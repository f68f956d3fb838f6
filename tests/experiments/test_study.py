"""Any input gives a study, or one line that names the file, the key and the fix."""

import threading

import numpy as np
import pytest
import tomli_w
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from builders import run, study, tables, write_study
from cdrate import Family, InputError, Study

BAD = [
    ({"grid__seed": 3}, "grid.seed: unknown key; did you mean 'seeds'"),
    ({"cd__burnin": 3}, "cd.burnin: unknown key; did you mean 'burn_in'"),
    ({"shedules": {}}, "shedules: unknown key; did you mean 'schedules'"),
    ({"schedules__tuned": {"eta": 1}}, "schedules.tuned.eta: unknown key; did you mean 'eta0'"),
    ({"model__family": "fvmb"}, "model.family: 'fvmb' is not known; did you mean 'fvbm'"),
    ({"model__theta": [1, 2]}, "model.theta: has 2 values, but this model has 3"),
    ({"model__theta": [1, float("nan"), 2]}, "model.theta: nan is not finite"),
    ({"model__p": None}, "model.p: missing"),
    ({"model__p": 10**9}, "model.p: 1000000000 is past the limit"),
    ({"cd__burn_in": 201}, "cd.burn_in: 201 is past the horizon of 200"),
    ({"grid__n": [100, 1e2]}, "grid.n: 100 is a duplicate"),
    ({"grid__seeds": [1, 1]}, "grid.seeds: 1 is a duplicate"),
    ({"grid__m": []}, "grid.m: the list is empty"),
    ({"grid__n": [10.5]}, "grid.n: 10.5 is not a whole number"),
    ({"grid__n": [True]}, "grid.n: true is not a number"),
    ({"grid__n": ["100"]}, "without quotes"),
    ({"grid__n": [1e13]}, "grid.n: 10000000000000.0 is past the limit"),
    ({"grid__m": [10**7]}, "grid.m: 10000000 is past the limit"),
    ({"cd__steps": 10**11}, "cd.steps: 100000000000 is past the limit"),
    ({"cd__steps_power": 2}, "cd.steps_power: the longest run is past the limit"),
    ({"grid__seeds": 10**15}, "grid.seeds: 1000000000000000 is past the limit"),
    (
        {"grid__seeds": 10**7, "grid__m": list(range(1, 99))},
        "grid: 1,960,000,000 cells are past the limit",
    ),
    ({"schedules": {}}, "schedules: the table has 0 entries"),
    ({"schedules__tuned": {"eta0": -1}}, "schedules.tuned.eta0: -1 is out of range"),
    ({"schedules__tuned": {"eta0": 1, "offset": -1}}, "schedules.tuned.offset: -1 is out of range"),
    (
        {"schedules__tuned": {"eta0": 1e308, "offset": -0.9}},
        "schedules.tuned: the step at t = 1 is infinite",
    ),
    (
        {"schedules__tuned": {"eta0": 1, "power": 500}},
        "schedules.tuned: the step is zero at the burn-in",
    ),
    ({"cd__boundary": "freeze"}, "cd.radius: missing"),
    (
        {"cd__boundary": "freeze", "cd__radius": 0.1, "cd__init": "truth"},
        "cd.init: the start lies outside",
    ),
    ({"cd__kernel": ["metropolis"]}, "move it to [grid]"),
    ({"grid__steps": [300]}, "grid.steps: it is set under [cd] too"),
    ({"cd__method": "minibatch"}, "cd.batch: missing"),
    ({"cd__batch": 5}, "cd.batch: no method here reads batches"),
    ({"name": "../outside"}, "name: '../outside' cannot name a folder"),
    ({"name": "/tmp/outside"}, "cannot name a folder"),
    ({"name": "a\nb"}, "name: 'a\\nb' is not usable text"),
    ({"model": {"family": "absent.py:x", "theta": [1]}}, "model.family: cannot read"),
    (
        {"model": {"family": "ising", "rows": 9, "cols": 9, "theta": [0, 0]}, "grid__n": [1e9]},
        "grid.n: past the limit",
    ),
    ({"theory": {"diagnose": True}}, "theory.diagnose: it needs a radius"),
    ({"precision": {"half_width": 0.1, "max_seeds": 99}}, "precision: it grows a count of seeds"),
]


@pytest.mark.parametrize(("changes", "message"), BAD)
def test_bad_studies(tmp_path, changes, message):
    path = write_study(tmp_path / "bad.toml", **changes)
    with pytest.raises(InputError) as caught:
        Study.from_file(path)
    assert (
        str(caught.value).startswith(f"{path}: ")
        and message in str(caught.value)
        and "\n" not in str(caught.value).replace("\n- ", " ")
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [("a = 1\na = 2", "duplicate"), ("a = \u201cx\u201d", "straight quotes"), ("a = " + "[" * 5000, "not valid TOML"),
     ("#" * 5_000_000, "past the limit")],
    ids=["twice", "quotes", "deep", "huge"],
)  # fmt: skip
def test_bad_files(tmp_path, content, message):
    (path := tmp_path / "bad.toml").write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        Study.from_file(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(tmp_path, encoding):
    text = "# \u00e9tude\n" + tomli_w.dumps(
        tables(grid={"seeds": 4.0, "m": 2, "n": [1e4, 1e2]}, cd__steps=2e2)
    )
    (path := tmp_path / "saved.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert Study.from_file(path).to_dict() == study().to_dict()


def test_python_values_and_the_resolved_study_are_studies_too():
    resolved = study(grid__n=10 ** np.array([2, 4]), model__theta=np.array([0.5, 1, 0.5])).to_dict()
    assert resolved == study().to_dict()
    assert Study(**resolved).to_dict() == resolved


WORDS = [
    "fvbm",
    "ising",
    "potts",
    "ergm",
    "gaussian",
    "mle",
    "truth",
    "freeze",
    "project",
    "online",
    "exact",
    "minibatch",
    "log",
    "step",
    "metropolis",
    "x.py:y",
    "training",
    "spd-rate",
]
KEYS = [
    "eta0",
    "power",
    "offset",
    "kind",
    "every",
    "auto",
    "seed",
    "scale",
    "family",
    "theta",
    "half_width",
    "max_seeds",
]
VALUES = st.recursive(
    st.one_of(
        st.booleans(),
        st.integers(-2, 5),
        st.integers(),
        st.floats(),
        st.text(max_size=4),
        st.sampled_from(WORDS),
        st.dates(),
    ),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=6,
)
SETTINGS = [
    "steps",
    "burn_in",
    "init",
    "kernel",
    "boundary",
    "radius",
    "method",
    "batch",
    "averaging",
    "steps_power",
    "burn_in_fraction",
]
PLACES = [
    *[
        "name",
        "root_seed",
        "experiment",
        "precision",
        "truths",
        "theory",
        "model",
        "grid",
        "cd",
        "schedules",
        "schedules__tuned",
        "theory__gamma",
    ],
    *(f"model__{key}" for key in ("family", "p", "theta", "rows", "nodes", "terms")),
    *(f"grid__{key}" for key in ("n", "m", "seeds", *SETTINGS)),
    *(f"cd__{key}" for key in (*SETTINGS, "limits")),
]
MANY = settings(
    max_examples=600,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def assert_study_or_one_line(path):
    try:
        assert Study.from_file(path).to_dict()["grid"]["seeds"]
    except InputError as error:
        assert str(error).startswith(f"{path}: ") and "\n" not in str(error).replace("\n- ", " ")


@MANY
@given(changes=st.dictionaries(st.sampled_from(PLACES), VALUES, min_size=1, max_size=2))
def test_any_values_give_a_study_or_a_clear_error(tmp_path, changes):
    deepest_first = dict(sorted(changes.items(), key=lambda item: "__" not in item[0]))
    assert_study_or_one_line(write_study(tmp_path / "any.toml", **deepest_first))


@MANY
@given(at=st.integers(0, 260), cut=st.integers(0, 9), noise=st.binary(max_size=6))
def test_any_bytes_give_a_study_or_a_clear_error(tmp_path, at, cut, noise):
    text = tomli_w.dumps(tables()).encode()
    (path := tmp_path / "any.toml").write_bytes(text[:at] + noise + text[at + cut :])
    assert_study_or_one_line(path)


def own(phi, **options):
    return {"model": {"family": Family(3, [0, 1], phi, **options), "theta": [0.1, 0.2]}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (own(lambda x: [x[0], 2 * x[0] + 1]), "linearly dependent: a combination of phi1, phi2"),
        (own(lambda x: [x[0], np.log(x[1])]), "phi is not finite at x = [0, 0, 0]"),
        (own(lambda x: x[: 1 + x[0]]), "different lengths"),
        (own(lambda x: np.outer(x, x)), "shape (3, 3)"),
        (own(lambda x: x[7]), "phi raised IndexError"),
        (
            own(lambda x: x[:2], carrier=lambda x: -1),
            "carrier must return one number, zero or more",
        ),
        (own(lambda x: x[:2], names=["a"]), "1 names for 2 statistics"),
        (
            {"cd__kernel": lambda theta, states, law: np.full((4, 4), 0.25)},
            "does not leave the model's law invariant",
        ),
        ({"cd__kernel": lambda theta, states, law: np.eye(3)}, "returns shape (3, 3)"),
        ({"cd__kernel": lambda theta, states, law: 2 * np.eye(4)}, "rows are not probabilities"),
        ({"schedules__tuned": lambda t: 5 - t}, "the step at t = 6 is -1"),
    ],
)
def test_a_users_code_is_checked_up_front(changes, message):
    with pytest.raises(InputError) as caught:
        study(**changes)
    assert message in str(caught.value)


def test_code_that_cannot_travel_is_refused(store, client):
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent to workers"):
        run(store, client, schedules__tuned=lambda t: lock and 1 / t)
