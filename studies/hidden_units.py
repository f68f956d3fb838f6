"""A small RBM learned from a known RBM's data, and its exact Kullback-Leibler error."""

import itertools

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

import cdrate
from cdrate.boltzmann.backends.cpu import CPU
from cdrate.boltzmann.machines.network import Network, marginal_logits
from cdrate.boltzmann.methods import OPTIMIZERS
from cdrate.boltzmann.run import Run, fresh_start

VISIBLE = 6
HIDDEN = 2
STATES = np.array(list(itertools.product([0, 1], repeat=VISIBLE)), dtype=np.uint8)
WEIGHTS = 2.0 * np.array([[1, 1, 1, -1, -1, -1], [1, -1, 1, 1, -1, 1]]).T
# These biases leave every unit on half of the time.
TRUTH = cdrate.Machine.from_weights(WEIGHTS, [-WEIGHTS.sum(axis=1) / 2, -WEIGHTS.sum(axis=0) / 2])
TRUE_LOGS = TRUTH.log_likelihood(STATES)

# The batch grows with n, so that the noise of training falls as fast as that of the sample.
BATCHES = 10
TRAINERS = {
    "cd-1": OPTIMIZERS["sgd"](sampler="cd", eta=1000.0, power=1.0, offset=1000.0),
    "pcd": OPTIMIZERS["sgd"](sampler="pcd", eta=1000.0, power=1.0, offset=1000.0),
    "adaspd": OPTIMIZERS["adaspd"](eta=0.03, mu=0.01),
}


def divergence(weights, biases):
    machine = cdrate.Machine.from_weights(weights, biases)
    return np.exp(TRUE_LOGS) @ (TRUE_LOGS - machine.log_likelihood(STATES))


def train(data, method, epochs, rng):
    """The error halfway shows whether training had converged."""
    sizes = (VISIBLE, HIDDEN)
    start = fresh_start(sizes, marginal_logits(data), len(data) // BATCHES, rng)
    training = Run(sizes, method, *start, k=1, l2=0.0, mean_field=0)
    errors = {}
    for name in ("kl_halfway", "kl"):
        for _ in range(epochs // 2):
            training.epoch(data, CPU, rng)
        network = Network(sizes, training.parameters)
        errors[name] = divergence(network.weights, network.biases)
    return errors


def split(vector):
    weights, visible, hidden = np.split(vector, [VISIBLE * HIDDEN, VISIBLE * (HIDDEN + 1)])
    return weights.reshape(VISIBLE, HIDDEN), [visible, hidden]


def maximum_likelihood(shares):
    """The local maximum that an exact climb from the truth reaches: a yardstick, not a method."""

    def loss_and_gradient(vector):
        weights, (visible, hidden) = split(vector)
        inputs = STATES @ weights + hidden
        logs = STATES @ visible + np.logaddexp(0, inputs).sum(axis=1)
        logs -= logsumexp(logs)
        excess = np.exp(logs) - shares
        weighted = excess[:, None] * expit(inputs)
        gradient = [(STATES.T @ weighted).ravel(), excess @ STATES, weighted.sum(axis=0)]
        return -shares @ logs, np.concatenate(gradient)

    start = np.concatenate([WEIGHTS.ravel(), *TRUTH.biases])
    best = minimize(loss_and_gradient, start, jac=True, method="BFGS", options={"gtol": 1e-7})
    return {"kl": divergence(*split(best.x))}


def run(rng, n, learner, epochs):
    drawn = rng.choice(len(STATES), size=n, p=np.exp(TRUE_LOGS))
    if learner == "mle":
        return maximum_likelihood(np.bincount(drawn, minlength=len(STATES)) / n)
    return train(STATES[drawn], TRAINERS[learner], epochs, rng)
