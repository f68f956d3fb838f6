"""Site updates a second on one core, beside dwave-samplers in Gibbs mode on the same model and chains."""

from functools import partial

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler
from timing import best_seconds, report

from cdrate.families import Fvbm, Ising
from cdrate.kernels import KERNELS

CHAINS = 256


def as_quadratic_model(model, theta):
    natural = model.moment_map.T @ theta
    pairs = dict(
        zip(map(tuple, model.graph.edges.tolist()), -natural[model.site_count :], strict=True)
    )
    return dimod.BinaryQuadraticModel(
        dict(enumerate(-natural[: model.site_count])), pairs, 0, "BINARY"
    )


def compare(name, model, theta, sweeps):
    rng, quadratic, contestants = np.random.default_rng(0), as_quadratic_model(model, theta), {}
    for kernel, randomize in (("gibbs-sweep", False), ("gibbs-random", True)):
        walker = KERNELS[kernel]().walker(model, rng)
        states = walker.arrange(rng.integers(2, size=(CHAINS, model.site_count)))
        contestants[kernel, "ours"] = partial(
            walker.walk, theta, states, sweeps * (model.site_count if randomize else 1)
        )
        contestants[kernel, "dwave"] = partial(
            SimulatedAnnealingSampler().sample,
            quadratic,
            num_reads=CHAINS,
            beta_schedule_type="custom",
            beta_schedule=np.ones(sweeps),
            proposal_acceptance_criteria="Gibbs",
            randomize_order=randomize,
            seed=1,
        )
    updates = CHAINS * sweeps * model.site_count
    speed = {
        key: updates / seconds / 1e6 for key, seconds in best_seconds(contestants, rounds=3).items()
    }
    for kernel, target in (("gibbs-sweep", 5), ("gibbs-random", 2)):
        ours, theirs = speed[kernel, "ours"], speed[kernel, "dwave"]
        report(
            f"{name}, {kernel}: {ours:.0f} against {theirs:.1f} M updates/s",
            ours / theirs,
            at_least=target,
            goal=10,
        )


if __name__ == "__main__":
    compare(
        "64 dense units", Fvbm(p=64), np.random.default_rng(1).normal(0, 0.1, 2080), sweeps=1000
    )
    compare(
        "32x32 lattice", Ising(rows=32, cols=32, periodic=True), np.array([0.0, 0.3]), sweeps=100
    )
