"""A few cells on every simulation path, in training and in spd-rate.

fixtures/numerics-1.json holds what release 3c417b1 stored for them. It is never written again.
"""

import numpy as np

import cdrate


def lazy_resampling(theta, states, probabilities):
    return 0.5 * np.eye(len(states)) + 0.5 * probabilities


def slow_decay(t):
    return 0.5 / t**0.7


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
GAUSSIAN = {"family": "gaussian", "theta": [1.0, -1.0]}
CHAIN = cdrate.Family(3, [-1, 0, 1], lambda x: [x.sum(), (x[:-1] * x[1:]).sum()])
KERNELS = {"kernel": ["gibbs-random", "gibbs-sweep", "metropolis"]}
METHODS = {"method": ["cd", "persistent", "minibatch", "online"]}
AUTO = {"auto": True}
HESSIAN = {"optimizer": "adaspd", "metric": "hessian", "mu": 1e-3, "eta": 0.05}

# The first word of each CD study's name is the path that its cells take.
STUDIES = {
    "counts_jump kernels": cd(PAIR, [100, 10**10], KERNELS),
    "counts_jump methods": cd(PAIR, 1000, METHODS, batch=50),
    "counts_jump boundaries": cd(
        PAIR, 1000, {"boundary": ["freeze", "project"], "init": ["mle", [0.1, 0.2, 0.3]]}, radius=0.9
    ),
    "counts_jump long": cd(PAIR, 1000, schedule=AUTO, steps=5000, averaging="uniform"),
    "counts_stepwise lattice": cd(LATTICE, 10**6, KERNELS, AUTO),
    "counts_stepwise graphs": cd({"family": "ergm", "nodes": 4, "theta": [-0.3, 0.2]}, 30),
    "counts_matrix own code": cd(
        {"family": CHAIN, "theta": [0.2, 0.4]}, 500, METHODS, slow_decay, batch=50, kernel=lazy_resampling
    ),
    "lanes lattice": cd({"family": "ising", "rows": 3, "cols": 6, "theta": [0.1, 0.2]}, 150, KERNELS, AUTO),
    "lanes cold lattice": cd({"family": "ising", "rows": 5, "cols": 5, "theta": [0, 1.0]}, 40),
    "lanes machine": cd(
        {"family": "fvbm", "p": 17, "theta": {"seed": 1, "scale": 0.1}}, 150, METHODS | {"seeds": [7]},
        batch=15, limits=False,
    ),
    "numpy graphs": cd({"family": "ergm", "nodes": 7, "theta": [-0.3, 0.1]}, 40, KERNELS),
    "numpy colours": cd({"family": "potts", "rows": 3, "cols": 4, "theta": [0.2, 0.3]}, 40, KERNELS),
    "numpy gaussian": cd(GAUSSIAN, 100, METHODS | {"kernel": ["gibbs-random", "gibbs-sweep"]}, batch=10),
    "expectation lattice": cd(LATTICE, 1000, schedule=AUTO, method="exact"),
    "expectation gaussian": cd(GAUSSIAN, 100, schedule=AUTO, method="exact"),
    "training optimisers": training([3], {
        "hessian": HESSIAN,
        "exact": HESSIAN | {"metric": "hessian-exact"},
        "spd": {"optimizer": "spd", "mu": 1e-3, "eta": 0.2, "iterate": "random", "restart_every": 2},
        "sgd": {"optimizer": "sgd", "eta": 1.0, "power": 0.5, "offset": 30, "sampler": "cd"},
        "adagrad": {"optimizer": "adagrad", "eta": 0.1},
    }),
    "training deep": training([3, 2], {"plain": HESSIAN, "weighted": HESSIAN | {"importance_samples": 4}}),
    "training wide": training(
        [64], {"hessian": HESSIAN}, size=8, evaluation={"particles": 4, "temperatures": 100, "epochs": [3]}
    ),
    "spd-rate": {
        "experiment": "spd-rate",
        "data": {"name": "bars-and-stripes", "size": 2, "rows": 20},
        "model": {"family": "rbm", "hidden": [2]},
        "grid": {"seeds": [0, 7]},
        "methods": {"exact": {"mu": 1}, "noisy": {"mu": 1, "noise": 0.5, "inner_noise": 0.2}},
        "training": {"M": [5, 20], "l2": 0.2},
    },
}  # fmt: skip
# Under version 2 these take its own paths: seeds in lanes, compiled site updates, and diffusions.
LATER_STUDIES = {
    "two units": STUDIES["counts_jump kernels"],
    "jumps": cd(PAIR, 10**4, {"m": [40]}),
    "methods": STUDIES["counts_jump methods"],
    "classes": STUDIES["counts_stepwise lattice"],
    "exact gradients": STUDIES["expectation lattice"],
    "spins": STUDIES["lanes lattice"],
    "units": STUDIES["lanes machine"],
    "graphs": cd({"family": "ergm", "nodes": 9, "theta": [-0.3, 0.1]}, 40, KERNELS),
    "colours": cd({"family": "potts", "rows": 4, "cols": 4, "theta": [0.2, 0.3]}, 40, KERNELS),
    "diffusion": cd(
        {"family": "precision", "p": 1, "theta": [1.0]}, 100, kernel={"kind": "mala", "step": 0.2}
    ),
    "training": STUDIES["training deep"],
}
MOST_VALUES = 150


def spread(values):
    """A variable's values over all cells, flat; of many, an even spread."""
    values = np.ravel(values).astype(float)
    return values[:: 1 + len(values) // MOST_VALUES]
