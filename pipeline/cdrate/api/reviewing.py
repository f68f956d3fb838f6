"""Before a run changes a store: whether its cells still stand, and whether the new code may replace any."""

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cdrate.api.labels import selection_of
from cdrate.api.refusals import Refusals, StaleError
from cdrate.api.scope import Scope
from cdrate.engine.execute import Engine
from cdrate.engine.experiment import Experiment
from cdrate.engine.repeating import Repeats
from cdrate.engine.spot_checks import QUICK_SECONDS, SECONDS, Comparison, SpotChecks
from cdrate.experiments.study import ParsedStudy
from cdrate.foundation.arrays import Mask
from cdrate.foundation.errors import DamagedStoreError, InputError, warn
from cdrate.foundation.wording import counted
from cdrate.inputs.settings import under
from cdrate.store.attributes import Header, Selection
from cdrate.store.cells import CellStore
from cdrate.store.code import code_of_rows, has_own_code, stream_code
from cdrate.store.compatibility import differences, merge, new_names, relaid
from cdrate.store.layout import DIVERGED, DONE, FAILED, OK, STATUS, Layout
from cdrate.store.migrations import faults_in, is_retired
from cdrate.store.request import Request, cells_to_do
from cdrate.store.revising import StudyInStore, selected

# The cells that a spot check draws, beyond those that it must compute.
FEW_A_LABEL = 3  # where nothing is to be added
MANY_A_LABEL = 32  # where cells are said to stand after an edit
SECONDS_FOR_A_CLAIM = 60.0
MOST_CELLS = 20_000
CHECKING = "computing some cells, to check them"


class Reviewed(NamedTuple):
    experiment: Experiment
    request: Request
    kept: Header | None  # of the store that the run adds to


def reviewed(study: ParsedStudy, engine: Engine, scope: Scope) -> Reviewed:
    """Return what the run is to do, or raise an InputError that says why it may not."""
    try:
        store = engine.writer.existing()
    except InputError:
        if not scope.overwrite:  # which may replace an unreadable store
            raise
        store = None
    if store and not scope.overwrite:
        return _adding(study, engine, scope, store)
    is_unfinished = store and store.header.is_overwriting
    if store and is_unfinished and (resumed := _resuming_overwrite(study, engine, scope, store)):
        return resumed
    experiment = _experiment(study, engine, None)
    _selection(experiment.layout, scope)
    request = _request(study, experiment, scope)
    checks = SpotChecks(engine)
    engine.hold(experiment, request.cells())
    with engine.reporter.doing(CHECKING):
        if study.has_spot_checks and has_own_code(experiment.layout):
            engine.witnesses = checks.probe(
                experiment, request.cells() & _has_code(experiment.layout)
            )
        if store:
            _prove(checks, experiment, request.cells(), store.layout, _good_cells(store))
    unrepeatable = frozenset(checks.repeats.unrepeatable)
    return Reviewed(experiment, replace(request, unrepeatable=unrepeatable), None)


def _resuming_overwrite(
    study: ParsedStudy, engine: Engine, scope: Scope, store: CellStore
) -> Reviewed | None:
    try:
        experiment = _experiment(study, engine, store.header)
    except InputError:
        return None
    if differences(store.layout, experiment.layout):
        return None
    return _resuming(Review(study, experiment, engine, store, scope, {}))


def _resuming(review: "Review") -> Reviewed | None:
    """Return None if the unfinished run's cells are not those that the study gives now."""
    try:
        return review.conclude()
    except StaleError as error:
        # A job that is requeued on another kind of node must not lose its cells to that.
        if error.is_elsewhere:
            raise
        return None


def _adding(study: ParsedStudy, engine: Engine, scope: Scope, store: CellStore) -> Reviewed:
    experiment = _experiment(study, engine, store.header)
    if is_retired(store.layout):  # it takes no cell, so there is nothing to check
        request = replace(_request(study, experiment, scope), redo=_selection(store.layout, scope))
        return Reviewed(experiment, request, store.header)
    review = Review(study, experiment, engine, store, scope, {})
    redo = _selection(review.reach.layout, scope)
    is_unfinished = redo and redo == store.header.redo and not review.seen.is_edited
    if is_unfinished and (resumed := _resuming(review)):
        return resumed
    if redo:
        experiment = experiment.with_stream_code(stream_code(store.layout, experiment.layout, redo))
        review = replace(review, experiment=experiment, redo=redo)
    return review.conclude()


def _experiment(study: ParsedStudy, engine: Engine, stored: Header | None) -> Experiment:
    with engine.reporter.doing("preparing the study"):
        experiment = study.experiment(stored, is_here=engine.workers.count == 0)
    if engine.workers.are_local and engine.workers.count is None:  # before any check starts them
        engine.workers = replace(engine.workers, count=experiment.usual_workers())
    return experiment


def _selection(layout: Layout, scope: Scope) -> Selection:
    with under("redo"):
        return {} if scope.redo is None else selection_of(layout, scope.redo)


def _request(study: ParsedStudy, experiment: Experiment, scope: Scope) -> Request:
    overlaps = study.has_spot_checks and has_own_code(experiment.layout)
    return Request(
        layout=experiment.layout,
        study=study.resolved,
        goal=experiment.goal,
        retry_failed=scope.retry_failed,
        shard=scope.shard and scope.shard._replace(overlaps=overlaps),
        has_misplaced_labels=experiment.has_misplaced_labels,
    )


def _has_code(layout: Layout) -> Mask:
    return np.asarray(code_of_rows(layout) != "")


def _good_cells(store: CellStore) -> Mask:
    """A run that has only a checkpoint counts, and so does any cell of a damaged store."""
    if not store.layout.progress:
        with contextlib.suppress(DamagedStoreError):
            return store.whole(DONE) & np.isin(store.whole(STATUS), (OK, DIVERGED))
    return np.ones(store.layout.shape, dtype=bool)


def _prove(
    checks: SpotChecks, experiment: Experiment, todo: Mask, old: Layout, discarded: Mask
) -> None:
    """Where no cell to do has the labels of a discarded one, any one good result is enough."""
    layout = experiment.layout
    replaced = np.zeros(layout.shape, dtype=bool)
    if all(layout.has_axis(axis.name) for axis in old.axes):
        replaced = relaid(discarded, old, layout) & todo
    if replaced.any():
        checks.prove(experiment, replaced, each_row=has_own_code(layout))
    elif discarded.any():
        checks.prove(experiment, todo, each_row=False)


@dataclass
class Review:
    """Of a store that the run adds to. Its masks are laid out as `reach` is."""

    study: ParsedStudy
    experiment: Experiment
    engine: Engine
    store: CellStore
    scope: Scope
    redo: Selection

    def __post_init__(self) -> None:
        store, layout = self.store, self.experiment.layout
        self.refusals = Refusals(
            self.study, self.experiment, store, self.scope, self.engine.workers, self.redo
        )
        try:
            merged = merge(StudyInStore(store, layout).edited, layout, str(store.folder))
        except InputError as error:
            raise self.refusals.of_another_study() or error from None
        # The experiment that can also compute stored cells outside the study's grid.
        self.reach = self.experiment.reaching(merged, store.header)
        self.seen = StudyInStore(store, self.reach.layout)
        unrepeatable = () if self.seen.is_edited or self.redo else store.header.unrepeatable
        self.checks = SpotChecks(self.engine, Repeats(set(unrepeatable)))

    def conclude(self) -> Reviewed:
        """Raises an InputError if the store's cells cannot stand beside the study's."""
        experiment = self.experiment
        request = replace(_request(self.study, experiment, self.scope), redo=self.redo)
        is_own = has_own_code(self.reach.layout)
        if not (is_own or self.redo):
            return Reviewed(experiment, request, self.store.header)
        self.engine.writer.mend(self.store)
        todo = cells_to_do(self.store, request)
        todo |= selected(experiment.layout, self.redo) & request.cells()
        with self.engine.reporter.doing(CHECKING):
            self._refuse_an_unasked_edit()
            self.engine.hold(experiment, todo)
            if is_own and self.study.has_spot_checks:
                self._check(todo)
            if self.redo:
                discarded = _good_cells(self.store) & selected(self.store.layout, self.redo)
                _prove(self.checks, experiment, todo, self.store.layout, discarded)
        self._tell_what_is_kept()
        unrepeatable = frozenset(self.checks.repeats.unrepeatable)
        return Reviewed(experiment, replace(request, unrepeatable=unrepeatable), self.store.header)

    def _in_reach(self, cells: Mask) -> Mask:
        return relaid(cells, self.experiment.layout, self.reach.layout)

    @cached_property
    def _results(self) -> Mask:
        """The store's cells that hold a sound result of users' code, in its own layout."""
        store = self.store
        found = store.whole(DONE) & (store.whole(STATUS) != FAILED) & _has_code(store.layout)
        faults = faults_in(store, has_misplaced_labels=self.experiment.has_misplaced_labels)
        is_sound = True if faults is None else faults == 0
        return found & is_sound & ~selected(store.layout, self.redo)

    @cached_property
    def _kept(self) -> Mask:
        return self.seen.in_study(self._results)

    @cached_property
    def _named(self) -> Mask:
        return self._in_reach(np.ones(self.experiment.layout.shape, dtype=bool))

    @cached_property
    def _claimed(self) -> Mask:
        """Those that are said to stand, though their code or their labels have changed."""
        return self._kept & (
            bool(self.experiment.doubt) | self.seen.in_study(self.seen.of_other_code)
        )

    def _a_label(self, count: int) -> int:
        return count * max(self.reach.layout.shape[:-1], default=1)

    def _quick_look(self, candidates: Mask, may_fail: Mask, a_label: int) -> Comparison:
        """Compare so many cells for each label, or as many as there is time for."""
        nothing = np.zeros_like(candidates)
        samples = [(self._a_label(a_label), SECONDS)]
        return self.checks.compare(self.reach, self.seen, candidates, nothing, may_fail, samples)

    def _refuse_an_unasked_edit(self) -> None:
        """The refusal says what the edit has changed, if that is quick to find. No job is queued for it."""
        may_be_harmless = self.experiment.doubt and self.study.has_spot_checks
        if not self.seen.is_edited or self.scope.keep or self.redo or may_be_harmless:
            return
        found = None
        if self.study.has_spot_checks and self.engine.workers.cluster_file is None:
            found = self._quick_look(self._claimed, ~self._named, MANY_A_LABEL)
        raise self.refusals.of_other_results(found)

    def _check(self, todo: Mask) -> None:
        todo = todo & _has_code(self.experiment.layout)
        wanted = self._in_reach(todo) | self._claimed
        if wanted.any():
            found = self._compare_for(wanted)
        elif self.engine.workers.cluster_file is None:
            found = self._quick_look(self._kept & self._named, self._named, FEW_A_LABEL)
        else:
            return  # no job is queued only to confirm a finished store
        if found.changed:
            raise self.refusals.of_other_results(found)
        if found.no_longer_made and self._claimed.any():
            warn(
                f"the code no longer gives {', '.join(found.no_longer_made)}, which only kept cells have"
            )
        if self.experiment.doubt:
            self.engine.reporter.say(f"The stored cells stand, though {self.experiment.doubt}.")
        is_new_code = (
            self.redo or self.seen.is_edited or new_names(self.store.layout, self.experiment.layout)
        )
        if todo.any() and (is_new_code or self.checks.seconds < QUICK_SECONDS):
            self.engine.witnesses = self.checks.probe(self.experiment, todo)

    def _compare_for(self, wanted: Mask) -> Comparison:
        samples = [(MOST_CELLS, SECONDS)]
        if self._claimed.any():
            samples.insert(0, (self._a_label(MANY_A_LABEL), SECONDS_FOR_A_CLAIM))
        found = self.checks.compare(
            self.reach, self.seen, self._kept, wanted, ~self._named, samples
        )
        # New code for a new label shares nothing with the stored cells.
        shares_code = np.isin(code_of_rows(self.seen.edited), code_of_rows(self.experiment.layout))
        has_numbers = _good_cells(self.store)
        if not found.checked and (self._results & shares_code & has_numbers).any():
            raise InputError(
                f"this study can compute none of the cells in {self.store.folder} again, so nothing shows "
                "that they still stand; list one of their settings in it too, choose another store with "
                "--store, or set spot_checks = false to add to them unchecked"
            )
        return found

    def _tell_what_is_kept(self) -> None:
        if not self.seen.is_edited:
            return
        kept = self.store.whole(DONE) & ~selected(self.store.layout, self.redo)
        self.engine.reporter.say(
            f"The code has changed; keeping {counted(int(kept.sum()), 'stored cell')}."
        )
        variables = self.experiment.layout.variables
        new = [each.name for each in variables if not self.store.layout.has_variable(each.name)]
        if new and kept.any():
            warn(
                f"the kept cells have NaN for the new {', '.join(new)}; compute them again to fill it in"
            )
