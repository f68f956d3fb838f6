"""`run`: a study in, a Dataset out."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from cdrate.api.cautions import checked
from cdrate.api.reviewing import reviewed
from cdrate.api.scope import Scope
from cdrate.engine.execute import Engine, Workers
from cdrate.experiments.study import ParsedStudy, Study, parsed
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.folders import PathLike
from cdrate.foundation.progress import Reporter
from cdrate.inputs.code.user_files import is_importing
from cdrate.store.cells import CellStore
from cdrate.store.layout import Layout
from cdrate.store.location import locate
from cdrate.store.reader import load_if_small, read_dataset
from cdrate.store.writer import hold

if TYPE_CHECKING:
    from distributed import Client

MAX_WARNINGS = 8


def run(
    study: Study | PathLike,
    store: PathLike | None = None,
    client: Client | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: PathLike | None = None,
    shard: str | tuple[int, int] | None = None,
    cell_timeout: float | None = None,
    overwrite: bool = False,
    retry_failed: bool = False,
    keep: bool = False,
    redo: Mapping[str, Any] | None = None,
    progress: bool = True,
    dashboard: bool = True,
) -> xr.Dataset:
    """Compute a study's missing cells into its store. Failed cells draw a warning, not an error.

    Args:
        study: A `Study`, or a study file.
        store: A folder or an s3:// address. By default results/<name>.zarr.
        client: A Dask client to compute on. Give at most one of this and the next three.
        workers: Local worker processes. By default one for each core, once they would finish sooner than one
            process. With 0, cells run in this process, where a crash ends the run.
        scheduler: A running Dask scheduler's address or file.
        cluster: A file that describes jobs on SLURM, PBS, SGE or LSF.
        shard: "K/N" or (K, N): compute only the Kth of N shares of the cells, for `merge` to join.
            The default store is then results/<name>-part-K.zarr.
        cell_timeout: Seconds after which a cell is stopped, and fails. By default no limit.
        overwrite: Start afresh. The old results go once the study has given good ones. If the run is
            cut short, the same call resumes it.
        retry_failed: Run failed cells again.
        keep: Keep the stored cells though the study's own code has changed, if a sample of them comes out the same.
        redo: Compute these labels again, as in {"method": "huber"}, and keep the rest as `keep` does.
        progress: Show progress on standard error.
        dashboard: In a terminal or a notebook, serve Dask's dashboard under a secret link, if bokeh is installed.

    Returns:
        A Dataset with the cells that this study names.
    """
    address = None if scheduler is None else os.fspath(scheduler)
    cluster_file = Path(cluster) if cluster else None
    where = Workers(client, workers, address or None, cluster_file, dashboard, cell_timeout)
    scope = Scope(store, overwrite, retry_failed, None, keep, redo).checked(shard)
    return load_if_small(checked(_complete(parsed(study), where, Reporter(progress), scope)))


def _complete(study: ParsedStudy, workers: Workers, reporter: Reporter, scope: Scope) -> xr.Dataset:
    default = study.default_store
    if scope.shard:
        if study.precision:
            raise InputError(
                f"{study.source}: [precision] adds seeds by the results of all cells, which a shard "
                "never sees; remove that table and set grid.seeds, or run without --shard"
            )
        default = default.with_stem(f"{default.stem}-part-{scope.shard.number}")
    if is_importing.get():
        raise InputError("a worker imports this file, so it must not run a study")
    if workers.client is None and workers.scheduler is None and not reporter.is_watched:
        workers = replace(workers, dashboard=False)  # its link is its key
    folder = locate(default if scope.store is None else scope.store)
    with hold(folder, reporter.say) as writer, contextlib.ExitStack() as stack:
        engine = Engine(writer, workers, reporter, stack)
        try:
            dataset = _run_rounds(study, engine, scope)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                "committed cells are safe, and the same command resumes"
            ) from None
        finally:
            engine.cancel_held()
        writer.conclude()
        return dataset


def _run_rounds(study: ParsedStudy, engine: Engine, scope: Scope) -> xr.Dataset:
    """One round, unless results bring new labels or a [precision] table asks for more seeds."""
    kind = study.kind
    writer = engine.writer
    reporter = engine.reporter
    experiment, request, kept = reviewed(study, engine, scope)  # before theory takes its time
    if experiment.note:
        reporter.say(experiment.note)
    overwrite = scope.overwrite and kept is None
    if kept is None:
        engine.start_early(experiment, request.cells())
    with reporter.doing("working out the theory"):
        theory = study.theory_for(experiment.layout, kept.theory if kept else {})
    _warn_of_the_design(theory["warnings"])
    while True:
        layout = experiment.layout
        with_theory = partial(kind.merged_theory, new=theory, layout=layout)
        unplaced = engine.complete(
            experiment, replace(request, layout=layout), with_theory, overwrite
        )
        overwrite = False
        request = replace(request, redo={}, has_misplaced_labels=False)
        if unplaced:
            experiment = experiment.widened(unplaced)
            continue
        dataset = own_grid(writer.store, layout)
        reached = int(dataset[layout.progress].max()) if layout.progress else 0
        if reached > experiment.goal:
            warn(kind.past_the_goal(reached, experiment.goal))
        if study.precision is None:
            return dataset
        with reporter.doing("fitting this round's slopes"):
            seeds = study.precision.next_round(dataset, study.claim, reporter.say)
        if seeds is None:
            return dataset
        experiment = experiment.with_layout(layout.with_labels("seed", range(seeds)))


def _warn_of_the_design(warnings: list[str]) -> None:
    for text in warnings[:MAX_WARNINGS]:
        warn(text)
    if len(warnings) > MAX_WARNINGS:
        warn(f"{len(warnings) - MAX_WARNINGS} more warnings: `cdrate plan` lists them all")


def own_grid(store: CellStore, layout: Layout) -> xr.Dataset:
    dataset = read_dataset(store)
    picks = {}
    for axis in (*layout.axes, *layout.inner):
        if axis.name not in dataset.indexes or not store.layout.has_axis(axis.name):
            continue
        stored = store.layout.axis(axis.name)
        if axis.labels != stored.labels:
            at = stored.positions(axis)
            picks[axis.name] = at if axis.shown else at[0]
    return dataset.isel(picks)
