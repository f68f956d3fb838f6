"""The kinds of experiment, and which of them some results come from."""

import xarray as xr

from cdrate.experiments.cd.kind import CdKind
from cdrate.experiments.estimators.kind import EstimatorsKind
from cdrate.experiments.function.kind import FunctionKind
from cdrate.experiments.kind import Kind
from cdrate.experiments.machines.kinds import SpdRateKind, TrainingKind
from cdrate.experiments.tables.kind import TableKind
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import show

DEFAULT_KIND = CdKind()
EVERY_KIND = (DEFAULT_KIND, EstimatorsKind(), FunctionKind(), TrainingKind(), SpdRateKind())
TABLES = TableKind()  # no study can name it
KINDS: dict[str, Kind] = {kind.name: kind for kind in EVERY_KIND}


def kind_of(dataset: xr.Dataset) -> Kind:
    """Results from nowhere that is known are read as a table is, with no bound."""
    name = dataset.attrs.get("experiment")
    if isinstance(name, str) and name in KINDS:
        return KINDS[name]
    kinds = (TABLES, *KINDS.values())
    return next((kind for kind in kinds if kind.recognises(dataset)), TABLES)


def stored_kind(name: str) -> Kind:
    if name not in KINDS:
        raise InputError(
            f"these results are of the kind {show(name)}, which this cdrate lacks; upgrade cdrate"
        )
    return KINDS[name]
