"""Pickles and saved machines of release 6f2031c, and its hashes of functions that capture cdrate's objects."""

import importlib.metadata
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import captures
import cdrate
from builders import REPOSITORY
from cdrate.inputs.code.isolation import Isolated

RELEASED = REPOSITORY / "tests/fixtures/6f2031c"
PINNED = json.loads((RELEASED / "hashes.json").read_text())


def unpickled(name):
    return pickle.loads((RELEASED / f"{name}.pickle").read_bytes())


def test_a_released_machine_loads_and_samples_as_a_new_one():
    new = captures.machine()
    for old in (unpickled("machine"), cdrate.load_machine(RELEASED / "machine.npz")):
        assert type(old) is cdrate.Machine
        np.testing.assert_array_equal(old.weights[0], new.weights[0])
        np.testing.assert_array_equal(old.sample(20, sweeps=3), new.sample(20, sweeps=3))


@pytest.mark.parametrize("optimizer", captures.OPTIMIZERS)
def test_a_released_rbm_goes_on_training_as_if_it_had_never_been_saved(optimizer):
    old = unpickled(f"rbm-{optimizer}")
    again = pickle.loads(pickle.dumps(old))
    expected = captures.fitted(optimizer).partial_fit(captures.BITS).components_
    for each in (old, again):
        assert type(each) is cdrate.RBM
        np.testing.assert_allclose(each.partial_fit(captures.BITS).components_, expected, atol=1e-5)


def test_released_pickles_load_before_cdrate_is_imported():
    script = "import pickle, sys; [pickle.load(open(file, 'rb')) for file in sys.argv[1:]]"
    subprocess.run([sys.executable, "-c", script, *RELEASED.glob("*.pickle")], check=True)


def test_functions_that_capture_cdrates_objects_keep_their_hashes():
    objects = captures.objects() | {
        f"rbm-{optimizer}": unpickled(f"rbm-{optimizer}") for optimizer in captures.OPTIMIZERS
    }
    names = list(PINNED["hashes"])
    libraries = PINNED["libraries"]
    if any(importlib.metadata.version(name) != version for name, version in libraries.items()):
        # These hold other libraries' objects, whose hashes may follow those libraries' versions.
        names = [name for name in names if not name.startswith(("rbm-", "a ", "an "))]
    found = {name: Isolated.of(captures.holding(objects[name]), Path()).digest for name in names}
    assert found == {name: PINNED["hashes"][name] for name in names}


def test_new_pickles_hold_public_names_only():
    for each in (captures.machine(), cdrate.RBM(), *map(captures.fitted, captures.OPTIMIZERS)):
        for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
            content = pickle.dumps(each, protocol)
            assert b"cdrate" in content and b"cdrate." not in content
            assert type(pickle.loads(content)) is type(each)
