"""Which settings of a table are dimensions, which only restate others, and which are not crossed."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from cdrate.experiments.function.settings import SAMPLE_SIZE
from cdrate.foundation.arrays import Ints
from cdrate.foundation.errors import InputError, warn
from cdrate.inputs.data.labels import NO_VALUE

MOST_SPARSE = 4  # points of a grid for each that the table has
FEWEST_COUNTED = 5  # values 1, 2, ... that may be replicates


class Design(NamedTuple):
    crossed: list[str]  # each is a dimension
    stacked: list[str]  # they share one, with an entry for each combination that occurs
    restating: dict[str, list[str]]  # each is a function of some others, the most varied first


def group_numbers(frame: pd.DataFrame, names: list[str]) -> Ints:
    """Number the distinct rows of some columns, in the order in which they first occur."""
    numbers = np.zeros(len(frame), dtype=np.int64)
    for name in names:
        codes, labels = pd.factorize(frame[name])
        numbers = pd.factorize(numbers * len(labels) + codes)[0]
    return numbers


def _count(frame: pd.DataFrame, names: list[str]) -> int:
    return int(group_numbers(frame, names).max()) + 1


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "iuf"


def _only_counts(column: pd.Series) -> bool:
    is_whole = column.dtype.kind in "iu"
    return is_whole and column.min() in (0, 1) and np.ptp(column) + 1 == column.nunique()


def design_of(distinct: pd.DataFrame) -> Design:
    """`distinct` has each combination of settings once."""
    sizes = distinct.nunique()

    def rank(name: str) -> tuple[int, bool, bool, int]:
        is_a_name = _is_text(distinct[name]) or _only_counts(distinct[name])
        return -sizes[name], name.lower() == SAMPLE_SIZE, not is_a_name, -list(distinct).index(name)

    free, restating = list(distinct.columns), {}
    for name in sorted(free, key=rank):
        if sources := _sources(distinct, name, [each for each in free if each != name]):
            free.remove(name)
            restating[name] = sorted(sources, key=lambda each: -sizes[each])
    for name in reversed(restating):  # a source may itself restate others
        through = (restating.get(source, [source]) for source in restating[name])
        restating[name] = list(dict.fromkeys(each for sources in through for each in sources))
    if math.prod(int(sizes[name]) for name in free) <= MOST_SPARSE * len(distinct):
        return Design(free, [], restating)
    stacked = list(free)
    for name in free:
        rest = [each for each in stacked if each != name]
        apart = [int(sizes[each]) for each in free if each not in rest]
        if math.prod(apart) * _count(distinct, rest) < 2 * len(distinct):
            stacked = rest
    return Design([name for name in free if name not in stacked], stacked, restating)


def _sources(distinct: pd.DataFrame, name: str, others: list[str]) -> list[str]:
    """Return the fewest columns that a column restates; none if it may tell curves apart.

    A method that was run at sizes of its own is a function of the size, and one random setting of another.
    """
    column = distinct[name]
    size = column.nunique()
    sources = [
        other
        for other in others
        if distinct[other].nunique() <= size
        or (_is_text(distinct[other]) and NO_VALUE not in set(distinct[other]))
    ]

    def determine(names: list[str]) -> bool:
        return _count(distinct, [*names, name]) == _count(distinct, names)

    if size == 1 or not determine(sources):
        return []
    for other in sorted(sources, key=lambda each: -distinct[each].nunique()):
        if determine(fewer := [each for each in sources if each != other]):
            sources = fewer
    numeric = [each for each in sources if not _is_text(distinct[each])]
    if _is_text(column) or _only_counts(column) or not numeric:
        return sources
    axis = max(numeric, key=lambda each: distinct[each].nunique())
    ordered = distinct.sort_values(axis)
    changes = (
        ordered[name]
        .groupby(group_numbers(ordered, [each for each in sources if each != axis]))
        .diff()
    )
    return sources if not ((changes > 0).any() and (changes < 0).any()) else []


def check_columns(settings: pd.DataFrame, distinct: pd.DataFrame, seeds: pd.Series | None) -> None:
    """Refuse a column that gives nearly every run a setting of its own, and name any that may be replicates."""
    fine = [name for name in distinct if 2 * distinct[name].nunique() > len(distinct)]
    without = _count(distinct, [name for name in distinct if name not in fine])
    has_replicates = seeds is not None and seeds.nunique() > 1
    signs = (without > 1, has_replicates, all(_is_text(distinct[name]) for name in fine))
    if (
        fine
        and 2 * len(distinct) > len(settings)
        and 2 * without <= len(distinct)
        and sum(signs) >= 2
    ):
        counts = " and ".join(
            f"column {name!r} has {distinct[name].nunique():,} values" for name in fine
        )
        raise InputError(
            f"{counts}, which splits the runs apart; list it among the values, exclude it, or correct its stray text"
        )
    numeric = [name for name in distinct if not _is_text(distinct[name])]
    for name in numeric if seeds is None and len(distinct) == len(settings) and numeric[1:] else ():
        if _only_counts(distinct[name]) and FEWEST_COUNTED <= distinct[name].nunique() < len(
            distinct
        ):
            warn(
                f"column {name!r} is taken for a setting; if it counts replicates, name it with `seed` (--seed)"
            )
