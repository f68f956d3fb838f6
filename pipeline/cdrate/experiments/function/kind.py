"""Any function as a kind of experiment."""

from pathlib import Path

import xarray as xr

from cdrate.experiments.function.claim import claim_of, with_defaults
from cdrate.experiments.function.names import WARNING
from cdrate.experiments.function.summary import Summary
from cdrate.experiments.function.view import FittedView, SummaryView
from cdrate.experiments.kind import Kind, Reading
from cdrate.foundation.errors import DamagedStoreError, InputError
from cdrate.inputs.settings import Tables
from cdrate.rates.fit import Claim
from cdrate.rates.fitting import stated_options
from cdrate.rates.options import FitOptions
from cdrate.rates.performance import PERFORMANCE
from cdrate.reporting.view import View
from cdrate.store.attributes import Description
from cdrate.store.layout import REASON, Layout, Point


class FunctionKind(Kind):
    name = "function"
    tables = ("function", "paired", "returns", "grid", "precision", "performance")
    fits_unasked = False

    def read(self, tables: Tables, root_seed: int, folder: Path) -> Reading:
        from cdrate.experiments.function import reader

        return reader.read(tables, root_seed, folder)

    def tables_of_cell(self, layout: Layout, study: Tables, point: Point) -> Tables:
        raise InputError(
            "a store holds no code, so replay needs the study too; name it with --study"
        )

    def claim(self, about: Description) -> Claim:
        return claim_of(about)

    def completed_fit(self, given: FitOptions, outline: Layout) -> FitOptions:
        return with_defaults(given, outline.axes)

    def view(self, dataset: xr.Dataset, options: FitOptions) -> View:
        """It shows a rate where [fit] or an option asks for one, and otherwise a summary."""
        claim = self.claim_about(dataset)
        stated = stated_options(dataset)
        axes = {*dataset.dims, *(name for name, each in dataset.coords.items() if each.ndim)}
        has_axis = bool(axes & set(stated.along or [claim.along]))
        has_variable = (
            options.of
            or stated.of
            or (self.fits_unasked and PERFORMANCE not in dataset.attrs and claim.variables)
        )
        if set(options.given) - {"of", "reference"} or (has_axis and has_variable):
            return FittedView(dataset, claim, options)
        reference = stated.reference if options.reference is None else options.reference
        return SummaryView(dataset, options.of, reference)

    def recognises(self, dataset: xr.Dataset) -> bool:
        return WARNING.name in dataset and REASON.name in dataset

    def cautions(self, dataset: xr.Dataset) -> list[str]:
        try:
            return Summary(dataset).cautions()
        except DamagedStoreError:  # it is reported where the variable is used
            return []
