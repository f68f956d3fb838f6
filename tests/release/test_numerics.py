"""Cells keep their numbers, so that stores can grow."""

import json

import numpy as np
import pytest

import cdrate
from builders import REPOSITORY, experiment_of
from pinned import STUDIES, spread
from toy import compute_batch

# Another processor or library rounds differently. Another stream or path moves the second digit.
ELSEWHERE = {"rtol": 1e-4, "atol": 1e-5}


@pytest.mark.parametrize("name", STUDIES)
def test_cells_have_their_pinned_values(name):
    pinned = json.loads((REPOSITORY / "tests/fixtures/numerics-2.json").read_text())[name]
    experiment = experiment_of(cdrate.Study(**STUDIES[name]))
    computed = compute_batch(experiment, np.arange(experiment.layout.size)).results.values
    for variable, values in pinned.items():
        np.testing.assert_allclose(
            spread(computed[variable]), values, err_msg=variable, **ELSEWHERE
        )
