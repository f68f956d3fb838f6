"""The code of the shipped function studies."""

import itertools
import runpy

import numpy as np
import pytest

from builders import REPOSITORY, within_errors


def test_the_window_is_the_fullest_and_its_error_has_chernoffs_constant():
    code = runpy.run_path(REPOSITORY / "studies/cube_root.py")
    rng = np.random.default_rng(0)
    data = rng.normal(size=200)
    centres = np.append(np.linspace(-2, 2, 4001), code["window_mode"](data, 1.0))
    counts = (abs(data - centres[:, None]) <= 1).sum(axis=1)
    assert counts[-1] == counts.max()
    scaled = np.array([10 * code["run"](rng, 1000)["mode_error"] for _ in range(2000)])
    within_errors(scaled, 0)
    within_errors(scaled**2, 1.038**2)


def test_the_divergence_is_exact_and_the_yardstick_has_half_a_nat_a_parameter():
    code = runpy.run_path(REPOSITORY / "studies/hidden_units.py")
    weights = code["WEIGHTS"]
    hidden = np.array(list(itertools.product([0, 1], repeat=2)))
    joint = np.exp((code["STATES"] - 0.5) @ weights @ (hidden - 0.5).T)
    law = joint.sum(axis=1) / joint.sum()
    from_uniform = code["divergence"](0 * weights, [np.zeros(6), np.zeros(2)])
    assert from_uniform == pytest.approx(law @ np.log(64 * law))
    rng = np.random.default_rng(0)
    within_errors([10**5 * code["run"](rng, 10**5, "mle", 0)["kl"] for _ in range(25)], 10)
