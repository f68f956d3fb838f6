"""What a CD cell costs: roughly from its settings, or from a short pilot."""

import time
from dataclasses import replace

import numpy as np

from cdrate.cd.references import ReferenceCache
from cdrate.cd.run.paths import LANE_PATHS, step_costs, steps_in_python
from cdrate.cd.run.simulation import MOST_SEEDS, run_seeds, seeds_together
from cdrate.experiments.cd.cells import CdRow
from cdrate.foundation.llvm.vectors import WIDTH
from cdrate.inference.estimators.contract import limit_nanoseconds

CELL_NANOSECONDS = 3e5
OWN_STEP_NANOSECONDS = 3000
PROOF_NANOSECONDS = 1e6  # at one checkpoint
PILOT_SECONDS = 0.05
PYTHON_PILOT_STEPS = 200


def estimated_seconds(row: CdRow, steps: int) -> float:
    design, settings, n = row.design, row.settings, row.point["n"]
    nanoseconds = CELL_NANOSECONDS
    if not row.is_lumped:
        nanoseconds += design.population.drawing_nanoseconds(row.point["truth"], n)
    if design.cd.limits:
        nanoseconds += limit_nanoseconds(design.model, settings.kernel, settings.m, n)
    if design.theory.diagnose:
        nanoseconds += len(row.layout.axis("t")) * PROOF_NANOSECONDS
    sharing = min(WIDTH, len(design.axis("seed"))) if row.path in LANE_PATHS else 1
    step = step_costs(settings, n)[row.path] / sharing
    step += OWN_STEP_NANOSECONDS * len(settings.optimizer.callbacks)
    return (nanoseconds + steps * step) * 1e-9


def measured_seconds(row: CdRow) -> float:
    """Time some cells with a short horizon, and add the time of the steps that were left out. It alters the row."""
    settings = row.settings
    step_seconds = step_costs(settings, row.point["n"])[row.path] * 1e-9
    steps = min(settings.steps, max(int(PILOT_SECONDS / step_seconds), 2))
    count = seeds_together(settings, row.path)
    if steps_in_python(row.path, settings):
        steps = min(steps, PYTHON_PILOT_STEPS)
    elif row.path in LANE_PATHS:  # short runs share more than their lanes
        count = max(count, min(int(PILOT_SECONDS / estimated_seconds(row, steps)), MOST_SEEDS))
    seeds = list(row.design.axis("seed").labels[:count])
    row.settings = replace(settings, steps=1, burn_in=0)
    row.compute(seeds[:1])  # compiles
    row.settings = replace(settings, steps=steps, burn_in=0)
    row.cache = ReferenceCache()
    started = time.process_time()
    row.compute(seeds)
    seconds = time.process_time() - started
    if steps < settings.steps:
        datasets = [each.dataset for each in row.references(seeds)]
        starts = np.tile(row.truth, (len(seeds), 1))
        started = time.process_time()
        run_seeds(row.settings, row.path, row.truth, datasets, starts, row.streams(seeds))
        seconds += (time.process_time() - started) * (settings.steps - steps) / steps
    return seconds / len(seeds)
