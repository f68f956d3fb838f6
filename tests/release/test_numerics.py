"""Each version of the numerics gives its pinned numbers. Those of version 1 are from release 3c417b1."""

import json

import numpy as np
import pytest

import cdrate
from builders import REPOSITORY, experiment_of
from cdrate.engine.batch import compute_batch
from cdrate.foundation.provenance import environment
from cdrate.inference.reasons import REASONS
from pinned import LATER_STUDIES, STUDIES, spread

PINNED = json.loads((REPOSITORY / "tests/fixtures/numerics-1.json").read_text())
# Another processor or library rounds differently. Another stream or path moves the second digit.
ELSEWHERE = {"rtol": 1e-4, "atol": 1e-5}
SAME_PLATFORM = environment() | {"cdrate": ""} == PINNED["environment"] | {"cdrate": ""}


@pytest.mark.parametrize("name", STUDIES)
def test_cells_have_their_released_values(name):
    experiment = experiment_of(cdrate.Study(**STUDIES[name], numerics=1))
    computed = compute_batch(experiment, np.arange(experiment.layout.size)).results.values
    assert set(computed["reason"]) == {""}
    for variable, released in PINNED["studies"][name].items():
        if variable == "delta_limit":
            # The release gave projected runs the drift's own root, which was a fault.
            corrected = computed["limit_status"] == list(REASONS).index("on_boundary")
            assert corrected.any() == ("boundaries" in name)
            computed[variable][corrected] = np.array(released)[np.flatnonzero(corrected)]
        if SAME_PLATFORM:
            np.testing.assert_array_equal(spread(computed[variable]), released, variable)
        else:
            np.testing.assert_allclose(
                spread(computed[variable]), released, err_msg=variable, **ELSEWHERE
            )


def test_the_pinned_cells_take_every_path():
    taken = set()
    for name, tables in STUDIES.items():
        if "cd" in tables:
            experiment = experiment_of(cdrate.Study(**tables, numerics=1))
            paths = {
                experiment.row(experiment.layout.point(cell)).path
                for cell in range(experiment.layout.size)
            }
            assert paths == {name.split()[0]}
            taken |= paths
    assert taken == {
        "counts_jump",
        "counts_stepwise",
        "counts_matrix",
        "lanes",
        "numpy",
        "expectation",
    }


@pytest.mark.parametrize("name", LATER_STUDIES)
def test_version_2_has_its_pinned_values(name):
    pinned = json.loads((REPOSITORY / "tests/fixtures/numerics-2.json").read_text())[name]
    experiment = experiment_of(cdrate.Study(**LATER_STUDIES[name], numerics=2))
    computed = compute_batch(experiment, np.arange(experiment.layout.size)).results.values
    for variable, values in pinned.items():
        np.testing.assert_allclose(
            spread(computed[variable]), values, err_msg=variable, **ELSEWHERE
        )
