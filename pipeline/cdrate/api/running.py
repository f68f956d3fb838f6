"""`run`: a study in, a Dataset out."""

import contextlib
import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

import xarray as xr
from distributed import Client

from cdrate.api.cautions import checked
from cdrate.engine.execute import Engine, Workers
from cdrate.engine.progress import Reporter
from cdrate.experiments.study import ParsedStudy, Study, parsed
from cdrate.foundation.errors import warn
from cdrate.foundation.folders import PathLike
from cdrate.store.cells import CellStore
from cdrate.store.compatibility import merge
from cdrate.store.layout import Layout
from cdrate.store.location import locate
from cdrate.store.reader import load_if_small, read_dataset
from cdrate.store.request import Request
from cdrate.store.writer import hold

MAX_WARNINGS = 8


class Redo(NamedTuple):
    """Which finished cells a run computes again."""

    everything: bool = False
    failed: bool = False
    flagged: bool = False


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
    recompute_flagged: bool = False,
    progress: bool = True,
    dashboard: bool = True,
) -> xr.Dataset:
    """Compute a study's missing cells into its store. Failed cells draw a warning, not an error.

    Args:
        study: A `Study`, or a study file.
        store: A folder or an s3:// address. By default results/<name>.zarr.
        client: A Dask client to compute on. Give at most one of this and the next three.
        workers: Local worker processes. By default one for each core.
        scheduler: A running Dask scheduler's address or file.
        cluster: A file that describes jobs on SLURM, PBS, SGE or LSF.
        overwrite: Discard the store's results, and start afresh.
        retry_failed: Run failed cells again.
        recompute_flagged: Run again the cells that a fault touched before it was corrected.
        progress: Show progress on standard error.
        dashboard: Serve Dask's dashboard on loopback, if bokeh is installed.

    Returns:
        The study's own grid, out of the store.
    """
    where = Workers(
        client,
        workers,
        scheduler and os.fspath(scheduler),
        Path(cluster) if cluster else None,
        dashboard,
    )
    redo = Redo(overwrite, retry_failed, recompute_flagged)
    return load_if_small(checked(complete(parsed(study), store, where, Reporter(progress), redo)))


def complete(
    study: ParsedStudy, store: PathLike | None, workers: Workers, reporter: Reporter, redo: Redo
) -> xr.Dataset:
    folder = locate(study.default_store if store is None else store)
    kind = study.kind
    with hold(folder, reporter.say) as writer, contextlib.ExitStack() as stack:
        existing = None if redo.everything else writer.existing()
        experiment = study.experiment(existing.layout if existing else None)
        if existing:
            merge(
                existing.layout, experiment.layout, str(folder)
            )  # refuse before theory takes its time
        if experiment.note:
            reporter.say(experiment.note)
        theory = study.theory()
        _warn_of_the_design(theory["warnings"])
        engine = Engine(writer, workers, reporter, stack)
        overwrite = redo.everything
        while True:
            layout = experiment.layout
            request = Request(
                layout, study.resolved, experiment.goal, kind.corrections, redo.failed, redo.flagged
            )
            engine.complete(
                experiment,
                request,
                partial(kind.merged_theory, new=theory, layout=layout),
                overwrite,
            )
            dataset = own_grid(writer.store, layout)
            reached = int(dataset[layout.progress].max()) if layout.progress else 0
            if reached > experiment.goal:
                warn(kind.past_the_goal(reached, experiment.goal))
            seeds = (
                study.precision.next_round(dataset, study.claim, reporter.say)
                if study.precision
                else None
            )
            if seeds is None:
                return dataset
            experiment = experiment.with_seeds(seeds)
            overwrite = False


def _warn_of_the_design(warnings: list[str]) -> None:
    for text in warnings[:MAX_WARNINGS]:
        warn(text)
    if len(warnings) > MAX_WARNINGS:
        warn(f"{len(warnings) - MAX_WARNINGS} more warnings: `cdrate plan` lists them all")


def own_grid(store: CellStore, layout: Layout) -> xr.Dataset:
    dataset, picks = read_dataset(store, load=False), {}
    for axis in (*layout.axes, *layout.inner):
        if axis.name in dataset.coords and axis.labels != store.layout.axis(axis.name).labels:
            at = store.layout.axis(axis.name).positions(axis)
            picks[axis.name] = at if axis.shown else at[0]
    return dataset.isel(picks)
