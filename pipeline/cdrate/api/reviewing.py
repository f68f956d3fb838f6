"""Before a run adds to a store: whether its cells still stand, and which are to be computed again."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cdrate.api.scope import Scope, run_text
from cdrate.engine.execute import Engine
from cdrate.engine.experiment import Experiment
from cdrate.engine.sampling import MOST_A_LABEL, choose_cells
from cdrate.engine.spot_checks import SpotCheck, SpotChecker
from cdrate.experiments.study import UNNAMED, ParsedStudy
from cdrate.foundation.arrays import Mask
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.provenance import environment_changes
from cdrate.foundation.wording import counted
from cdrate.store.attributes import Selection
from cdrate.store.cells import CellStore
from cdrate.store.code import code_of_rows, has_own_code
from cdrate.store.compatibility import differences, listed, merge
from cdrate.store.corrections import faults_in
from cdrate.store.layout import DONE, FAILED, STATUS
from cdrate.store.revising import StudyInStore, selected

FEW_A_LABEL = 3  # cells
SECONDS = 2.0
SECONDS_FOR_A_CLAIM = 60.0
SHARE_OF_WORK = 0.03
MOST_LABELS_NAMED = 8
OTHER_WAYS = "choose another store with --store, or discard these results with --overwrite"
ANOTHER_STUDY = "If this is another study, give it a name, as in Study(name=...)"


@dataclass
class Review:
    study: ParsedStudy
    experiment: Experiment
    engine: Engine
    store: CellStore
    scope: Scope
    redo: Selection
    discarded: Selection = field(default_factory=dict)  # `redo`, unless an earlier run has begun it

    @cached_property
    def seen(self) -> StudyInStore:
        return StudyInStore(self.store, self.experiment.layout)

    def conclude(self) -> None:
        """Raises an InputError if the store's cells cannot stand beside the study's."""
        self._refuse_other_settings()
        self.discarded = self.redo
        if not has_own_code(self.experiment.layout):
            self.discarded = {} if self.store.header.redo == self.redo else self.redo
            return
        self.engine.writer.mend(self.store)
        is_asked = self.scope.keep or bool(self.redo)
        if self.seen.is_edited and not (is_asked or self.experiment.doubt):
            raise self._refusal(
                self._check(self._claimed, MOST_A_LABEL) if self._can_check else None
            )
        if not self._can_check:
            if self.seen.is_edited and not is_asked:
                raise self._refusal(None)
        else:
            self._check_the_claim(is_asked)
            self._check_the_rest()
        if self._is_resuming():
            self.discarded = {}
        self._tell_what_is_kept()

    def _refuse_other_settings(self) -> None:
        layout = self.experiment.layout
        is_asked = self.scope.keep or bool(self.redo)
        if self._is_unnamed and not is_asked and differences(self.store.layout, layout):
            old, new = (
                each.get("function", {}).get("name") or f"the kind {each['experiment']}"
                for each in (self.store.header.study, self.study.resolved)
            )
            if old != new:
                raise InputError(
                    f"{self.store.folder} holds another study that had no name (of {old}; this one is of {new}). "
                    f"Give each study a name, as in Study(name=...), or else {OTHER_WAYS}"
                )
        try:
            merge(self.seen.edited, layout, str(self.store.folder))
        except InputError as error:
            raise InputError(
                f"{error}. {ANOTHER_STUDY}" if self._is_unnamed else str(error)
            ) from None

    @property
    def _is_unnamed(self) -> bool:
        return (self.study.source, self.study.name, self.scope.store) == ("Study", UNNAMED, None)

    @cached_property
    def _done(self) -> Mask:
        return self.seen.in_study(self.store.whole(DONE))

    @cached_property
    def _failed(self) -> Mask:
        return self._done & self.seen.in_study(self.store.whole(STATUS) == FAILED)

    @cached_property
    def _results(self) -> Mask:
        """The study's cells that hold a sound result of users' code."""
        found = self._done & ~self._failed & (code_of_rows(self.experiment.layout) != "")
        faults = faults_in(self.store, self.study.kind.corrections)
        is_sound = True if faults is None else self.seen.in_study(faults == 0)
        return found & is_sound & (not self.experiment.fault)

    @cached_property
    def _kept(self) -> Mask:
        return self._results & ~selected(self.experiment.layout, self.redo)

    @cached_property
    def _claimed(self) -> Mask:
        """Those that are said to stand, though their code or their labels have changed."""
        return self._kept & (bool(self.experiment.doubt) | self.seen.in_study(self.seen.unchecked))

    @cached_property
    def _todo(self) -> Mask:
        todo = ~self._done | selected(self.experiment.layout, self.redo)
        return todo & self.scope.shard.cells(self.experiment.layout) if self.scope.shard else todo

    @property
    def _can_check(self) -> bool:
        """No batch job is queued only to confirm a finished store, or to word a refusal."""
        is_wanted = (
            self.scope.keep or bool(self.redo) or (self._todo.any() and not self.seen.is_edited)
        )
        return self.study.has_spot_checks and (
            self.engine.workers.cluster_file is None or bool(is_wanted)
        )

    def _check(self, cells: Mask, each: int, is_a_claim: bool = False) -> SpotCheck:
        if not cells.any():
            return SpotCheck()
        checker = SpotChecker(self.engine, self.experiment, self.seen)
        chosen = choose_cells(self.experiment, cells, each)
        required = len(chosen.covering)
        if not is_a_claim:
            is_refused = self.seen.is_edited and each == MOST_A_LABEL
            required = (
                0 if is_refused else checker.affordable(chosen.covering, self._todo, SHARE_OF_WORK)
            )
        with self.engine.reporter.doing("computing some stored cells again, to check them"):
            return checker.check(chosen, required, SECONDS_FOR_A_CLAIM if is_a_claim else SECONDS)

    def _check_the_claim(self, is_asked: bool) -> None:
        if not self._claimed.any():
            return
        found = self._check(self._claimed, MOST_A_LABEL, is_a_claim=True)
        if self.seen.is_edited and not is_asked and (found.changed or found.unrepeatable):
            raise self._refusal(found)
        if not found.checked:
            raise InputError(
                "no stored cell could be computed again, so nothing shows that they still stand; "
                "check that the study runs here, or set spot_checks = false to keep them unchecked"
            )
        self._judge(found, is_a_claim=True)
        if self.experiment.doubt:
            self.engine.reporter.say(f"The stored cells stand, though {self.experiment.doubt}.")

    def _check_the_rest(self) -> None:
        cells = self._kept & ~self._claimed
        found = self._check(cells, FEW_A_LABEL)
        if found.changed:  # enough to say which groups have changed
            wider = self._check(cells, MOST_A_LABEL)
            is_clearer = wider.unrepeatable or len(wider.changed) >= len(found.changed)
            found = wider if is_clearer else found
        if cells.any() and not found.checked:
            self.engine.reporter.say(
                f"No stored cell was checked against the code: none could be computed within {SECONDS:g} s."
            )
        self._judge(found, is_a_claim=False)

    def _is_resuming(self) -> bool:
        """Whether an earlier run began this redo, and what it computed still stands."""
        if not self.redo or self.store.header.redo != self.redo or self.seen.is_edited:
            return False
        return not (
            self._can_check and self._check(self._results & ~self._kept, FEW_A_LABEL).changed
        )

    def _judge(self, found: SpotCheck, is_a_claim: bool) -> None:
        if found.unrepeatable:
            warn(
                f"two calls for one cell gave different {', '.join(sorted(found.unrepeatable))}, so the "
                "stored values cannot be checked; draw every random number from the generator that the "
                "function is given, and name a timing `seconds`"
            )
        if found.no_longer_made and is_a_claim:
            warn(
                f"the code no longer gives {', '.join(found.no_longer_made)}, which only kept cells have"
            )
        if not found.changed:
            return
        excuses = {self._excuse(found, cell, is_a_claim) for cell in found.changed}
        if "" in excuses or (is_a_claim and self._some_label_wholly_differs(found)):
            raise self._refusal(found)
        warn(
            f"{self._differences(found)}. The run goes on, as {min(excuses)}. If the code or its files "
            f"have changed since, {self._way_on(found)}"
        )

    def _excuse(self, found: SpotCheck, cell: int, is_a_claim: bool) -> str:
        """Return why a sound cell might not repeat here; nothing if it must."""
        if cell in found.failures and not is_a_claim:
            return "a failure here says nothing of the stored results"
        header = self.store.header
        point = self.experiment.layout.point(cell)
        is_later = any(
            point[axis.name] not in axis.labels
            for axis in header.earlier_grid
            if axis.name in point
        )
        makers = header.versions[header.earlier_versions if is_later else 0 :]
        changes = [
            change
            for then in makers
            for now in found.environments
            for change in environment_changes(then, now)
        ]
        return f"they may come from another environment ({changes[0]} now)" if changes else ""

    def _by_label(self, found: SpotCheck) -> dict[str, dict[Any, list[bool]]]:
        """Return, for each label of each setting, whether each of its checked cells differs."""
        layout = self.experiment.layout
        outcomes: dict[str, dict[Any, list[bool]]] = {name: {} for name in layout.dims[:-1]}
        for cell in found.checked:
            point = layout.point(cell)
            for name, labels in outcomes.items():
                labels.setdefault(point[name], []).append(cell in found.changed)
        return outcomes

    def _some_label_wholly_differs(self, found: SpotCheck) -> bool:
        each = (own for labels in self._by_label(found).values() for own in labels.values())
        return len(found.changed) == len(found.checked) or any(map(all, each))

    def _changed_labels(self, found: SpotCheck) -> Selection:
        """Return the labels of one setting that hold every cell which differs; nothing if they are all."""
        layout = self.experiment.layout
        options = []
        for name, labels in self._by_label(found).items():
            axis = layout.axis(name)
            changed = [label for label in axis.labels if any(labels.get(label, ()))]
            is_a_name = isinstance(axis.labels[0], str | bool)
            # Among numbers, a few differing cells may miss a label by chance.
            is_clear = is_a_name or (
                len(changed) < len(labels) and all(all(labels[each]) for each in changed)
            )
            also = [label for label in axis.labels if label in (*changed, *self.redo.get(name, ()))]
            if is_clear and len(also) < len(axis) and set(self.redo) <= {name}:
                options.append((not is_a_name, len(also) / len(axis), name, also))
        return {min(options)[2]: min(options)[3]} if options else {}

    def _differences(self, found: SpotCheck) -> str:
        names = dict.fromkeys(name for names in found.changed.values() for name in names)
        what = f"in {', '.join(names)}"
        if found.failures:
            what = f"and some now fail: {next(iter(found.failures.values()))}"
        where = []
        for name, labels in self._by_label(found).items():
            changed = [str(label) for label, outcomes in labels.items() if any(outcomes)]
            more = ", ..." if len(changed) > MOST_LABELS_NAMED else ""
            is_all = len(changed) == len(self.experiment.layout.axis(name)) > 1
            where += [
                f"every {name}"
                if is_all
                else f"{name} = {', '.join(changed[:MOST_LABELS_NAMED])}{more}"
            ]
        return (
            f"of {counted(len(found.checked), 'stored cell')} computed again, {len(found.changed):,} "
            f"came out otherwise ({'; '.join([*where, what])})"
        )

    def _way_on(self, found: SpotCheck | None) -> str:
        redo = self._changed_labels(found) if found and found.changed else {}
        scope = self.scope._replace(keep=False)
        if found and found.changed and not redo:
            purpose, scope = "compute every cell again", scope._replace(overwrite=True)
        else:
            purpose = "compute those again and keep the rest" if redo else "keep the stored cells"
            scope = scope._replace(keep=not redo, retry_failed=bool(self._failed.any()))
        return f"{purpose} with: {run_text(self.study.source, scope, self.engine.workers, redo)}"

    def _refusal(self, found: SpotCheck | None) -> InputError:
        folder = self.store.folder
        if self.seen.is_edited:
            changes = listed(differences(self.store.layout, self.experiment.layout))
            text = f"{folder} holds results of other code: {changes}"
        else:
            cause = (
                self.experiment.doubt
                or "a file, a library or a value that the hash misses has changed"
            )
            text = f"{folder} holds results that the study no longer gives, as {cause}"
        if found and found.changed:
            text += f"; {self._differences(found)}"
        elif found and found.checked and not found.unrepeatable:
            text += f"; {counted(len(found.checked), 'stored cell')} came out the same when computed again"
        elif self._claimed.any():
            text += "; whether its results have changed could not be checked"
        if self._is_unnamed:
            text += f". {ANOTHER_STUDY}"
        return InputError(
            f"{text}. Restore the old code, choose another store with --store, or {self._way_on(found)}"
        )

    def _tell_what_is_kept(self) -> None:
        if not self.seen.is_edited:
            return
        layout = self.experiment.layout
        kept = self._done & ~selected(layout, self.redo)
        self.engine.reporter.say(
            f"The code has changed; keeping {counted(int(kept.sum()), 'stored cell')}."
        )
        new = [
            each.name for each in layout.variables if not self.store.layout.has_variable(each.name)
        ]
        if new and kept.any():
            warn(
                f"the kept cells have NaN for the new {', '.join(new)}; compute them again to fill it in"
            )
        outside = int(np.sum(self.seen.unchecked & ~self.seen.named))
        if outside:
            warn(
                f"the store has {counted(outside, 'cell')} of the earlier code outside this study's grid; "
                "they are checked when a study next names them"
            )
