"""Before any run: `theory` says what will come out, and `plan` what it will cost."""

import math
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from cdrate.api.outputs import PathLike
from cdrate.api.running import default_store, expectations
from cdrate.engine.batching import row_costs
from cdrate.engine.experiment import Experiment
from cdrate.experiments.study import Study, as_study
from cdrate.foundation.arrays import Mask
from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.jsonsafe import json_safe
from cdrate.store.cells import CellStore
from cdrate.store.compatibility import merge, origins
from cdrate.store.damage import find_damage
from cdrate.store.format import ROOT
from cdrate.store.layout import Layout
from cdrate.store.location import locate, storage_errors
from cdrate.store.staging import check_ours
from cdrate.store.writer import Request, work_left

PILOT_ROWS = 6


def theory(study: Study | PathLike) -> dict[str, Any]:
    """The assumption audit, the theorem's constants, the limit law and the horizon of each group, as JSON values."""
    study = as_study(study)
    if study._experiment.layout.experiment != "cd":
        raise InputError(f"{study._source}: experiment: theory is for CD studies; `cdrate plan` serves every kind")
    return expectations(study)


def plan(study: Study | PathLike, store: PathLike | None = None) -> dict[str, Any]:
    """Cells done and to do, CPU seconds from a short pilot, the store's size, and warnings. Writes nothing."""
    study = as_study(study)
    experiment, folder = study._experiment, locate(default_store(study) if store is None else store)
    layout = experiment.layout
    with storage_errors(folder, InputError):
        check_ours(folder)
        root = folder.read(ROOT)
        todo, whole = (
            _todo(CellStore(folder, root), experiment) if root else (np.ones(layout.shape, dtype=bool), layout)
        )
    predicted = expectations(study)
    warnings = list(predicted["warnings"])
    costs = row_costs(experiment, np.ones(layout.shape, dtype=bool))
    seconds = costs * _pace(experiment, costs, warnings)
    result = {
        "store": str(folder),
        "total": layout.size,
        "done": int((~todo).sum()),
        "to_do": int(todo.sum()),
        "cpu_seconds": float(seconds @ todo.reshape(len(costs), -1).sum(axis=1)),
        "store_bytes": whole.size * whole.cell_bytes,
        "warnings": warnings,
    }
    if study._precision:
        seeds = _seeds_for(study._precision.half_width, predicted, layout)
        capped = min(max(seeds or math.inf, layout.shape[-1]), study._precision.max_seeds)
        result["precision"] = {
            "seeds": seeds,
            "max_seeds": study._precision.max_seeds,
            "cpu_seconds": float(seconds.sum() * capped),
            "cpu_seconds_at_cap": float(seconds.sum() * study._precision.max_seeds),
        }
    return json_safe(result)


def _todo(store: CellStore, experiment: Experiment) -> tuple[Mask, Layout]:
    layout = experiment.layout
    merged = merge(store.layout, layout, str(store.folder))
    unfinished = work_left(store, Request(layout, {}, experiment.goal), list(find_damage(store).blocks))[0]
    sources = [
        source[merged.axis(a.name).positions(a)]
        for source, a in zip(origins(merged, store.layout), layout.axes, strict=True)
    ]
    todo = unfinished[np.ix_(*sources)]
    for source in np.ix_(*sources):
        todo |= source < 0  # a label that the store lacks
    return todo, merged


def _pace(experiment: Experiment, costs: np.ndarray, warnings: list[str]) -> np.ndarray:
    """Measured over estimated seconds for each row, from pilots spread evenly over the total cost."""
    order = np.argsort(costs)
    shares = (np.arange(PILOT_ROWS) + 0.5) / PILOT_ROWS * costs.sum()
    rows = order[np.unique(np.searchsorted(np.cumsum(costs[order]), shares))]
    try:
        with threadpool_limits(1):
            measured = [
                experiment.pilot(experiment.layout.point(int(row) * experiment.layout.shape[-1])) for row in rows
            ]
    except Exception as error:
        warnings.append(f"a pilot cell raised {describe(error)}, so the CPU time is a guess")
        return np.ones(len(costs))
    levels, level_of = np.unique(costs[rows], return_inverse=True)
    return np.interp(costs, levels, np.bincount(level_of, measured / costs[rows]) / np.bincount(level_of))


def _seeds_for(half_width: float, predicted: dict[str, Any], layout: Layout) -> int | None:
    """From the predicted quartiles: the log of a median of S runs has variance (pi/2) sigma^2 / S."""
    laws = [group["sandwich"]["sqrt_n_delta"] for group in predicted["groups"] if "sandwich" in group]
    if not laws:
        return None
    sigma = max(math.log(law["q75"] / law["q25"]) for law in laws) / 1.349
    log_n = np.log(layout.axis("n").array().astype(float))
    return math.ceil(min((1.96 * sigma / max(half_width, 1e-9)) ** 2 * math.pi / 2 / (log_n.var() * len(log_n)), 1e18))
