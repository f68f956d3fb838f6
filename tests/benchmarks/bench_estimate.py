"""Penalised fits of sparse 0/1 files, from reading to standard errors.

The data are synthetic, with about the shapes and densities of the usual density-estimation benchmarks.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from timing import report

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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, shape in SHAPES.items():
            path = Path(folder, f"{name}.data")
            np.savetxt(path, correlated_bits(*shape, stream(name)), "%d", ",")
            started = time.process_time()
            fitted = cdrate.estimate(path, l2=0.01, progress=False)
            seconds = time.process_time() - started
            assert fitted.attrs["converged"] and np.isfinite(fitted["se"]).all()
            report(f"CPU seconds for {shape[0]:,} x {shape[1]}, like {name}", seconds, at_most=60)
