"""The parts of a study that every kind shares: named entries, swept settings and seeds."""

import itertools
import math
import numbers
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import Section, SettingError, Tables, under
from cdrate.inputs.settings.rules import Rule
from cdrate.inputs.settings.section import check_keys, table_in, together
from cdrate.inputs.settings.values import (
    as_label,
    as_list,
    as_seed,
    as_whole,
    distinct,
    is_list,
    show_key,
)
from cdrate.rates.curve import FEWEST_POINTS
from cdrate.store.layout import MAX_CELLS, Axis, Layout, Point, ascending

T = TypeVar("T")
S = TypeVar("S", bound=Section)
MAX_SEEDS = 10**7
MAX_VALUES = 10_000
FEW_SEEDS = 20
USUAL_SEEDS = range(100)  # of a model's study
LEAST_SPAN = 8


def values_of(given: object, parse: Callable[[Any], T]) -> list[T]:
    values = as_list(given)
    if len(values) > MAX_VALUES:
        raise InputError(f"the list is past the limit; give {MAX_VALUES:,} values or fewer")
    return distinct([parse(value) for value in values])


def list_of(parse: Callable[[Any], float]) -> BeforeValidator:
    """For a list of distinct numbers, which is sorted."""
    return BeforeValidator(lambda given: sorted(values_of(given, parse)))


def counts_up_to(most: int) -> BeforeValidator:
    return list_of(partial(as_whole, low=1, high=most))


def as_seeds(given: object) -> Sequence[int]:
    """A count stands for the seeds 0, 1, ..., and a list for itself."""
    if is_list(given):
        return ascending(distinct([as_seed(seed) for seed in as_list(given)]))
    return range(as_whole(given, 1, MAX_SEEDS))


Seeds = Annotated[Any, BeforeValidator(as_seeds)]


def seed_axis(seeds: Sequence[int]) -> Axis:
    return Axis("seed", "seed", seeds)


def seeds_json(seeds: Sequence[int]) -> int | list[int]:
    return len(seeds) if isinstance(seeds, range) else list(seeds)


@dataclass(frozen=True)
class Sweep:
    """Settings that take one value in their own table, or a list under [grid], which makes them a dimension.

    `settings` declares them: each field's description names its axis, and its default also serves stores that
    predate it.
    """

    settings: type[Section]
    table: str
    fixed: Tables
    grid: Tables

    @property
    def names(self) -> list[str]:
        return list(self.settings.model_fields)

    def others(self, entries: Tables, section: type[S], name: str) -> S:
        """The keys of the table `name` that are not swept settings."""
        own = {key: value for key, value in entries.items() if key in section.model_fields}
        with under(name):
            allowed = [*section.model_fields, *self.names]
            return together(lambda: check_keys(entries, allowed), lambda: section.parse(own))[1]

    def key(self, name: str) -> str:
        return f"{'grid' if name in self.grid else self.table}.{name}"

    def given(self, name: str) -> bool:
        return name in self.fixed or name in self.grid

    def axis(
        self, name: str, label_of: Callable[[Any], Any] | None = None, takes_vector: bool = False
    ) -> Axis:
        """`label_of` reads a value whose meaning depends on the rest of the study."""
        declared = self.settings.model_fields[name]
        parse = label_of or partial(self.settings.parse_value, name)
        with under(self.key(name)):
            if name in self.grid:
                labels = values_of(self._swept(name, takes_vector), parse)
            elif name not in self.fixed:
                labels = [label_of(declared.default) if label_of else declared.default]
            elif is_list(self.fixed[name]) and not takes_vector:
                raise InputError("it takes one value here; move it to [grid] to sweep a list")
            else:
                labels = [parse(self.fixed[name])]
            if len({isinstance(label, str) for label in labels}) > 1:
                raise InputError("a word cannot be swept beside numbers; keep one or the other")
        ordered = labels if isinstance(labels[0], str) else sorted(labels)
        return Axis(
            name, declared.description or name, ordered, name in self.grid, default=declared.default
        )

    def _swept(self, name: str, takes_vector: bool) -> object:
        if name in self.fixed:
            raise InputError(f"it is set under [{self.table}] too; keep one of the two")
        if takes_vector and isinstance(as_list(self.grid[name])[0], numbers.Real):
            raise InputError("under [grid] each vector needs its own brackets, as in [[0.1, 0.2]]")
        return self.grid[name]


def named(tables: Tables, name: str, parse: Callable[[Any], T]) -> dict[str, T]:
    """A table whose keys are the labels of a dimension."""
    entries = table_in(tables, name)

    def read(label: object, entry: object) -> tuple[str, T]:
        with under(show_key(label)):
            return as_label(label), parse(entry)

    with under(name):
        if not 0 < len(entries) <= MAX_VALUES:
            raise InputError(
                f"the table has {len(entries):,} entries; give from 1 to {MAX_VALUES:,}"
            )
        return dict(together(*(partial(read, *entry) for entry in entries.items())))


def rows_of(axes: Sequence[Axis], without: Collection[str] = ("seed",)) -> Iterator[Point]:
    """Yield every combination of the labels of some axes."""
    labels = {axis.name: axis.labels for axis in axes if axis.name not in without}
    for combination in itertools.product(*labels.values()):
        yield dict(zip(labels, combination, strict=True))


def check_size(axes: Iterable[Axis]) -> None:
    cells = math.prod(map(len, axes))
    if cells > MAX_CELLS:
        raise SettingError(
            "grid",
            f"{cells:,} cells are past the limit of {MAX_CELLS:,}; use fewer seeds or values",
        )


def grid_warnings(layout: Layout, axes: Sequence[str], form: str | None = None) -> list[str]:
    """Say why a grid cannot show a rate along these axes, if it cannot."""
    warnings = []
    for name in filter(layout.has_axis, axes):
        sizes = layout.axis(name).array()
        is_logarithmic = sizes.dtype.kind in "iuf" and form != "exponential"
        if len(sizes) < FEWEST_POINTS:
            warnings.append(
                f"no rate will be fitted along {name}, as a rate needs at least three values of {name}"
            )
        elif is_logarithmic and 0 < sizes.max() / LEAST_SPAN < sizes.min():
            warnings.append(
                f"{name} spans less than a factor of {LEAST_SPAN}, so a rate along it will be rough"
            )
    seeds = layout.axis("seed").labels
    counts = [len(layout.axis(name)) for name in axes if layout.has_axis(name)]
    if not isinstance(seeds, range) and len(seeds) in counts:
        warnings.append(
            f"seeds lists {len(seeds)} single seeds, and no count for each size; for fewer seeds at "
            "larger n, give a rule such as { times = 1e4, n_power = -0.5 }"
        )
    elif 1 < len(seeds) < FEW_SEEDS:
        warnings.append(f"fewer than {FEW_SEEDS} seeds give rough intervals")
    return warnings


def with_most_seeds(tables: Tables) -> tuple[Tables, Rule | None]:
    """Return a study's tables with any rule for its seeds replaced by its largest count, and that rule."""
    grid = tables.get("grid")
    if not (isinstance(grid, Mapping) and isinstance(grid.get("seeds"), Mapping)):
        return tables, None
    with under("grid.seeds"):
        rule = Rule.parse(grid["seeds"])
        if "n" not in grid or "precision" in tables:
            raise InputError("a rule needs n under [grid], and no [precision] table; give a count")
    with under("grid.n"):
        sizes = values_of(grid["n"], partial(as_whole, low=1, high=10**18))
    return tables | {"grid": {**grid, "seeds": max(map(rule.whole_at, sizes))}}, rule
