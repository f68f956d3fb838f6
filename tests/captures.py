"""Functions that capture cdrate's own objects. Any edit to them changes their pinned hashes."""

import numpy as np

import cdrate

BITS = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0], [0, 0, 1]] * 5)
OPTIMIZERS = ("sgd", "adagrad", "spd", "adaspd")


def first_and_product(x):
    return [x[0], x[0] * x[1]]


def holding(value):
    return lambda rng: value


def machine():
    return cdrate.Machine.from_weights([[0.5, -1], [1, 0], [0, 2.0]], [[0, 0.25, 0], [1.0, -1]])


def fitted(optimizer):
    settings = {"batch_size": 5, "n_iter": 2, "random_state": 0, "optimizer": optimizer}
    return cdrate.RBM(2, **settings).fit(BITS)


def objects():
    return {
        **{name: getattr(cdrate, name) for name in [*dir(cdrate), "RBM"] if name[0] != "_"},
        "a machine": machine(),
        "a machine's method": machine().sample,
        "a family": cdrate.Family(2, [0, 1], first_and_product),
        "a sample": cdrate.Sample(BITS[:4], np.arange(4)),
        "an AdaGrad solver": cdrate.adagrad_solver(0.1, 10),
        "a gradient solver": cdrate.gradient_solver(0.1, 10),
    }
