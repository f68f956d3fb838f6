"""What counts as a change of a user's function, and what does not."""

import importlib
import json
import os
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

import cdrate
from cdrate.inputs.code.isolation import Isolated

MAIN = '''
import dataclasses, enum, functools, logging
from pathlib import Path
from typing import NamedTuple
import numba, numpy as np, pandas as pd
from numpy import mean
from random import gauss
from scipy import stats
from scipy.stats import norm
import helper
import tools.inner
from helper import shift

WIDTH = 0.5
__HIDDEN = 30
UNUSED = 1
NAMES = {"pear", "apple", "plum", "fig"}
DATA = np.arange(6.0).reshape(2, 3)
FRAME = pd.DataFrame({"x": [1.0, 2.0], "who": ["a", "b"]})
LAW = stats.t(df=4)
HERE = Path(__file__).parent
LOG = logging.getLogger(__name__)

class Sort(enum.Enum):
    ONE = 11

class Pair(NamedTuple):
    left: float = 12.0

@dataclasses.dataclass
class Model:
    rate: float = 13.0
    steps: list = dataclasses.field(default_factory=lambda: [14])
    def predict(self):
        return self.rate + 15
    @property
    def double(self):
        return 16

MODEL = Model(17.0)

@numba.njit
def fast(x):
    return x + 18

@functools.cache
def table(n):
    return n + 19

def scaled(factor):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*arguments, **keywords):
            return factor * function(*arguments, **keywords)
        return wrapper
    return decorate

@scaled(20)
def run(rng, n, power=21):
    """A docstring."""
    import late
    from tools.other import OFFSET
    # A comment.
    used = [DATA, FRAME, LAW, HERE, LOG, Sort, Pair, MODEL, fast, table, norm, gauss, mean, __HIDDEN]
    inner = lambda name: name in NAMES and name in {"a", "b", "c"} and WIDTH
    return helper.first(n) + shift + late.VALUE + OFFSET + tools.inner.deep() + 22
'''
FILES = {
    "main.py": MAIN,
    "helper.py": "shift = 23\nSCALE = 24\ndef first(n):\n    return second(n)\n"
    "def second(n):\n    return n * SCALE + 25\ndef unrelated():\n    return 26\n",
    "late.py": "VALUE = 27\n",
    "tools/inner.py": "def deep():\n    return 28\n",
    "tools/other.py": "OFFSET = 29\n",
    "tools/__init__.py": "",
}


@pytest.fixture
def parts_after(write):
    def parts_after(old="", new="", folder="."):
        assert not old or sum(text.count(old) for text in FILES.values()) == 1
        Path(folder).mkdir(exist_ok=True)
        for name, text in FILES.items():
            write(f"{folder}/{name}", text.replace(old, new))
        return Isolated.of("main.py:run", Path(folder)).fingerprint

    return parts_after


def changed(before, after):
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def test_every_change_is_seen_and_named(parts_after):
    before = parts_after()
    for old, new, names in [
        ("WIDTH = 0.5", "WIDTH = 0.5000000000000001", ["WIDTH"]),
        ('"fig"', '"date"', ["NAMES"]),
        ("reshape(2, 3)", "reshape(3, 2)", ["DATA"]),
        ('["a", "b"]', '["a", "c"]', ["FRAME"]),
        ("df=4", "df=5", ["LAW"]),
        ("stats.t(", "stats.chi2(", ["LAW"]),
        ("from numpy import mean", "from numpy.ma import mean", ["mean"]),
        ("import norm", "import laplace as norm", ["norm"]),
        ("ONE = 11", "ONE = 0", ["Sort"]),
        ("= 12.0", "= 0.0", ["Pair"]),
        ("= 13.0", "= 0.0", ["MODEL"]),
        ("[14]", "[0]", ["MODEL"]),
        ("+ 15", "- 15", ["MODEL"]),
        ("return 16", "return 0", ["MODEL"]),
        ("17.0", "0.0", ["MODEL"]),
        ("+ 18", "- 18", ["fast"]),
        ("+ 19", "- 19", ["table"]),
        ("scaled(20)", "scaled(0)", ["factor"]),
        ("power=21", "power=0", ["function", "function'"]),
        ("+ 22", "- 22", ["function", "function'"]),
        ("__HIDDEN = 30", "__HIDDEN = 0", ["__HIDDEN"]),
        ("shift = 23", "shift = 0", ["shift"]),
        ("SCALE = 24", "SCALE = 0", ["SCALE"]),
        ("+ 25", "- 25", ["second"]),
        ("VALUE = 27", "VALUE = 0", ["late.VALUE"]),
        ("return 28", "return 0", ["tools.inner.deep"]),
        ("OFFSET = 29", "OFFSET = 0", ["tools.other.OFFSET"]),
    ]:
        found = changed(before, parts_after(old, new))
        assert [name for name in found if "dflt" not in name] == names, old


def test_what_cannot_change_a_result_is_no_change(parts_after):
    before = parts_after()
    for old, new in [
        ("# A comment.", "# Another,\n\n    # and longer."),
        ('    """A docstring."""\n', ""),
        ("def run(rng, n, power=21)", "def run(\n    rng: object, n, power = 21,\n)"),
        ("UNUSED = 1", "UNUSED = 2\nMORE = 3"),
        ("return 26", "return 0"),
    ]:
        assert changed(before, parts_after(old, new)) == [], old
    assert parts_after(folder="moved") == before


def test_other_processes_agree_whether_the_file_is_a_script_or_is_named(parts_after, write):
    named = parts_after()
    ending = """
import json
from cdrate.inputs.code.isolation import Isolated
print(json.dumps(Isolated.of(run, Path()).fingerprint))
"""
    write("script.py", MAIN + ending)
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    output = subprocess.check_output([sys.executable, "script.py"], env=environment)
    assert changed(named, json.loads(output)) == []


def parts(function):
    return Isolated.of(function, Path()).fingerprint


def test_closures_partials_lambdas_and_objects():
    def closure(width):
        return lambda rng: width

    def plain(rng, width):
        return width

    class Runner:
        def __init__(self, width):
            self.width = width

        def __call__(self, rng):
            return self.width

    for make in (closure, Runner, lambda w: Runner(w).__call__, lambda w: partial(plain, width=w)):
        assert parts(make(1.0)) == parts(make(1.0))
        assert parts(make(1.0)) != parts(make(2.0))
    first, second = (lambda rng: 1), (lambda rng: 2)
    assert parts(first) != parts(second)


def test_code_with_no_source():
    def typed(text):
        names = {}
        exec(text, names)
        return parts(names["run"])

    assert typed("run = lambda rng: 1 + rng") == typed("\n\nrun = lambda  rng : 1+rng  # more")
    assert typed("run = lambda rng: 1 + rng") != typed("run = lambda rng: 1.0 + rng")
    assert typed("run = lambda rng: rng.normal()") != typed("run = lambda rng: rng.random()")


def test_a_file_edited_since_its_import_does_not_vouch_for_the_old_code(write, monkeypatch):
    monkeypatch.syspath_prepend(write("edited.py", "def run(rng):\n    return 1\n").parent)
    module = importlib.import_module("edited")
    try:
        before = parts(module.run)
        write("edited.py", "def run(rng):\n    return 22\n")
        still_loaded = parts(module.run)
        reloaded = parts(importlib.reload(module).run)
    finally:
        del sys.modules["edited"]
    assert reloaded not in (before, still_loaded)


def test_a_module_that_is_looked_into_by_name_counts_whole(write):
    write("main.py", "import methods\ndef run(rng, name):\n    return getattr(methods, name)()\n")
    write("methods.py", "def a():\n    return 1\n")
    before = parts("main.py:run")
    write("methods.py", "def a():\n    return 22\n")
    assert changed(before, parts("main.py:run")) == ["methods.a"]


def test_text_is_never_stored_and_values_may_contain_themselves():
    secret = "a password"
    loop = [1]
    loop.append(loop)
    assert secret not in json.dumps(parts(lambda rng: (secret, loop)))


def test_what_cannot_be_sent_is_named():
    guard = threading.Lock()
    with pytest.raises(cdrate.InputError, match="guard, which it uses, cannot be sent to workers"):
        parts(lambda rng: guard)


def test_a_function_in_an_installed_package_changes_with_that_package(write, monkeypatch):
    Path("site-packages").mkdir()
    write("site-packages/bought/__init__.py", "def run(rng):\n    return 1\n")
    monkeypatch.syspath_prepend(Path("site-packages").absolute())
    module = importlib.import_module("bought")
    try:
        before = parts(partial(module.run))
        write("site-packages/bought/more.py", "A = 1\n")
        assert changed(before, parts(partial(module.run))) == ["the package bought"]
    finally:
        del sys.modules["bought"]


def test_a_file_as_another_editor_saves_it(write):
    text = 'def run(rng):\n    return len("""é\n""")\n'
    path = write("main.py", text)
    before = parts("main.py:run")
    path.write_bytes(text.replace("\n", "\r\n").replace("    ", "\t").encode("utf-8-sig"))
    assert parts("main.py:run") == before
