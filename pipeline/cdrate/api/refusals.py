"""Why a run may not add to a store, and the ways on."""

from dataclasses import dataclass
from typing import Any

from cdrate.api.scope import Scope, run_text
from cdrate.engine.execute import Workers
from cdrate.engine.experiment import Experiment
from cdrate.engine.spot_checks import Comparison
from cdrate.experiments.study import UNNAMED, ParsedStudy
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted, some_of
from cdrate.store.attributes import Selection
from cdrate.store.cells import CellStore
from cdrate.store.compatibility import differences, listed
from cdrate.store.layout import FAILED, STATUS

WAYS_ON = (
    "Restore what changed, choose another store with --store, or compute cells again: some labels with "
    "--redo, or all with --overwrite. If you know that only the random numbers changed, set "
    "spot_checks = false at the top of the study."
)
UNFINISHED = (
    "Its unfinished run does not start afresh in another environment. Go on in the first one, or delete the "
    "store. If you know that only the random numbers changed, set spot_checks = false at the top of the study"
)


class StaleError(InputError):
    """A store holds results that its study does not give."""

    is_elsewhere = False  # they were compared across two environments


@dataclass
class Refusals:
    study: ParsedStudy
    experiment: Experiment
    store: CellStore
    scope: Scope
    workers: Workers
    redo: Selection

    def of_another_study(self) -> InputError | None:
        """Studies without a name share a store, where another function or kind is no edit."""
        is_unnamed = (self.study.source, self.study.name, self.scope.store) == (
            "Study",
            UNNAMED,
            None,
        )
        old, new = (
            each.get("function", {}).get("name") or f"the kind {each['experiment']}"
            for each in (self.store.header.study, self.study.resolved)
        )
        if old == new or not is_unnamed or self.scope.keep or self.scope.redo:
            return None
        return InputError(
            f"{self.store.folder} holds another study that had no name (of {old}; this one is of {new}). "
            "Give each study a name, as in Study(name=...), or else choose another store with --store, "
            "or discard these results with --overwrite"
        )

    def of_other_results(self, found: Comparison | None) -> InputError:
        changes = differences(self.store.layout, self.experiment.layout)
        if changes and (error := self.of_another_study()):
            return error
        text = f"{self.store.folder} holds results of other code: {listed(changes)}"
        if not changes:
            cause = (
                self.experiment.doubt
                or "a file, a library or a value that the hash misses has changed"
            )
            text = f"{self.store.folder} holds results that the study no longer gives, as {cause}"
        if found and found.changed:
            text += f"; {_differences(found)}"
        elif found and found.checked:
            text += f"; {counted(len(found.checked), 'stored cell')} came out the same when computed again"
        else:
            text += "; whether its results have changed could not be checked"
        environment = found.environment_changes if found and found.changed else []
        if environment:
            text += f". The environment differs too: {', '.join(environment)} now"
        is_resumed = self.scope.overwrite or (self.scope.redo and not self.redo)
        error = StaleError(f"{text}. {UNFINISHED if is_resumed else self._ways_on(found)}")
        error.is_elsewhere = bool(environment)
        return error

    def _ways_on(self, found: Comparison | None) -> str:
        has_failures = bool((self.store.whole(STATUS) == FAILED).any())
        redo = self._changed_labels(found) if found and found.changed else {}
        if redo:
            advice = f"{WAYS_ON} Compute those again and keep the rest"
            scope = self.scope._replace(keep=False, retry_failed=has_failures)
        elif found and found.changed:
            advice = f"{WAYS_ON} Compute every cell again"
            scope = self.scope._replace(keep=False, overwrite=True)
        else:
            advice = (
                "Restore the old code, choose another store with --store, or keep the stored cells"
            )
            scope = self.scope._replace(keep=True, retry_failed=has_failures)
        return f"{advice} with: {run_text(self.study.source, scope, self.workers, redo)}"

    def _changed_labels(self, found: Comparison) -> Selection:
        """Return the labels of one setting that hold every cell which differs; nothing if they are all."""
        options = []
        for name, labels in _by_label(found).items():
            axis = found.layout.axis(name)
            changed = [label for label in axis.labels if any(labels.get(label, ()))]
            is_a_name = isinstance(axis.labels[0], str | bool)
            # Among numbers, a few differing cells may miss a label by chance.
            is_clear = is_a_name or all(all(labels[each]) for each in changed)
            also = [label for label in axis.labels if label in (*changed, *self.redo.get(name, ()))]
            is_part = len(changed) < len(labels) and len(also) < len(axis)
            if is_clear and is_part and set(self.redo) <= {name}:
                options.append((not is_a_name, len(also) / len(axis), name, also))
        return {min(options)[2]: min(options)[3]} if options else {}


def _by_label(found: Comparison) -> dict[str, dict[Any, list[bool]]]:
    """Return, for each label of each setting, whether each of its checked cells differs."""
    outcomes: dict[str, dict[Any, list[bool]]] = {name: {} for name in found.layout.dims[:-1]}
    for cell in sorted(found.checked):
        point = found.layout.point(cell)
        for name, labels in outcomes.items():
            labels.setdefault(point[name], []).append(cell in found.changed)
    return outcomes


def _differences(found: Comparison) -> str:
    names = dict.fromkeys(name for names in found.changed.values() for name in names)
    what = f"in {', '.join(names)}"
    if found.failures:
        cell, reason = next(iter(found.failures.items()))
        what = f"and some now fail, such as {found.layout.describe(cell)}: {reason}"
    where = []
    for name, labels in _by_label(found).items():
        changed = [label for label, outcomes in labels.items() if any(outcomes)]
        is_all = len(changed) == len(labels) > 1
        where.append(f"every {name}" if is_all else f"{name} = {some_of(changed)}")
    return (
        f"of {counted(len(found.checked), 'stored cell')} computed again, {len(found.changed):,} "
        f"came out otherwise ({'; '.join([*where, what])})"
    )
