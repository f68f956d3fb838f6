"""Site updates a second on one core: beside dwave-samplers, statnet's ergm, and plain NumPy.

The rivals get the same model and as many updates. Set RSCRIPT if the Rscript that has ergm is not on the path.
"""

import os
import shutil
import subprocess
from functools import partial

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler
from timing import best_seconds, report

from cdrate.families import Ergm, Fvbm, Ising, Potts
from cdrate.families.walking import PlainWalker
from cdrate.foundation.streams import stream
from cdrate.kernels import KERNELS

CHAINS = 256
DATA = 10_000
ROUNDS = 3
# One chain of Metropolis toggles of uniform pairs, which is our "metropolis". Only the sampler in C is
# timed: a run of one toggle has all of R's own work, and is subtracted.
STATNET = """
if (!requireNamespace("ergm", quietly = TRUE)) quit(status = 3)
suppressMessages(library(ergm))
given <- as.numeric(commandArgs(TRUE))
empty <- network.initialize(given[1], directed = FALSE)
draw <- function(count, interval) simulate(
  empty ~ edges + triangle, coef = given[2:3], nsim = count, output = "stats", seed = 1,
  control = control.simulate.formula(
    MCMC.burnin = interval, MCMC.interval = interval, MCMC.prop = ~., MCMC.prop.weights = "random"))
seconds <- function(interval) min(replicate(3, system.time(draw(1, interval))[["user.self"]]))
cat(seconds(given[4] + 1) - seconds(1), colMeans(draw(200, 10 * given[1]^2)))
"""


def as_quadratic_model(model, theta):
    natural = model.moment_map.T @ theta
    pairs = dict(
        zip(map(tuple, model.graph.edges.tolist()), -natural[model.site_count :], strict=True)
    )
    return dimod.BinaryQuadraticModel(
        dict(enumerate(-natural[: model.site_count])), pairs, 0, "BINARY"
    )


def against_dwave(name, model, theta, sweeps, random_scan_target):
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
    timed = best_seconds(contestants, ROUNDS)
    speed = {key: updates / seconds / 1e6 for key, seconds in timed.items()}
    for kernel, target in (("gibbs-sweep", 5), ("gibbs-random", random_scan_target)):
        ours, theirs = speed[kernel, "ours"], speed[kernel, "dwave"]
        report(
            f"{name}, {kernel}: {ours:.0f} against dwave-samplers' {theirs:.1f} M updates/s",
            ours / theirs,
            at_least=target,
            goal=10,
        )


def step_from_the_data(walker, theta, data, m):
    """As a step of CD takes it: the chains start again from the data."""
    arranged = walker.arrange(data)
    chains = arranged.copy()

    def step():
        chains[...] = arranged
        walker.walk(theta, chains, m)

    return step


def against_numpy(name, model, theta):
    rng = stream()
    data = rng.integers(model.levels, size=(DATA, model.site_count), dtype=np.uint8)
    for kernel_name, m in (("gibbs-sweep", 1), ("gibbs-random", 64), ("metropolis", 64)):
        kernel = KERNELS[kernel_name]()
        walkers = {
            "now": kernel.walker(model, rng, keeps_packed=True),
            "plain": PlainWalker(model, kernel.transition, rng),
        }
        steps = {key: step_from_the_data(each, theta, data, m) for key, each in walkers.items()}
        updates = DATA * m * (model.site_count if kernel.scan.sweep else 1) / 1e6
        now, plain = (updates / seconds for seconds in best_seconds(steps, ROUNDS).values())
        report(
            f"{name}, {kernel_name}: {now:.0f} against NumPy's {plain:.1f} M updates/s",
            now / plain,
            at_least=15,
            goal=50,
        )


def against_statnet(nodes, theta, toggles=2_000_000):
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    arguments = map(str, (nodes, *theta, toggles))
    ran = rscript and subprocess.run([rscript, "-e", STATNET, *arguments], capture_output=True)
    if not ran or ran.returncode == 3:
        print(f"skipped graphs on {nodes} nodes against statnet: no R with the package ergm")
        return
    assert ran.returncode == 0, ran.stderr.decode()
    theirs, *their_means = map(float, ran.stdout.split())
    model = Ergm(nodes=nodes)
    walker = KERNELS["metropolis"]().walker(model, stream())
    graphs = np.zeros((200, model.site_count), dtype=np.uint8)
    walker.walk(theta, graphs, 20 * nodes**2)
    phi = model.statistics(graphs)
    assert (np.abs(phi.mean(axis=0) - their_means) < 0.5 * phi.std(axis=0)).all(), "another law"
    ours = best_seconds({"one chain": partial(walker.walk, theta, graphs[:1], toggles)})[
        "one chain"
    ]
    report(
        f"one graph on {nodes} nodes: {toggles / ours / 1e6:.0f} against statnet's "
        f"{toggles / theirs / 1e6:.1f} M toggles/s",
        theirs / ours,
        at_least=5,
        goal=20,
    )


if __name__ == "__main__":
    couplings = np.random.default_rng(1).normal(0, 0.1, 2080)
    against_dwave("64 dense units", Fvbm(p=64), couplings, sweeps=300, random_scan_target=5)
    lattice = Ising(rows=32, cols=32, periodic=True)
    against_dwave("32x32 lattice", lattice, np.array([0.0, 0.3]), sweeps=50, random_scan_target=4)
    graphs, of_graphs = Ergm(nodes=12), np.array([-0.5, 0.1])
    colours, of_colours = Potts(rows=8, cols=8, periodic=True), np.array([0.1, 0.5])
    against_numpy("graphs on 12 nodes", graphs, of_graphs)
    against_numpy("8x8 Potts", colours, of_colours)
    against_statnet(12, of_graphs)
    against_statnet(100, np.array([-3.0, 0.2]))
