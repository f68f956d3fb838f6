"""A tidy table of results, from a file or from memory: a row for each run."""

import contextlib
import math
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Array, Floats, Mask
from cdrate.foundation.errors import InputError
from cdrate.inputs.data.cells import ambiguous_numbers, clean, each, is_missing, label_key, number
from cdrate.inputs.data.columns import choose_columns, position
from cdrate.inputs.data.containers import as_frame
from cdrate.inputs.data.formats import load
from cdrate.inputs.data.labels import NO_VALUE, as_setting, as_text
from cdrate.inputs.data.observations import LABEL_NAMES, opens_with_labels
from cdrate.inputs.data.sheets import check_row_lengths, find_table
from cdrate.inputs.settings import show, under
from cdrate.inputs.settings.section import from_source

INFINITIES = {"inf": math.inf, "+inf": math.inf, "-inf": -math.inf, "infinity": math.inf}
RECORDS = ("status", "done", "reason", "warning", "fault")  # which an export has beside its results
REPLICATE_NAME = re.compile(
    r"(rep(l|licate|lication|etition|eat)?|trial|run|sim(ulation)?)s?[ _.]?(id|no|nr|num(ber)?|idx|index)?"
    r"|(.*[ _.])?(seed|random.state)"
)
# The words that MLflow, Optuna, SLURM, Weights & Biases and our own exports have for a run's end.
GOOD, FAILED, UNFINISHED = "good", "failed", "unfinished"
OUTCOMES = {
    GOOD: "ok finished success succeeded successful complete completed done converged diverged",
    FAILED: "failed fail failure error crashed killed timeout cancelled canceled aborted pruned "
    "out_of_memory node_fail preempted",
    UNFINISHED: "pending running scheduled queued waiting",
}
OUTCOME_OF = {word: outcome for outcome, words in OUTCOMES.items() for word in words.split()}


class TidyTable(NamedTuple):
    source: str
    settings: pd.DataFrame  # its index names the rows in messages
    seeds: pd.Series | None
    values: pd.DataFrame  # under the names that were asked for
    outcomes: Array
    left_out: list[str]


def read_tidy(
    data: Any, seed: str | None, values: Sequence[str], exclude: Sequence[str], sheet: str | None
) -> TidyTable:
    source = "table"
    left_out: list[str] = []
    is_a_file = isinstance(data, str | os.PathLike)
    if is_a_file:
        source, data, left_out = load(data).one(sheet)
    with from_source(source), under(""):
        if is_a_file and isinstance(data, pd.DataFrame):
            cells = data
            data, above = find_table(cells, [*filter(None, [seed]), *values], True)
            check_row_lengths(cells, data)
            left_out += above
        frame = _chosen(as_frame(data), exclude)
        asked = [frame.columns[position(name, list(frame))] for name in values]
        others = frame.drop(columns=asked)
        seed = _seed_column(seed, list(others))
        outcomes, records = _outcomes(others)
        others = others.drop(columns=records)
        if seed and {"status", "done"} <= set(records):
            others = _settings_of_an_export(others, seed)
        results = frame[asked].where(pd.Series(outcomes == GOOD, frame.index), axis=0)
        has_commas = not any(_has_decimal_points(column) for _, column in results.items())
        _refuse_ambiguous(pd.concat([results, others], axis=1) if has_commas else results)
        numbers = dict(zip(values, (_results(each) for _, each in results.items()), strict=True))
        labels = {name: as_setting(column, has_commas) for name, column in others.items()}
        settings = pd.DataFrame(labels, frame.index)
        _refuse_gaps(frame, settings, seed)
        for _, column in settings.select_dtypes(exclude=["number", "bool"]).items():
            _refuse_stray_labels(column)
    seeds = settings.pop(seed) if seed else None
    return TidyTable(
        source, settings, seeds, pd.DataFrame(numbers, frame.index), outcomes, left_out
    )


def _settings_of_an_export(frame: pd.DataFrame, seed: str) -> pd.DataFrame:
    """Its settings come before the seed. After it come any dimensions within a cell, and the other results."""
    names = list(frame)
    cell, later = names[: names.index(seed) + 1], names[names.index(seed) + 1 :]
    within: list[str] = []
    while later and frame.duplicated(cell + within).any():
        within.append(later.pop(0))
    if within:  # a coordinate may label them
        within += [name for name in later if (frame.groupby(within)[name].nunique() == 1).all()]
    return frame[cell + within]


def _chosen(frame: pd.DataFrame, exclude: Sequence[str]) -> pd.DataFrame:
    """Return the table without any row labels and excluded columns, under names that are text."""
    if any(frame.index.names):
        frame = frame.reset_index()
    if frame.empty:
        raise InputError("it has no rows; give one for each run")
    labels = [str(label) for label in frame.columns]
    chosen = choose_columns(labels, None, exclude)
    if 0 in chosen and clean(labels[0]) in LABEL_NAMES and opens_with_labels(frame):
        chosen.remove(0)
    for at in chosen:
        if labels[at] and labels[at] in labels[:at]:
            raise InputError(f"column {show(labels[at])} stands twice; exclude it, or rename one")
        if not labels[at]:
            raise InputError(
                f"column {at + 1} has no name, or the rows have more values than the header has names; "
                "name every column"
            )
    return frame.iloc[:, chosen].set_axis([labels[at] for at in chosen], axis="columns")


def _seed_column(asked: str | None, labels: list[str]) -> str | None:
    if asked is not None:
        return labels[position(asked, labels)]
    named = [label for label in labels if clean(label) == "seed"]
    for label in (
        () if named else filter(lambda each: REPLICATE_NAME.fullmatch(clean(each)), labels)
    ):
        raise InputError(
            f"column {show(label)} looks like replicates; name it with `seed` (--seed), or rename it if it is a setting"
        )
    return next(iter(named), None)


def _outcomes(frame: pd.DataFrame) -> tuple[Array, list[str]]:
    """Return how each run ended, and the columns that record such things."""
    outcomes = np.full(len(frame), GOOD, dtype=object)
    records = [label for label in frame if clean(label) in RECORDS]
    for label in (label for label in frame if clean(label) in ("status", "state")):
        found = each(lambda cell: OUTCOME_OF.get(clean(cell), ""), frame[label].to_numpy())
        if (found != "").all():
            outcomes = np.where(found == GOOD, outcomes, found)
            records.append(label)
        elif (label in records or (found != "").any()) and frame[label].nunique(dropna=False) > 1:
            problem = (
                "does not say whether the run failed; write ok or failed, or exclude the column"
            )
            _refuse(frame[label], found == "", problem)
    return outcomes, records


def _refuse(column: pd.Series, bad: Mask, problem: str) -> None:
    if bad.any():
        at = int(np.argmax(bad))
        raise InputError(
            f"row {column.index[at]}, column {show(column.name)}: {show(column.iloc[at])} {problem}"
        )


def _holds(column: pd.Series, text: str) -> bool:
    return column.dtype.kind not in "biuf" and text in "".join(
        map(str, pd.unique(column.to_numpy()))
    )


def _has_decimal_points(column: pd.Series) -> bool:
    return column.dtype.kind == "f" or _holds(column, ".")


def _refuse_ambiguous(frame: pd.DataFrame) -> None:
    if any(_holds(column, ",") for _, column in frame.items()):
        bad = ambiguous_numbers(frame.to_numpy(object))
        for (_, column), cells in zip(frame.items(), bad.T, strict=True):
            problem = "may hold a decimal mark or a thousands separator; save it without separators"
            _refuse(column, cells, problem)


def _results(column: pd.Series) -> Floats:
    with contextlib.suppress(ValueError, TypeError):
        if column.dtype.kind not in "mM" and not _holds(column, "_"):  # Python reads 1_0 as ten
            return column.to_numpy().astype(float)
    cells = each(as_text, column.to_numpy())
    numbers = each(lambda cell: INFINITIES.get(clean(cell), number(cell)), cells)
    _refuse(column, np.isnan(numbers) & ~each(is_missing, cells), "is not a number")
    return numbers


def _refuse_gaps(cells: pd.DataFrame, settings: pd.DataFrame, seed: str | None) -> None:
    """An empty setting is an option that some methods lack, or a value with as many runs as the others have."""
    named = [label for label in settings if settings[label].dtype.kind not in "iuf"]
    for label in named:
        is_empty = (settings[label] == NO_VALUE) & (cells[label].isna() | (cells[label] == ""))
        if not is_empty.any():
            continue
        usual = settings[label][~is_empty].value_counts().median()
        is_a_value = usual / 2 < is_empty.sum() < 2 * usual or is_empty.all()
        others = (settings[other] for other in named if other not in (label, seed))
        is_an_option = any(
            (is_empty.groupby(other.to_numpy()).nunique() == 1).all() for other in others
        )
        if label == seed or not (is_a_value or is_an_option):
            _refuse(
                cells[label],
                is_empty.to_numpy(),
                "leaves a setting or a replicate unnamed; fill it in",
            )


def _refuse_stray_labels(column: pd.Series) -> None:
    """A rare second spelling of a label would take runs from its group, and a row of totals is no run."""
    counts = column.value_counts()
    usual: dict[object, str] = {}
    for label, count in counts.items():
        twin = usual.setdefault(label_key(label), str(label))
        if 2 * count < counts[twin]:
            _refuse(
                column,
                (column == label).to_numpy(),
                f"is so like {show(twin)} that it may be a typo; spell them alike, or further apart",
            )
    last = column.iloc[-1]
    if clean(last) in ("total", "totals", "grand total") and counts[last] == 1:
        _refuse(column, (column == last).to_numpy(), "is no run; remove that row")
