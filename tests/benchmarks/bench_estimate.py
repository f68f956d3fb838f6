"""Whole commands on either side of the limit of enumeration, and on a large network beside statnet. Then
penalised fits of sparse 0/1 files, from reading to standard errors.

Set RSCRIPT if the Rscript that has ergm is not on the path.

The data are synthetic, with about the shapes and densities of the usual density-estimation benchmarks.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import best_seconds, report

import cdrate
from cdrate.foundation.streams import stream

# Rows, columns, and the share of ones.
SHAPES = {
    "NLTCS": (16_000, 16, 0.33),
    "MSNBC": (290_000, 17, 0.17),
    "KDD": (180_000, 64, 0.008),
    "Plants": (17_000, 69, 0.18),
    "Audio": (15_000, 100, 0.2),
    "DNA": (1_600, 180, 0.25),
    "Kosarek": (33_000, 190, 0.02),
}


def correlated_bits(rows, columns, density, rng):
    """Thresholds of four latent factors, with rates that differ widely between columns."""
    loadings = 0.6 * rng.standard_normal((4, columns))
    loadings[0] = np.abs(loadings[0]) + 0.6
    scores = rng.standard_normal((rows, 4)) @ loadings + rng.logistic(size=(rows, columns))
    rates = np.clip(density * rng.lognormal(-0.5, 1, columns), 3 / rows, 0.95)
    return scores.argsort(axis=0).argsort(axis=0) < rates * rows


STATNET = """
suppressMessages(library(ergm))
edges <- read.table(commandArgs(TRUE)[1])
graph <- add.edges(network.initialize(200, directed = FALSE), edges[[1]], edges[[2]])
print(summary(ergm(graph ~ edges + triangle)))
"""


def command(*words):
    return lambda: subprocess.run(list(map(str, words)), check=True, capture_output=True)


def cliffs(folder):
    estimate = (sys.executable, "-m", "cdrate", "estimate")
    rng = stream("cliffs")
    items = rng.standard_normal((2000, 1)) + rng.logistic(size=(2000, 17)) > 0
    for width in (16, 17):
        np.savetxt(folder / f"{width}.txt", items[:, :width], "%d")
    seconds = best_seconds(
        {width: command(*estimate, folder / f"{width}.txt") for width in (16, 17)}, 2
    )
    report(
        f"16 columns in {seconds[16]:.1f} s, over 17 in {seconds[17]:.1f}",
        seconds[16] / seconds[17],
        at_most=2,
    )
    network = folder / "network.txt"
    np.savetxt(network, np.argwhere(np.triu(rng.random((200, 200)) < 0.02, 1)) + 1, "%d")
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if not rscript:
        print("skipped a network of 200 nodes against statnet: no R")
        return
    ours = command(*estimate, network, "--family", "ergm", "--nodes", 200)
    seconds = best_seconds({"ours": ours, "statnet": command(rscript, "-e", STATNET, network)}, 2)
    what = f"200 nodes in {seconds['ours']:.1f} s, over statnet's {seconds['statnet']:.1f}"
    report(what, seconds["ours"] / seconds["statnet"], at_most=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cliffs(Path(folder))
        for name, shape in SHAPES.items():
            path = Path(folder, f"{name}.data")
            np.savetxt(path, correlated_bits(*shape, stream(name)), "%d", ",")
            started = time.process_time()
            fitted = cdrate.estimate(path, l2=0.01, progress=False)
            seconds = time.process_time() - started
            assert fitted.attrs["converged"] and np.isfinite(fitted["se"]).all()
            report(f"CPU seconds for {shape[0]:,} x {shape[1]}, like {name}", seconds, at_most=60)
