"""The code of the shipped function studies."""

import runpy

import numpy as np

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
