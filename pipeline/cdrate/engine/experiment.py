"""The contract of an experiment: all that the engine knows of one."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import describe
from cdrate.foundation.provenance import environment
from cdrate.inputs.code.user_files import UserFiles
from cdrate.store.attributes import Header, Json
from cdrate.store.layout import FAILED, OK, PENDING, REASON, SKIPPED, Axis, Layout, Point, Values


class Outcome(NamedTuple):
    """Variables left out keep their fill value. The status PENDING asks to be continued from these values."""

    values: Values
    status: int = OK

    @classmethod
    def failure(cls, reason: str) -> "Outcome":
        return cls({REASON.name: reason}, FAILED)

    @classmethod
    def skipped(cls, reason: str) -> "Outcome":
        return cls({REASON.name: reason}, SKIPPED)


class Outcomes(NamedTuple):
    """Of several seeds at once: each value has a leading axis over them, and the status may have."""

    values: Values
    status: int | Array = OK


class Experiment(ABC):
    """It is pickled and sent to each worker. A cell's result depends on its labels alone."""

    layout: Layout
    threads: int = 1  # cores that one cell may use; it changes the time, never a result
    runs_alone: bool = False  # its cells use a process's global state, so threads must take turns
    may_run_in_driver: bool = False  # it runs no user's code, so quick cells need no worker
    may_run_by_hand: bool = True  # the driver may compute a few cells of users' code, to compare
    tried: Sequence[
        int
    ] = ()  # the cells that gave results when they were tried, to learn the layout
    user_files: Sequence[UserFiles] = ()  # which a worker imports before its first cell
    worker_number: int = 0  # among those of its machine, so that each can take a device of its own
    may_widen: bool = False  # a cell may stay pending until the layout has room for its result
    # A change since the stored cells that should be harmless. It is accepted if they repeat.
    doubt: str = ""
    has_misplaced_labels = False  # its store holds by position what it returns by label
    note: str = ""  # one line that a run says before it starts, such as how its data were read

    @abstractmethod
    def cost(self, point: Point) -> float:
        """Rough seconds for one cell, whatever its seed. It shapes batches and forecasts, never results."""

    @abstractmethod
    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        """Run one cell. `earlier` holds its stored values, where the layout has a progress variable."""

    def compute_seeds(self, row: Point, seeds: Sequence[int]) -> Iterator[Outcome] | Outcomes:
        """Run the cells that differ only in their seed. An override must give each what `compute` gives it.

        One that takes the seeds in turn should yield, so that a worker can stop between them.
        """
        return (self.attempt(row | {"seed": seed}) for seed in seeds)

    def seeds_at_once(self, row: Point) -> int:
        """How many seeds of this row cost `compute_seeds` little more than one does."""
        return 1

    def attempt(self, point: Point, earlier: Values | None = None) -> Outcome:
        """`compute`, with an exception as the cell's failure."""
        try:
            return self.compute(point, earlier)
        except (Exception, SystemExit) as error:
            return Outcome.failure(describe(error))

    def pilot_cost(self, point: Point) -> float:
        """Rough seconds for `pilot`, where it can be long."""
        return 0.0

    def pilot(self, point: Point) -> float:
        """Measured CPU seconds for one cell. Long cells should scale up a short trial instead."""
        self.whole_run(point)  # it may compile
        started = time.process_time()
        self.whole_run(point)
        return time.process_time() - started

    def trajectory(self, point: Point) -> tuple[Outcome, dict[str, Array] | None]:
        """Run one cell, and also return its steps as named columns, if it has any."""
        return self.whole_run(point), None

    def whole_run(self, point: Point) -> Outcome:
        """One cell from its start to its end, however many legs that takes."""
        outcome = self.compute(point)
        while self.layout.progress and outcome.status == PENDING:
            outcome = self.compute(point, outcome.values)
        return outcome

    def as_stored(self, layout: Layout, stored: Values) -> Self:
        """The experiment that gives this finished cell of a store, which an earlier study may have asked for."""
        return self

    def environment(self) -> dict[str, str]:
        """Return all that the last bit of a result computed in this process may depend on."""
        return environment()

    def usual_workers(self) -> int | None:
        """Return how many local workers suit it, if that is not one for each core."""
        return None

    def debug(self, point: Point) -> Outcome:
        """Run one cell, and let any exception of users' code through."""
        return self.whole_run(point)

    def takes_any_label(self, axis: Axis) -> bool:
        """Whether it can compute a cell whose label on this axis its study does not list."""
        return axis.numeric

    def reaching(self, whole: Layout, stored: Header) -> Self:
        """Return the experiment that also computes as many of a store's other cells as it can.

        `whole` has the labels of both.
        """
        pairs = zip(self.layout.axes, whole.axes, strict=True)
        axes = tuple(both if self.takes_any_label(own) else own for own, both in pairs)
        return self.with_layout(replace(self.layout, axes=axes))

    def take_unplaced(self) -> list[Any]:
        """Return, and forget, what the layout has had no room for."""
        return []

    def widened(self, unplaced: list[Any]) -> Self:
        """Return the experiment whose layout has room for those, or else fails their cells."""
        return self

    def settled(self, choices: Json) -> Self:
        """Return the experiment with all that its study leaves open chosen. A store's choices stand."""
        return self

    def with_stream_code(self, stream_code: dict[str, str]) -> Self:
        """Return the experiment in which users' edited code keeps the streams of these earlier hashes."""
        return self.with_layout(replace(self.layout, stream_code=stream_code))

    def with_layout(self, layout: Layout) -> Self:
        changed = copy.copy(self)
        changed.layout = layout
        return changed

    @property
    def goal(self) -> int:
        """The progress at which a continuable cell is finished."""
        return 0
