"""A study: one question, validated."""

import copy
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Never, Self

from pydantic import BeforeValidator
from threadpoolctl import threadpool_limits

from cdrate.engine.experiment import Experiment
from cdrate.experiments.fit_table import check_fit
from cdrate.experiments.grid import grid_warnings, with_most_seeds
from cdrate.experiments.kind import Kind, Reading
from cdrate.experiments.precision import Precision
from cdrate.experiments.registry import DEFAULT_KIND, KINDS, stored_kind
from cdrate.experiments.study_text import code_names
from cdrate.foundation.errors import InputError
from cdrate.foundation.folders import PathLike
from cdrate.foundation.provenance import source_digest
from cdrate.foundation.streams import digest
from cdrate.inputs.code.usercode import without_code
from cdrate.inputs.settings import (
    Flag,
    Section,
    Seed,
    SettingError,
    Tables,
    section_in,
    show,
    under,
    whole,
)
from cdrate.inputs.settings.section import check_keys, from_source, together
from cdrate.inputs.settings.tomlfile import read_toml
from cdrate.inputs.settings.values import as_label, choose
from cdrate.rates.fit import Claim
from cdrate.rates.options import FitOptions
from cdrate.reporting.figure_options import BY_VARIABLE, FigureOptions
from cdrate.store.attributes import CODE_NAMES, Description, Header, Json
from cdrate.store.code import stream_code
from cdrate.store.layout import Layout, Point
from cdrate.store.migrations import check_numerics

MAX_NAME_BYTES = 200
UNNAMED = "study"


def _file_name(value: object) -> str:
    """The name becomes part of paths under results/, on any system."""
    name = as_label(value)
    is_hidden_or_padded = name.startswith(".") or name != name.strip()
    if is_hidden_or_padded or set(name) & set("/\\:") or len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(
            f"{show(name)} cannot name a folder under results/; drop any /, \\, : and leading dot"
        )
    return name


def _refuse_other_kinds_keys(tables: Tables) -> None:
    """A key that is another kind's name, such as `function`, shows what the study meant to be."""
    for name in KINDS:
        if name in tables and name not in DEFAULT_KIND.tables:
            raise SettingError(
                name, f'unknown key; for that kind of study, add experiment = "{name}"'
            )


class TopLevel(Section):
    name: Annotated[str, BeforeValidator(_file_name)]
    root_seed: Seed = 0
    experiment: Any = None
    numerics: Annotated[int, whole(1, 10**6)] | None = None
    spot_checks: Flag = True


def _root_seed(tables: Tables) -> int:
    with under("root_seed"):
        return TopLevel.parse_value("root_seed", tables.get("root_seed", 0))


@dataclass(frozen=True, eq=False)
class ParsedStudy:
    """All that the package knows of a study. Users hold a `Study`."""

    source: str  # for messages
    name: str
    kind: Kind
    reading: Reading
    numerics: int | None  # as the study asks
    precision: Precision | None
    resolved: Tables
    code_names: dict[str, str]

    @classmethod
    def read(cls, tables: Tables, source: str, default_name: str, folder: Path) -> Self:
        with from_source(source):
            with under("experiment"):
                kind = choose(tables.get("experiment", DEFAULT_KIND.name), KINDS)
            allowed = [*TopLevel.model_fields, *kind.tables, "fit", "figures"]
            if "experiment" not in tables:
                _refuse_other_kinds_keys(tables)
            own = {key: tables[key] for key in TopLevel.model_fields if key in tables}
            tables, seed_rule = with_most_seeds(tables)
            _, top, reading, fit, figures = together(
                lambda: check_keys(tables, allowed + ["precision"] * bool(kind.precision_of)),
                lambda: TopLevel.parse({"name": default_name} | own),
                lambda: kind.read(tables, _root_seed(tables), folder),
                lambda: section_in(tables, "fit", FitOptions, required=False),
                lambda: section_in(tables, "figures", FigureOptions, required=False),
            )
            resolved: Tables = {
                "name": top.name,
                "experiment": kind.name,
                "root_seed": top.root_seed,
            }
            if not top.spot_checks:
                resolved["spot_checks"] = False
            resolved |= reading.resolved
            if seed_rule:
                resolved["grid"] = reading.resolved["grid"] | {"seeds": seed_rule.significant()}
            study = cls(
                source, top.name, kind, reading, top.numerics, None, resolved, code_names(tables)
            )
            if "fit" in tables:
                with under("fit"):
                    fit = kind.completed_fit(fit, study.outline)
                    layout = study._layout_with(fit.along or ())
                    check_fit(fit, layout, study.claim, "returns" in resolved)
            if "figures" in tables:
                layout = study._layout_with(set(figures.places.values()) - {BY_VARIABLE})
                axes = [axis.name for axis in (*layout.axes, *layout.inner) if axis.name != "seed"]
                with under("figures"):
                    figures.check_places(axes)
            for key, options in (("fit", fit), ("figures", figures)):
                if options.given:
                    resolved[key] = options.given
            if "precision" not in tables:
                return study
            with under("precision"):
                variables = list(dict.fromkeys([*(fit.of or ()), *kind.precision_of]))
                precision = Precision.checked(
                    tables["precision"], variables, study.outline, fit.along or [study.claim.along]
                )
            resolved["precision"] = dict(precision)
            return replace(study, precision=precision)

    def _layout_with(self, axes: Iterable[str]) -> Layout:
        """Return the outline if it has these axes. Only a trial shows those within cells."""
        outline = self.outline
        return outline if all(map(outline.has_axis, axes)) else self.reading.build().layout

    @classmethod
    def of_cell(cls, header: Header, point: Point) -> Self:
        """The study of one stored cell, from the store's attributes."""
        layout = header.layout
        tables = stored_kind(layout.experiment).tables_of_cell(layout, header.study, point)
        top = {"experiment": layout.experiment, "root_seed": header.study["root_seed"]}
        return cls.read(without_code(top | tables), "Study", "study", Path())

    @property
    def claim(self) -> Claim:
        return self.kind.claim(Description(study=self.resolved))

    @property
    def outline(self) -> Layout:
        """A layout that has the study's axes."""
        return self.reading.outline or self.reading.build().layout

    @property
    def default_store(self) -> Path:
        return Path("results") / f"{self.name}.zarr"

    @property
    def has_spot_checks(self) -> bool:
        return self.resolved.get("spot_checks", True)

    def experiment(self, stored: Header | None = None, is_here: bool = False) -> Experiment:
        """Return the experiment that computes its cells, for a new store or for this one."""
        if stored and stored.layout.experiment != self.kind.name:
            stored = None
        with from_source(self.source):
            for_a_run = self.reading.for_a_run
            experiment = for_a_run(stored, is_here) if for_a_run else self.reading.build()
            experiment = experiment.settled(stored.layout.choices if stored else {})
            check_numerics(self.numerics, experiment.layout, stored.layout if stored else None)
            if self.reading.outline and "fit" in self.resolved:  # its variables are known only now
                with under("fit"):
                    fit = FitOptions.parse(self.resolved["fit"])
                    check_fit(fit, experiment.layout, self.claim, "returns" in self.resolved)
        if stored is None:
            return experiment
        return experiment.with_stream_code(stream_code(stored.layout, experiment.layout, {}))

    def theory(self) -> Json:
        """Its "warnings" include those on a grid that cannot show the rate that the study asks for."""
        theory: Json = {"warnings": []}
        with from_source(self.source), threadpool_limits(1):
            theory |= self.reading.predict() if self.reading.predict else {}
        fit = FitOptions.parse(self.resolved.get("fit", {}))
        asks_of_budgets = self.reading.predict and "site_updates" in self.outline.dims
        if (fit.of or self.reading.predict) and fit.target is None and not asks_of_budgets:
            along = fit.along or [self.claim.along]
            theory["warnings"] = grid_warnings(self.outline, along, fit.form) + theory["warnings"]
        return theory

    def theory_for(self, layout: Layout, stored: Json) -> Json:
        """The stored theory, if this code made it for this study. More seeds change nothing in it."""
        grid = self.resolved.get("grid", {}) | {"seeds": grid_warnings(layout, ["n"])}
        study = {key: value for key, value in self.resolved.items() if key != "figures"}
        basis = digest(source_digest(), layout.fixed, study | {"grid": grid})
        theory = stored if stored.get("basis") == basis else self.theory() | {"basis": basis}
        names = stored.get(CODE_NAMES, {}) | self.code_names
        return theory | {CODE_NAMES: names} if names else theory


class Study:
    """A validated study, from a file or from the same keys and tables as keyword arguments.

    Where a file names code as "file.py:name", Python may pass the object itself.

    Args:
        **keys: The top-level keys and the tables of a study file, as in `Study(model={...}, grid={...})`.

    Attributes:
        name: The study's name, which its default store takes.

    Raises:
        InputError: Naming the key that is wrong, and the fix.
    """

    name: str

    def __init__(self, *misplaced: Never, **keys: Any) -> None:
        if misplaced:
            raise InputError(
                "Study takes keywords only; write Study.from_file(path) or Study(**tables)"
            )
        self._parsed = ParsedStudy.read(keys, "Study", UNNAMED, Path())
        self.name = self._parsed.name

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        """Read a study file.

        Args:
            path: A TOML file. Paths within it start at its folder.

        Returns:
            The study, named after the file unless it gives a name.
        """
        study = cls.__new__(cls)
        study._parsed = parsed(Path(path))
        study.name = study._parsed.name
        return study

    def to_dict(self) -> Tables:
        """Return the study with every default filled in.

        Returns:
            Its keys and tables, as `Study(**tables)` takes them. Users' code stands as a hash.
        """
        return copy.deepcopy(self._parsed.resolved)

    def __repr__(self) -> str:
        layout = self._parsed.outline
        sizes = ", ".join(f"{name}: {len(layout.axis(name))}" for name in layout.dims)
        return f"<cdrate.Study {self.name!r} ({sizes})>"


def parsed(study: Study | PathLike) -> ParsedStudy:
    if isinstance(study, Study):
        return replace(study._parsed, name=study.name)
    if not isinstance(study, str | os.PathLike):
        raise InputError(
            f"{show(study)} is not a study; pass a file's path, or cdrate.Study(**tables)"
        )
    file = Path(study).expanduser()
    return ParsedStudy.read(read_toml(file), str(file), file.stem, file.parent)
