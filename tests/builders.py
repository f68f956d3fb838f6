"""Small studies and runs for the tests."""

import copy
import json
import shutil
from pathlib import Path

import numpy as np
import tomli_w
import xarray as xr

import cdrate
from cdrate.cd.methods import METHODS
from cdrate.cd.run.boundary import Boundary
from cdrate.cd.run.paths import LANE_PATHS, cheapest_path, lane_table, open_steps
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.simulation import simulate
from cdrate.cd.run.summary import summarise
from cdrate.cd.schedules import Power
from cdrate.experiments.study import parsed
from cdrate.families.state_tables import StateTables
from cdrate.foundation.streams import stream
from cdrate.kernels import KERNELS

REPOSITORY = Path(__file__).parents[1]
STORES = REPOSITORY / "tests/fixtures/stores"
CODE = REPOSITORY / "tests/fixtures/code"  # behind those stores
# From an independent enumeration. States are in counting order, the first site most significant.
EXACT = json.loads((REPOSITORY / "tests/fixtures/exact_values.json").read_text())
PAPER_THETA = np.array([0.5, 1.0, 0.5])
SMALL = {
    "name": "small",
    "model": {"family": "fvbm", "p": 2, "theta": [0.5, 1.0, 0.5]},
    "grid": {"n": [100, 10_000], "m": [2], "seeds": 4},
    "schedules": {"tuned": {"eta0": 200.0, "offset": 50}},
    "cd": {"steps": 200, "burn_in": 100},
}


def released_store(name, path):
    """Unpack a store that a release wrote."""
    shutil.unpack_archive(STORES / f"{name}.zip", path)
    return path


def settings(
    model,
    kernel="gibbs-random",
    m=1,
    steps=1,
    burn_in=0,
    schedule=None,
    rule="none",
    radius=None,
    method="cd",
    **more,
):
    kernel = KERNELS[kernel]() if isinstance(kernel, str) else kernel
    schedule = schedule or Power(eta0=1.0)
    return RunSettings(
        model,
        kernel,
        m,
        schedule,
        steps,
        burn_in,
        Boundary.of(model, rule, radius),
        METHODS[method],
        **more,
    )


def unlumped(model):
    """The same law with no classes of states, as a plain twin."""
    twin = model.model_construct(
        **{name: getattr(model, name) for name in type(model).model_fields}
    )
    vars(twin)["tables"] = StateTables(twin, lumps=False)
    return twin


def blocks_of(run, dataset, start, rng, path=None):
    """The blocks of one run, by default on the path that is cheapest for it."""
    path = path or cheapest_path(run, dataset.n, seeds=1)[0]
    return simulate(run, path, [dataset], start[None], [rng])


def iterates_of(*how):
    return np.concatenate([block.iterates[0] for block in blocks_of(*how)])


def summary_of(run, truth, blocks):
    return summarise(run, truth, blocks, runs=1)[0]


def gradients_of(run, dataset, theta, path, count, rng=None, eta=1e-10):
    """Steps so small that theta stands still, scaled back up."""
    if path in LANE_PATHS:
        dataset = lane_table(run).gather(dataset)
    steps = open_steps(path, run, [dataset], [rng or stream(path)])
    (iterates,), _ = steps.advance(theta[None], np.full(count, eta), np.empty((1, count, 0), int))
    return np.diff(np.vstack([theta, iterates]), axis=0) / eta


def tables(**changes):
    """SMALL with changes: `grid__n=[10]` sets one key, `model={...}` a whole table, and None removes."""
    study = copy.deepcopy(SMALL)
    for path, value in changes.items():
        *outer, key = path.split("__")
        table = study.setdefault(outer[0], {}) if outer else study
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
    return study


def study(**changes):
    return cdrate.Study(**tables(**changes))


def write_study(path, **changes):
    path.write_text(tomli_w.dumps(tables(**changes)), encoding="utf-8")
    return path


def run(store, client, **changes):
    return cdrate.run(study(**changes), store, client, progress=False)


def experiment_of(study):
    return parsed(study).experiment()


def same_cells(first, second):
    """Bit for bit, by label."""
    xr.testing.assert_equal(first, second.sel({name: first[name].values for name in first.indexes}))


def within_errors(samples, expected, errors=4.5):
    """The mean of the samples (one a row), in Monte Carlo standard errors."""
    samples = np.asarray(samples)
    error = samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    assert np.all(np.abs(samples.mean(axis=0) - expected) <= errors * error + 1e-9), (
        samples.mean(axis=0),
        expected,
    )
