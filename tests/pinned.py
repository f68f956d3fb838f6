"""A few cells on every simulation path, and in training. fixtures/numerics-2.json holds their values."""

import numpy as np


def lazy_resampling(theta, states, probabilities):
    return 0.5 * np.eye(len(states)) + 0.5 * probabilities


def cd(model, n, grid=(), schedule=None, **settings):
    return {
        "model": model,
        "grid": {"n": n, "m": 2, "seeds": [0, 7], **dict(grid)},
        "schedules": {"only": schedule or {"eta0": 2.0, "offset": 10}},
        "cd": {"steps": 12, "burn_in": 4} | settings,
    }


def training(hidden, methods, size=3, **more):
    return {
        "experiment": "training",
        "data": {"name": "bars-and-stripes", "size": size, "rows": 70},
        "model": {"family": "rbm" if len(hidden) == 1 else "dbm", "hidden": hidden},
        "grid": {"seeds": [3]},
        "methods": methods,
        "training": {"epochs": 3, "batch": 10, "k": 2, "l2": 0.01},
    } | more


PAIR = {"family": "fvbm", "p": 2, "theta": [0.5, 1.0, 0.5]}
LATTICE = {"family": "ising", "rows": 2, "cols": 4, "theta": [0.1, 0.3]}
KERNELS = {"kernel": ["gibbs-random", "gibbs-sweep", "metropolis"]}
METHODS = {"method": ["cd", "persistent", "minibatch", "online"]}
AUTO = {"auto": True}
HESSIAN = {"optimizer": "adaspd", "metric": "hessian", "mu": 1e-3, "eta": 0.05}

STUDIES = {
    "two units": cd(PAIR, [100, 10**10], KERNELS),
    "jumps": cd(PAIR, 10**4, {"m": [40]}),
    "methods": cd(PAIR, 1000, METHODS, batch=50),
    "classes": cd(LATTICE, 10**6, KERNELS, AUTO),
    "exact gradients": cd(LATTICE, 1000, schedule=AUTO, method="exact"),
    "spins": cd({"family": "ising", "rows": 3, "cols": 6, "theta": [0.1, 0.2]}, 150, KERNELS, AUTO),
    "units": cd(
        {"family": "fvbm", "p": 17, "theta": {"seed": 1, "scale": 0.1}},
        150,
        METHODS | {"seeds": [7]},
        batch=15,
        limits=False,
    ),
    "graphs": cd({"family": "ergm", "nodes": 9, "theta": [-0.3, 0.1]}, 40, KERNELS),
    "colours": cd({"family": "potts", "rows": 4, "cols": 4, "theta": [0.2, 0.3]}, 40, KERNELS),
    "diffusion": cd(
        {"family": "precision", "p": 1, "theta": [1.0]}, 100, kernel={"kind": "mala", "step": 0.2}
    ),
    "training": training(
        [3, 2], {"plain": HESSIAN, "weighted": HESSIAN | {"importance_samples": 4}}
    ),
}
MOST_VALUES = 150


def spread(values):
    """A variable's values over all cells, flat; of many, an even spread."""
    values = np.ravel(values).astype(float)
    return values[:: 1 + len(values) // MOST_VALUES]
