"""One small member of every family, and a user's own code."""

import numpy as np

from cdrate import Family
from cdrate.families import Ergm, Fvbm, Ising, Potts
from cdrate.families.custom import CustomModel

# Sites with different numbers of values, a carrier that is not flat, and an impossible state.
RAGGED = Family(
    sites=3,
    values=[[0, 1], [-1, 0, 2], [0, 1]],
    phi=lambda x: [x.sum(), x[0] * x[1] - x[2]],
    carrier=lambda x: 0.0 if x.sum() == 4 else 1.0 + x[0],
)
DISCRETE = {
    "fvbm": (Fvbm(p=3), [0.3, -0.8, 0.5, 0.2, 0.9, -0.6]),
    "ising": (Ising(rows=2, cols=3, periodic=True), [0.2, 0.3]),
    "potts": (Potts(rows=2, cols=2), [-0.3, 0.6]),
    "ergm": (Ergm(nodes=4, terms=["edges", "two-stars", "triangles"]), [-0.5, -0.2, 0.9]),
    "custom": (CustomModel.checked(RAGGED), [0.2, -0.4]),
}
DISCRETE = {name: (model, np.array(theta)) for name, (model, theta) in DISCRETE.items()}

USER_FILE = """
import numpy as np
import cdrate
from helper_beside import SCALE

def phi(x):
    return [SCALE * x.sum(), (x[:-1] * x[1:]).sum()]

chain = cdrate.Family(sites=4, values=[0, 1], phi=phi, names=["ones", "pairs"])

def lazy_resampling(theta, states, probabilities):
    return 0.5 * np.eye(len(states)) + 0.5 * probabilities

def slow_decay(t):
    return 2.0 / t**0.7
"""


def write_user_files(folder, scale=1):
    (folder / "own.py").write_text(USER_FILE)
    (folder / "helper_beside.py").write_text(f"SCALE = {scale}\n")
    return {
        "model": {"family": "own.py:chain", "theta": [0.1, 0.4]},
        "schedules": {"own": "own.py:slow_decay"},
        "cd__kernel": "own.py:lazy_resampling",
    }
