"""The keys of a function study: `function`, `paired`, `returns` and [grid]."""

import functools
from collections.abc import Mapping
from pathlib import Path

from cdrate.experiments.function.design import FunctionDesign
from cdrate.experiments.function.outputs import (
    MOST_NUMBERS,
    Forms,
    plain_form,
    shape_of,
    with_variables,
)
from cdrate.experiments.function.settings import check_call, parameters_of, read_settings
from cdrate.experiments.grid import as_seeds, check_size, seed_axis, seeds_json, values_of
from cdrate.experiments.kind import Reading
from cdrate.inputs.code.isolation import Isolated
from cdrate.inputs.settings import SettingError, Tables, section_in, show, under
from cdrate.inputs.settings.section import table_in, take
from cdrate.inputs.settings.values import as_label, as_list, as_whole, is_list, show_key, suggestion
from cdrate.rates.options import FitOptions
from cdrate.rates.performance import PerformanceOptions


def read(tables: Tables, root_seed: int, folder: Path) -> Reading:
    given = take(dict(tables), "function", 'function = "file.py:name"')
    grid = table_in(tables, "grid")
    values = (each for entry in grid.values() for each in (entry if is_list(entry) else [entry]))
    with under("function"):
        function = Isolated.of(given, folder, [each for each in values if isinstance(each, str)])
    example = function.copy()
    parameters = parameters_of(example)
    with under("grid"):
        listed = take(grid, "seeds", "seeds = 100")
        with under("seeds"):
            seeds = seed_axis(as_seeds(listed))
        settings = read_settings(grid, parameters)
        axes = [setting.axis for setting in settings]
    check_call(example, list(grid))
    check_size([*axes, seeds])
    with under("paired"):
        paired = _read_paired(tables.get("paired", []), list(grid))
    along = next(iter(section_in(tables, "fit", FitOptions, required=False).along or ()), None)
    with under("returns"):
        declared = _read_returns(tables["returns"]) if "returns" in tables else {}
        design = FunctionDesign(
            function, parameters, root_seed, settings, seeds, paired, declared, along
        )
        if "returns" in tables:
            with_variables(design.outline, declared)
    return Reading(
        # For its layout. A run tries cells anew, as a file that they read may have changed since.
        functools.cache(lambda: design.experiment(None, is_here=False)),
        _resolved(design) | _read_performance(tables),
        outline=design.outline,
        for_a_run=design.experiment,
        untried=design.untried,
    )


def _read_performance(tables: Tables) -> Tables:
    if "performance" not in tables:
        return {}
    return {"performance": section_in(tables, "performance", PerformanceOptions).given}


def _read_paired(given: object, names: list[str]) -> list[str]:
    if is_list(given) and not len(given):  # type: ignore[arg-type]
        return []
    paired = values_of(given, as_label)
    for name in paired:
        if name not in names:
            fix = suggestion(name, names) if names else "remove it"
            raise SettingError("", f"{show(name)} is not a setting under [grid]; {fix}")
    return paired


def _read_returns(given: object) -> Forms:
    """A list of the names of numbers, or a table of shapes, with [] for a number."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(values_of(given, as_label), ())
    forms = {}
    for name, shape in given.items():
        with under(show_key(name)):
            sizes = [] if is_list(shape) and not len(shape) else as_list(shape)
            forms[name] = plain_form(name, tuple(as_whole(size, 1, MOST_NUMBERS) for size in sizes))
    return forms


def _resolved(design: FunctionDesign) -> Tables:
    grid = {each.name: each.values if each.is_swept else each.values[0] for each in design.settings}
    resolved: Tables = {
        "function": {"name": design.function.name, "code": design.function.digest},
        "paired": design.paired,
        "grid": grid | {"seeds": seeds_json(design.seeds.labels)},
    }
    if design.declared:
        resolved["returns"] = {name: list(shape_of(form)) for name, form in design.declared.items()}
    return resolved
