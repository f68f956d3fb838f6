"""The parts that every kind of study shares."""

import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import SettingError, as_label, as_list, as_table, as_whole, distinct, show_key, under
from cdrate.store.layout import MAX_CELLS, Axis, ascending

T = TypeVar("T")
MAX_SEEDS = 10**7
MAX_VALUES = 10_000
# Each setting's meaning, default and reader.
Declared = dict[str, tuple[str, Any, Callable[[Any], Any]]]


def section(table: dict[str, Any], name: str, required: bool = True) -> dict[str, Any]:
    if required and name not in table:
        raise SettingError(name, f"missing; add a [{name}] table")
    with under(name):
        return as_table(table.get(name, {}))


def values_of(given: object, parse: Callable[[Any], T]) -> list[T]:
    if len(values := as_list(given)) > MAX_VALUES:
        raise InputError(f"the list is past the limit; give {MAX_VALUES:,} values or fewer")
    return distinct([parse(value) for value in values])


@dataclass
class Sweepable:
    """Settings that take one value in their own table, or a list under [grid], which makes them a dimension."""

    table: str
    fixed: dict[str, Any]
    grid: dict[str, Any]
    declared: Declared

    def key(self, name: str) -> str:
        return f"{'grid' if name in self.grid else self.table}.{name}"

    def given(self, name: str) -> bool:
        return name in self.fixed or name in self.grid

    def axis(self, name: str, takes_vector: bool = False) -> Axis:
        meaning, default, parse = self.declared[name]
        with under(self.key(name)):
            if name in self.grid and name in self.fixed:
                raise InputError(f"it is set under [{self.table}] too; keep one of the two")
            if name in self.grid:
                if takes_vector and isinstance(as_list(self.grid[name])[0], numbers.Real):
                    raise InputError("under [grid] each vector needs its own brackets, as in [[0.1, 0.2]]")
                labels = values_of(self.grid[name], parse)
            elif isinstance(self.fixed.get(name), list) and not takes_vector:
                raise InputError("it takes one value here; move it to [grid] to sweep a list")
            else:
                labels = [parse(self.fixed[name]) if name in self.fixed else default and parse(default)]
        return Axis(name, meaning, labels if isinstance(labels[0], str) else sorted(labels), name in self.grid)


def named(table: dict[str, Any], name: str, parse: Callable[[Any], T]) -> dict[str, T]:
    """A table whose keys are the labels of a dimension."""
    entries, parsed = section(table, name), {}
    with under(name):
        if not 0 < len(entries) <= MAX_VALUES:
            raise InputError(f"the table has {len(entries):,} entries; give from 1 to {MAX_VALUES:,}")
        for label, entry in entries.items():
            with under(show_key(label)):
                parsed[as_label(label)] = parse(entry)
    return parsed


def seed_axis(given: object) -> Axis:
    """A count stands for the seeds 0, 1, ..., and a list for itself."""
    with under("grid.seeds"):
        if (seeds := as_list(given))[0] is given:
            return Axis("seed", "seed", range(as_whole(given, 1, MAX_SEEDS)))
        return Axis("seed", "seed", ascending(distinct([as_whole(seed, 0, 2**63 - 1) for seed in seeds])))


def check_size(axes: Iterable[Axis]) -> None:
    if (cells := math.prod(map(len, axes))) > MAX_CELLS:
        raise SettingError("grid", f"{cells:,} cells are past the limit of {MAX_CELLS:,}; use fewer seeds or values")


def seeds_json(axis: Axis) -> int | list[int]:
    return len(axis) if isinstance(axis.labels, range) else list(axis.labels)
