"""All that the engine knows of an experiment."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

from cdrate.foundation.arrays import Array
from cdrate.store.layout import OK, PENDING, Layout, Point

Values = dict[str, Any]


class Outcome(NamedTuple):
    """Variables left out keep their fill value. The status PENDING asks to be continued from these values."""

    values: Values
    status: int = OK


class Experiment(ABC):
    layout: Layout

    @abstractmethod
    def cost(self, point: Point) -> float:
        """Rough seconds for one cell, whatever its seed. It shapes batches and forecasts, never results."""

    @abstractmethod
    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        """Run one cell. `earlier` holds its stored values, where the layout has a progress variable."""

    @abstractmethod
    def pilot(self, point: Point) -> float:
        """Seconds for one cell, scaled up from a short trial."""

    @abstractmethod
    def trajectory(self, point: Point) -> tuple[Outcome, dict[str, Array]]:
        """Run one cell, and also return every step of it as named columns."""

    def whole_run(self, point: Point) -> Outcome:
        """One cell from its start to its end, however many legs that takes."""
        outcome = self.compute(point)
        while outcome.status == PENDING:
            outcome = self.compute(point, outcome.values)
        return outcome

    def as_stored(self, layout: Layout, stored: Values) -> Self:
        """The experiment that gives this finished cell of a store, which an earlier study may have asked for."""
        return self

    @property
    def goal(self) -> int:
        """The progress at which a continuable cell is finished."""
        return 0

    def expectations(self) -> dict[str, Any]:
        """What is known before any run, for the store's `theory` attribute; with its "warnings"."""
        return {"warnings": []}
