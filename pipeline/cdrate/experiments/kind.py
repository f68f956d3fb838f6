"""The contract of a kind of experiment: how its study is read, what it claims, and what is shown of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, NamedTuple

import xarray as xr

from cdrate.engine.experiment import Experiment
from cdrate.inputs.settings import Tables
from cdrate.rates.fit import Claim
from cdrate.rates.options import FitOptions
from cdrate.reporting.rate_view import RateView
from cdrate.reporting.tables import Table
from cdrate.reporting.view import View
from cdrate.store.attributes import Description, Header, Json
from cdrate.store.layout import Layout, Point


class Reading(NamedTuple):
    """A study's own tables, validated."""

    build: Callable[[], Experiment]
    resolved: Tables  # with every default filled in
    # What theory says, as JSON values. A run prints its "warnings" first.
    predict: Callable[[], Json] | None = None
    # For a kind that must try cells to learn its variables: the layout without them, at no cost;
    outline: Layout | None = None
    # its experiment, from any store of its kind and from whether to try cells in this process;
    for_a_run: Callable[[Header | None, bool], Experiment] | None = None
    untried: Experiment | None = None  # and one that can debug a cell without trying others


class Kind(ABC):
    """Every command loads every kind, so import simulation code within `read`, not beside the class."""

    name: ClassVar[str]
    tables: ClassVar[tuple[str, ...]]  # those that its study may have, beside [fit]
    view_class: ClassVar[type[RateView]] = RateView
    # What [precision] may name, beside what [fit] does.
    precision_of: ClassVar[tuple[str, ...]] = ()
    # A dimension within a cell that an export spreads over rows.
    series: ClassVar[str | None] = None
    # The variables along it whose last values `replay` prints.
    headline: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def read(self, tables: Tables, root_seed: int, folder: Path) -> Reading:
        """Raises a SettingError about the first thing that is wrong. Paths start at `folder`."""

    @abstractmethod
    def tables_of_cell(self, layout: Layout, study: Tables, point: Point) -> Tables:
        """The study of one stored cell, from the store's layout and its latest study."""

    @abstractmethod
    def claim(self, about: Description) -> Claim: ...

    def claim_about(self, dataset: xr.Dataset) -> Claim:
        return self.claim(Description.of(dataset.attrs))

    def completed_fit(self, given: FitOptions, outline: Layout) -> FitOptions:
        """Return a study's [fit] table with any defaults that depend on its grid."""
        return given

    def view(self, dataset: xr.Dataset, options: FitOptions) -> View:
        return self.view_class(dataset, self.claim_about(dataset), options)

    def with_names(self, dataset: xr.Dataset) -> xr.Dataset:
        """Return the results with any coordinates that their attributes imply."""
        return dataset

    def recognises(self, dataset: xr.Dataset) -> bool:
        """Whether results whose attributes xarray has dropped are this kind's."""
        return False

    def cautions(self, dataset: xr.Dataset) -> list[str]:
        """What every reader of these results is warned of."""
        return []

    def merged_theory(self, stored: Json, new: Json, layout: Layout) -> Json:
        """What a store holds after a further study."""
        return new

    def theory_tables(self, theory: Json, layout: Layout) -> list[Table]:
        return []

    def seeds_for(self, half_width: float, theory: Json, layout: Layout) -> int | None:
        """The seeds that theory expects a slope of this precision to need."""
        return None

    def past_the_goal(self, reached: int, goal: int) -> str:
        """The warning for cells that an earlier study trained further than this one asks."""
        return (
            f"the store holds runs trained to epoch {reached:,}, past this study's {goal:,}: they "
            "keep their later weights, and only the evaluations made on the way; to stop earlier, "
            "use another --store"
        )
