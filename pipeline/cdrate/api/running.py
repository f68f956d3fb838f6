"""`run`: a study in, a Dataset out."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any

import xarray as xr
from distributed import Client
from threadpoolctl import threadpool_limits

from cdrate.api.precision import next_round
from cdrate.engine.execute import Engine, Workers
from cdrate.engine.progress import Reporter
from cdrate.experiments.study import Study, as_study
from cdrate.foundation.errors import warn
from cdrate.inputs.settings import from_source, under
from cdrate.rates.completeness import warn_if_incomplete
from cdrate.store.cells import CellStore
from cdrate.store.layout import Layout
from cdrate.store.location import locate
from cdrate.store.reader import load_if_small, read_dataset
from cdrate.store.writer import Request, hold

PathLike = str | os.PathLike[str]
MAX_WARNINGS = 8


def default_store(study: Study) -> Path:
    return Path("results") / f"{study.name}.zarr"


def run(
    study: Study | PathLike,
    store: PathLike | None = None,
    client: Client | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: PathLike | None = None,
    overwrite: bool = False,
    retry_failed: bool = False,
    progress: bool = True,
    dashboard: bool = True,
) -> xr.Dataset:
    """Compute the study's missing cells, and return its own grid from the store.

    The store defaults to results/<name>.zarr. Cells run on `client`, on a running `scheduler`, on the batch
    system of a `cluster` file, or else on `workers` local processes. Failed cells draw a warning.
    """
    where = Workers(client, workers, scheduler and os.fspath(scheduler), Path(cluster) if cluster else None, dashboard)
    dataset = complete(as_study(study), store, where, Reporter(progress), overwrite, retry_failed)
    warn_if_incomplete(dataset)
    return load_if_small(dataset)


def complete(
    study: Study,
    store: PathLike | None,
    workers: Workers,
    reporter: Reporter,
    overwrite: bool,
    retry_failed: bool,
) -> xr.Dataset:
    folder = locate(default_store(study) if store is None else store)
    with hold(folder, reporter.say) as writer, contextlib.ExitStack() as stack:
        if not overwrite:
            writer.check(study._experiment.layout)
        theory = expectations(study)
        for text in theory["warnings"][:MAX_WARNINGS]:
            warn(text)
        if len(theory["warnings"]) > MAX_WARNINGS:
            warn(f"{len(theory['warnings']) - MAX_WARNINGS} more warnings: `cdrate plan` lists them all")
        engine = Engine(writer, workers, reporter, stack)
        request = Request(study._experiment.layout, study._resolved, study._experiment.goal, retry_failed)
        while True:
            engine.complete(study._experiment, request, lambda old: merged_theory(old, theory), overwrite)
            dataset = own_grid(writer.store, request.layout)
            _warn_if_past_the_goal(dataset, request)
            seeds = study._precision and next_round(dataset, study._precision, reporter.say)
            if not seeds:
                return dataset
            study, overwrite = study._with_seeds(seeds), False
            request = dataclasses.replace(request, layout=study._experiment.layout)


def _warn_if_past_the_goal(dataset: xr.Dataset, request: Request) -> None:
    if request.layout.progress and (reached := int(dataset[request.layout.progress].max())) > request.goal:
        warn(
            f"the store holds runs trained to epoch {reached:,}, past this study's {request.goal:,}: they keep their "
            "later weights, and only the evaluations made on the way; to stop earlier, use another --store"
        )


def expectations(study: Study) -> dict[str, Any]:
    with from_source(study._source), under("schedules"), threadpool_limits(1):
        return study._experiment.expectations()


def merged_theory(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Groups and values of n that the study no longer names keep their predictions, as they keep their cells."""
    if "groups" not in new or old.get("gamma") != new.get("gamma"):
        return new
    groups = {str(sorted(group["key"].items())): group for group in old["groups"]}
    for group in new["groups"]:
        key = str(sorted(group["key"].items()))
        by_n = {entry["n"]: entry for entry in [*groups.get(key, group)["by_n"], *group["by_n"]]}
        groups[key] = group | {"by_n": [by_n[n] for n in sorted(by_n)]}
    return new | {"groups": list(groups.values())}


def own_grid(store: CellStore, layout: Layout) -> xr.Dataset:
    dataset, picks = read_dataset(store, load=False), {}
    for axis in (*layout.axes, *layout.inner):
        if axis.name in dataset.coords and axis.labels != store.layout.axis(axis.name).labels:
            at = store.layout.axis(axis.name).positions(axis)
            picks[axis.name] = at if axis.shown else at[0]
    return dataset.isel(picks)
