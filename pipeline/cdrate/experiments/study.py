"""A study: one question, validated."""

import copy
import importlib
import os
from pathlib import Path
from typing import Annotated, Any, Never, Self

from cdrate.engine.experiment import Experiment
from cdrate.experiments.grid import MAX_SEEDS
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import (
    Positive,
    Section,
    SettingError,
    as_label,
    as_seed,
    check_keys,
    choose,
    from_source,
    one_of,
    show,
    under,
    whole,
)
from cdrate.inputs.tomlfile import read_toml
from cdrate.store.layout import MAX_CELLS, Layout, Point

# Each module has TABLES, build() and tables_of_cell(). They load on demand, as each brings its own compiled code.
EXPERIMENTS = {
    "cd": "cdrate.experiments.cd.reader",
    "training": "cdrate.experiments.boltzmann.training.reader",
    "spd-rate": "cdrate.experiments.boltzmann.spd_rate.reader",
}


class Precision(Section):
    """Add seeds until every slope's interval is this narrow."""

    half_width: Positive
    max_seeds: Annotated[int, whole(2, MAX_SEEDS)]
    of: Annotated[str, one_of("delta", "delta_limit", "delta_mle", "delta_mple")] = "delta"


class Study:
    """A study from a file, `Study.from_file(path)`, or from the same keys and tables as keyword arguments.

    Where a file names code as "file.py:name", Python may pass the object itself. Raises InputError.
    """

    name: str

    def __init__(self, *misplaced: Never, **keys: Any) -> None:
        if misplaced:
            raise InputError("Study takes keywords only; write Study.from_file(path) or Study(**tables)")
        self._read(keys, "Study", "study", Path())

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        file, study = Path(path).expanduser(), cls.__new__(cls)
        study._read(read_toml(file), str(file), file.stem, file.parent)
        return study

    def _read(self, table: dict[str, Any], source: str, default_name: str, folder: Path) -> None:
        self._source = source
        with from_source(source):
            with under("experiment"):
                kind = table.get("experiment", "cd")
                reader = importlib.import_module(choose(kind, EXPERIMENTS))
            check_keys(table, ["name", "root_seed", "experiment", *reader.TABLES])
            with under("name"):
                self.name = _file_name(table.get("name", default_name))
            with under("root_seed"):
                root_seed = as_seed(table.get("root_seed", 0))
            self._experiment: Experiment
            self._experiment, resolved = reader.build(table, root_seed, folder)
            self._resolved = {"name": self.name, "experiment": kind, "root_seed": root_seed, **resolved}
            self._precision = None
            if "precision" in table:
                with under("precision"):
                    self._precision = self._checked_precision(Precision.parse(table["precision"]))
                self._resolved["precision"] = dict(self._precision)

    def _checked_precision(self, precision: Precision) -> Precision:
        layout = self._experiment.layout
        seeds = layout.axis("seed")
        if not isinstance(seeds.labels, range) or len(seeds) < 10:
            raise InputError("it grows a count of seeds; set grid.seeds to a count of 10 or more for the first round")
        if precision.max_seeds < len(seeds):
            raise SettingError("max_seeds", f"it is below grid.seeds; use {len(seeds)} or more")
        if layout.size // len(seeds) * precision.max_seeds > MAX_CELLS:
            raise SettingError("max_seeds", f"the grid would pass the limit of {MAX_CELLS:,} cells; lower it")
        if len(layout.axis("n")) < 3:
            raise InputError("a slope needs three values of n or more; add some to grid.n")
        return precision

    def _with_seeds(self, count: int) -> Self:
        grown = copy.copy(self)
        grown._experiment = copy.copy(self._experiment)
        grown._experiment.layout = self._experiment.layout.with_labels("seed", range(count))
        return grown

    def to_dict(self) -> dict[str, Any]:
        """The study with every default filled in. Users' code stands as a hash."""
        return copy.deepcopy(self._resolved)

    def __repr__(self) -> str:
        layout = self._experiment.layout
        sizes = ", ".join(f"{name}: {len(layout.axis(name))}" for name in layout.dims)
        return f"<cdrate.Study {self.name!r} ({sizes})>"


def as_study(study: "Study | str | os.PathLike[str]") -> Study:
    if isinstance(study, Study):
        return study
    if not isinstance(study, str | os.PathLike):
        raise InputError(f"{show(study)} is not a study; pass a file's path, or cdrate.Study(**tables)")
    return Study.from_file(study)


def study_of_cell(layout: Layout, resolved: dict[str, Any], point: Point) -> Study:
    """The study of one stored cell, from the store's attributes. They hold no code, so none runs."""
    reader = importlib.import_module(EXPERIMENTS[layout.experiment])
    tables = reader.tables_of_cell(layout, resolved, point)
    return Study(experiment=layout.experiment, root_seed=layout.fixed["root_seed"], **tables)


def _file_name(value: object) -> str:
    """The name becomes part of paths under results/, on any system."""
    name = as_label(value)
    if name.startswith(".") or name != name.strip() or set(name) & set("/\\:") or len(name.encode()) > 200:
        raise InputError(f"{show(name)} cannot name a folder under results/; drop any /, \\, : and leading dot")
    return name
