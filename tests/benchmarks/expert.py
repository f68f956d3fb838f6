"""studies/rate.toml as an expert would write it in NumPy: counts, all runs in one array, a store and a figure."""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

PHI = np.array([[0, 0, 0], [0, 0, 1], [1, 0, 0], [1, 1, 1]], dtype=float)
TRUTH = np.array([0.5, 1.0, 0.5])
SIZES, SEEDS, STEPS, BURN_IN = 10 ** np.arange(2, 9), 200, 2000, 1000
SCHEDULES = {"paper": (1.0, 0), "tuned": (200.0, 50)}
TRANSITIONS = (2, 4)


def transition(theta):
    """Return the matrix of one random-scan Gibbs update, for each run."""
    weights = np.exp(theta @ PHI.T)
    matrix = np.zeros((len(theta), 4, 4))
    states = np.arange(4)
    for flipped in (states ^ 1, states ^ 2):
        moves = weights[:, flipped] / (weights + weights[:, flipped]) / 2
        matrix[:, states, flipped] = moves
        matrix[:, states, states] += 0.5 - moves
    return matrix


def errors(counts, m, eta0, offset, rng):
    n = counts.sum(axis=1, keepdims=True)
    theta, total, weight, delta = np.zeros((len(n), 3)), 0, 0, 0
    for t in range(1, STEPS + 1):
        moved = rng.multinomial(counts, np.linalg.matrix_power(transition(theta), m)).sum(axis=1)
        eta = eta0 / (t + offset)
        theta = theta + eta * (counts - moved) @ PHI / n
        if t >= BURN_IN:
            total, weight = total + eta * theta, weight + eta
        if t >= (BURN_IN + STEPS) / 2:
            delta = np.maximum(delta, np.linalg.norm(total / weight - TRUTH, axis=1))
    return delta.reshape(len(SIZES), SEEDS)


rng = np.random.default_rng(0)
law = np.exp(PHI @ TRUTH)
counts = rng.multinomial(np.repeat(SIZES, SEEDS), law / law.sum())
runs = [[errors(counts, m, *each, rng) for m in TRANSITIONS] for each in SCHEDULES.values()]
coords = {"schedule": [0, 1], "m": list(TRANSITIONS), "n": SIZES, "seed": range(SEEDS)}
xr.DataArray(runs, coords, name="delta").to_zarr("expert.zarr", mode="w")
for delta in np.reshape(runs, (-1, len(SIZES), SEEDS)):
    medians = np.median(delta[:, rng.integers(SEEDS, size=(2000, SEEDS))], axis=2)
    low, high = np.quantile(np.polyfit(np.log(SIZES), np.log(medians), 1)[0], [0.025, 0.975])
    plt.loglog(SIZES, np.median(delta, axis=1), "o-", label=f"{low:.3f} to {high:.3f}")
plt.legend()
plt.savefig("expert.png", dpi=200)
