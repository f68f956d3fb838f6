"""The shape of a study's results, declared once. Experiments fill it in; the engine and the store read it."""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cdrate.foundation.arrays import Array, Ints

Label = str | int | float
Point = dict[str, Any]  # one label for each axis
Values = dict[str, Any]  # of one cell, by variable

MAX_CELLS = 10**8
STATUSES = ("pending", "ok", "diverged", "failed", "not_requested")
PENDING, OK, DIVERGED, FAILED, NOT_REQUESTED = range(5)
SKIPPED = NOT_REQUESTED  # with `done` set: the cell's own code has declined it


@dataclass(frozen=True)
class Variable:
    name: str
    long_name: str
    dims: tuple[str, ...] = ()  # after the cell's own
    dtype: str = "float64"
    flags: tuple[str, ...] = ()
    repeatable: bool = True  # false for timings

    @property
    def fill(self) -> Any:
        if self.dtype == "str":
            return ""
        return math.nan if self.dtype.startswith("float") else 0

    @property
    def memory_dtype(self) -> np.dtype[Any]:
        return np.dtype(object if self.dtype == "str" else self.dtype)


REASON = Variable("reason", "why the cell failed; empty otherwise", dtype="str")
STATUS = Variable("status", "outcome of the cell", dtype="int8", flags=STATUSES)
DONE = Variable("done", "whether the cell's outcome is committed", dtype="bool")
BOOKKEEPING = (REASON, STATUS, DONE)  # `done` is written last, and commits the rest
FAULT = "fault"  # the variable that flags cells: see migrations.py
NAME_OF = "_name"  # the ending of a coordinate that names the entries of a dimension


class NoDefault(enum.Enum):
    REQUIRED = enum.auto()


@dataclass(frozen=True)
class Axis:
    """A setting and its values. One that is not `shown` has a single value and no dimension in the store."""

    name: str
    long_name: str
    labels: Sequence[Any]
    shown: bool = True
    definitions: dict[str, Any] = field(default_factory=dict)  # what each named label stands for
    indexed: bool = True  # whether the store has a coordinate for it
    # For an axis within a cell whose labels come in any order: the coordinate that holds them.
    # The dimension's own coordinate then holds their positions.
    coordinate: str = ""
    # These two come from the code, and are not stored: its label in stores that predate it, and its
    # place in a study file if that is not its name.
    default: Any = field(default=NoDefault.REQUIRED, compare=False)
    key: str = field(default="", compare=False)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def numeric(self) -> bool:
        return bool(self.coordinate) or isinstance(self.labels[0], int | float)

    def array(self) -> Array:
        """Return the dimension's own coordinate."""
        if isinstance(self.labels, range) or self.coordinate:
            return np.arange(len(self.labels))
        return np.array(self.labels, dtype=None if self.numeric else object)

    def positions(self, other: "Axis") -> Ints:
        """Where the other axis's labels stand in this one; -1 for those that do not."""
        are_counts = isinstance(self.labels, range) and isinstance(other.labels, range)
        if are_counts or bool(self.coordinate) != bool(other.coordinate):
            return np.where(other.array() < len(self), other.array(), -1)
        if self.numeric and other.numeric and not self.coordinate:
            mine = self.array()
            theirs = other.array()
            found = np.minimum(np.searchsorted(mine, theirs), len(mine) - 1)
            return np.where(mine[found] == theirs, found, -1)
        index = {label: at for at, label in enumerate(self.labels)}
        return np.array([index.get(label, -1) for label in other.labels])

    def meaning(self, label: Any) -> Any:
        return self.definitions.get(label, label)

    def union(self, other: "Axis") -> "Axis":
        if other.coordinate and not self.coordinate:  # its positions gain their labels
            return other
        if self.coordinate and other.coordinate:
            return replace(other, labels=list(dict.fromkeys([*self.labels, *other.labels])))
        if not self.numeric and set(self.labels) <= set(other.labels):
            labels = other.labels  # what a run returns then has the store's order
        elif (self.positions(other) >= 0).all():
            labels = self.labels
        elif self.numeric:
            labels = ascending(np.union1d(self.array(), other.array()))
        else:
            labels = list(dict.fromkeys([*self.labels, *other.labels]))
        definitions = other.definitions | self.definitions
        return replace(
            self, labels=labels, shown=self.shown or other.shown, definitions=definitions
        )


def ascending(values: Sequence[Any] | Array) -> Sequence[Any]:
    """Sorted, and as a range when they are 0, 1, 2, ...: ten million seeds then cost nothing."""
    if isinstance(values, range) and values == range(len(values)):
        return values
    ordered = np.sort(values)
    counting = ordered.dtype.kind == "i" and ordered[0] == 0 and ordered[-1] == len(ordered) - 1
    return range(len(ordered)) if counting else ordered.tolist()


@dataclass(frozen=True)
class Layout:
    experiment: str
    numerics: int  # the version of the random streams and simulation paths
    fixed: dict[str, Any]  # what determines every cell, beside the axes
    axes: tuple[Axis, ...]  # of cells; the seed comes last
    inner: tuple[Axis, ...]  # of the values within a cell
    variables: tuple[Variable, ...]  # in the order of writing
    # Variables that spell out an axis's definitions, such as each truth's theta.
    spelled_out: dict[str, Variable] = field(default_factory=dict)
    # For cells that can be continued: the variable that says how far each has come. It is written last.
    progress: str | None = None
    # For users' code that was edited and whose cells were kept: from its hash now to the one that
    # keys its random streams.
    stream_code: dict[str, str] = field(default_factory=dict)
    # The runs that were chosen where a study left them open, by a hash of their settings.
    choices: dict[str, Any] = field(default_factory=dict)
    # Not stored: the values of `fixed` in stores that predate them, nested in the same way.
    fixed_defaults: dict[str, Any] = field(default_factory=dict, compare=False)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes if axis.shown)

    @property
    def stored(self) -> tuple[Variable, ...]:
        """In the order of writing. A progress variable comes last among the layout's own, and vouches for
        all before it as `done` does."""
        return (REASON, *self.variables, STATUS, DONE)

    def axis(self, name: str) -> Axis:
        return next(axis for axis in (*self.axes, *self.inner) if axis.name == name)

    def variable(self, name: str) -> Variable:
        return next(variable for variable in self.stored if variable.name == name)

    def has_axis(self, name: str) -> bool:
        return any(axis.name == name for axis in (*self.axes, *self.inner))

    def has_variable(self, name: str) -> bool:
        return any(variable.name == name for variable in self.stored)

    def inner_shape(self, variable: Variable) -> tuple[int, ...]:
        return tuple(len(self.axis(dim)) for dim in variable.dims)

    def blank(self, variable: Variable, cells: tuple[int, ...]) -> Array:
        shape = cells + self.inner_shape(variable)
        return np.full(shape, variable.fill, dtype=variable.memory_dtype)

    @cached_property
    def cell_bytes(self) -> int:
        return sum(math.prod(self.inner_shape(v)) * v.memory_dtype.itemsize for v in self.stored)

    def point(self, cell: int) -> Point:
        point = {}
        for axis in reversed(self.axes):
            cell, at = divmod(cell, len(axis.labels))
            point[axis.name] = axis.labels[at]
        return point

    def cell(self, point: Point) -> int:
        place = [axis.labels.index(point[axis.name]) for axis in self.axes]
        return int(np.ravel_multi_index(place, self.shape))

    def describe(self, cell: int) -> str:
        point = self.point(cell)
        return " ".join(f"{name}={point[name]}" for name in self.dims)

    def with_labels(self, name: str, labels: Sequence[Any]) -> "Layout":
        axes = tuple(
            replace(axis, labels=labels) if axis.name == name else axis for axis in self.axes
        )
        return replace(self, axes=axes)


@dataclass
class Results:
    """Outcomes of some cells, numbered in the study's own layout. Each array has one row a cell."""

    cells: Ints
    values: dict[str, Array]  # the layout's variables, `reason` and `status`

    @property
    def cell_count(self) -> int:
        return len(self.cells)

    @classmethod
    def joined(cls, parts: Sequence["Results"]) -> "Results":
        cells = np.concatenate([part.cells for part in parts])
        names = parts[0].values
        values = {name: np.concatenate([part.values[name] for part in parts]) for name in names}
        return cls(cells, values)

    def of(self, cells: Sequence[int] | Ints) -> "Results":
        """Return some of them, in this order."""
        order = np.argsort(self.cells)
        return self[order[np.searchsorted(self.cells, cells, sorter=order)]]

    def __getitem__(self, rows: Any) -> "Results":
        return Results(self.cells[rows], {name: each[rows] for name, each in self.values.items()})
