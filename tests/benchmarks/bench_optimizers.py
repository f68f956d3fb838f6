"""Optimizers beside plain CD, and a user's step beside NumPy as an expert would write it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit
from timing import best_seconds, report

from builders import PAPER_THETA, settings
from cdrate.cd.optimizers import parse_optimizer
from cdrate.cd.run.paths import cheapest_path
from cdrate.cd.run.simulation import run_seeds
from cdrate.cd.schedules import Power
from cdrate.families import Fvbm, Ising, Sampler
from cdrate.foundation.streams import stream

STATES = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
PHI = np.column_stack([STATES[:, 0], STATES.prod(axis=1), STATES[:, 1]]).astype(float)
SCHEDULE = Power(eta0=20.0, offset=50)


def momentum(theta, gradient, eta, memory):
    memory["velocity"] = 0.9 * memory.get("velocity", 0) + gradient
    return theta + eta * memory["velocity"]


def expert(counts, steps):
    """CD-2 with momentum on counts, with all seeds in one array, and the running average."""
    rng, seeds, own = stream(), len(counts), np.arange(4)
    theta, total, memory = np.zeros((seeds, 3)), np.zeros((seeds, 3)), {}
    for eta in SCHEDULE.rates(np.arange(1.0, steps + 1)):
        energy = theta @ PHI.T
        kernel = np.zeros((seeds, 4, 4))
        for other in (own ^ 1, own ^ 2):
            kernel[:, own, other] = expit(energy[:, other] - energy) / 2
        kernel[:, own, own] = 1 - kernel.sum(axis=2)
        moved = rng.multinomial(counts, kernel @ kernel).sum(axis=1)
        theta = momentum(theta, (counts - moved) @ PHI / counts[0].sum(), eta, memory)
        total += eta * theta


def contestants(model, theta, n, seeds, steps, optimizers, schedule=SCHEDULE):
    datasets = [Sampler.choose(model, theta).draw(n, stream(seed)) for seed in range(seeds)]
    plain = settings(model, m=2, steps=steps, schedule=schedule)

    def run(optimizer):
        given = replace(plain, optimizer=optimizer)
        rngs = [stream(seed) for seed in range(seeds)]
        starts = np.zeros((seeds, len(theta)))
        run_seeds(given, cheapest_path(given, n)[0], theta, datasets, starts, rngs)

    runs = {
        name: partial(run, parse_optimizer(each, len(theta), Path()))
        for name, each in optimizers.items()
    }
    return runs, datasets


def main():
    built_in = {name: name for name in ("sgd", "momentum", "adagrad", "adam")}
    for where, case in {
        "lanes": (Fvbm(p=2), PAPER_THETA, 10**6, 64, 2000),
        "compiled site updates": (Ising(rows=8, cols=8), np.array([0.1, 0.2]), 1000, 1, 2000),
    }.items():
        seconds = best_seconds(contestants(*case, built_in, Power(eta0=0.02, power=0.5))[0])
        for name in list(built_in)[1:]:
            report(f"{name} over plain CD, on {where}", seconds[name] / seconds["sgd"], at_most=1.5)
    own = {"sgd": "sgd", "plain": momentum, "vectorized": {"step": momentum, "vectorized": True}}
    for n in (10**4, 10**9):
        runs, datasets = contestants(Fvbm(p=2), PAPER_THETA, n, 200, 1000, own)
        runs["expert"] = partial(expert, np.array([each.counts for each in datasets]), 1000)
        seconds = best_seconds(runs, 3)
        print(
            f"       at n = {n:.0e} the expert takes {seconds['expert'] / seconds['sgd']:.1f} times plain CD"
        )
        report(
            "a user's plain step over the expert's NumPy",
            seconds["plain"] / seconds["expert"],
            at_most=10,
        )
        report(
            "a user's vectorized step over the same",
            seconds["vectorized"] / seconds["expert"],
            at_most=1,
        )


if __name__ == "__main__":
    main()
