"""One small member of every family, and a user's own code."""

import contextlib

import numpy as np

import outsiders
from cdrate import Family
from cdrate.families import FAMILIES
from cdrate.families.custom import CustomModel
from cdrate.families.custom_continuous import ContinuousFamily, CustomContinuousModel
from cdrate.foundation.errors import InputError
from cdrate.kernels import KERNELS

# Sites with different numbers of values, a carrier that is not flat, and an impossible state.
RAGGED = Family(
    sites=3,
    values=[[0, 1], [-1, 0, 2], [0, 1]],
    phi=lambda x: [x.sum(), x[0] * x[1] - x[2]],
    carrier=lambda x: 0.0 if x.sum() == 4 else 1.0 + x[0],
)
GAMMA = ContinuousFamily(
    sites=1,
    phi=lambda x: np.column_stack([np.log(x), -x]),
    gradient=lambda x: np.stack([1 / x, -np.ones(x.shape)], axis=1),
    sample=lambda theta, n, rng: rng.gamma(theta[0] + 1, 1 / theta[1], n),
    bounds=(0, np.inf),
    start=[2, 1],
    vectorized=True,
)
# Members with more to get wrong than the smallest has. A family need not be listed here.
RICHER = {
    "fvbm": {"p": 3},
    "spins": {"p": 4, "edges": [[0, 1], [2, 1], [0, 2]]},
    "ising": {"rows": 2, "cols": 3, "periodic": True},
    "polynomial": {"degree": 3, "low": -1, "high": 2},
    "ergm": {"nodes": 4, "terms": ["edges", "two-stars", "triangles"]},
}


def small_member(family):
    required = [name for name, field in family.model_fields.items() if field.is_required()]
    for size in range(2, 6):
        with contextlib.suppress(InputError):
            return family.parse(RICHER.get(family.family) or dict.fromkeys(required, size))
    raise LookupError(f"give {family.family} a small member in RICHER")


def with_theta(model):
    return model, model.random_parameter(
        np.random.default_rng(1).uniform(-0.7, 0.7, model.dimension)
    )


# The exponential families. tests/families/test_rbm.py holds the same contracts for hidden units.
MEMBERS = {
    name: with_theta(small_member(family)) for name, family in FAMILIES.items() if name != "rbm"
}
MEMBERS["custom continuous"] = (CustomContinuousModel.checked(GAMMA), np.array([3.0, 1.5]))
MEMBERS["custom"] = with_theta(CustomModel.checked(RAGGED))
DISCRETE = {name: member for name, member in MEMBERS.items() if member[0].finite}


OUTSIDE_KERNELS = (outsiders.Refresh, outsiders.LazyGibbs)  # which have only `transition`


def kernels_for(model):
    """Every registered kernel, and two from outside, that accepts the family, with any required parameter at 0.3."""
    accepted = {}
    for name, kernel in (KERNELS | {kernel.kind: kernel for kernel in OUTSIDE_KERNELS}).items():
        required = [key for key, field in kernel.model_fields.items() if field.is_required()]
        made = kernel.parse(dict.fromkeys(required, 0.3))
        with contextlib.suppress(InputError):
            made.for_model(model)
            accepted[name] = made
    return accepted


SITE_KERNELS = [name for name, kernel in kernels_for(DISCRETE["fvbm"][0]).items() if kernel.scan]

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
