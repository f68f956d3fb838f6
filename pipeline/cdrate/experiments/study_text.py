"""A stored study, written again as a study file."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tomli_w
import xarray as xr

from cdrate.experiments.grid import seeds_json
from cdrate.experiments.registry import stored_kind
from cdrate.foundation.errors import InputError
from cdrate.inputs.code.usercode import is_own_code, is_reference
from cdrate.store.attributes import CODE_NAMES, Description, Json
from cdrate.store.layout import Axis, ascending
from cdrate.store.restoring import is_joined

CODE_FILE = "YOUR_FILE.py"
OF_OWN_FAMILY = ("code", "sites", "values", "bounds")  # the family's own code states these


def study_behind(dataset: xr.Dataset) -> Description:
    """Return the description of some results, with a study that names just the labels which they have.

    The stored study is only the latest, and the results may be a selection.
    """
    about = Description.of(dataset.attrs)
    if not (about.layout and about.study):
        return about
    if is_joined(dataset, about.layout):
        raise InputError(
            "these results were joined from several studies, and describe only the first; report on "
            "each, or draw their figures and tables, which state no methods"
        )
    study = copy.deepcopy(about.study)
    tables = stored_kind(about.layout.experiment).tables
    for axis in about.layout.axes:
        if axis.shown and axis.name in dataset.coords:
            _name_labels(
                study, axis, np.ravel(dataset[axis.name]).tolist(), f"{axis.name}s" in tables
            )
    return replace(about, study=study)


def _name_labels(study: Json, axis: Axis, labels: list[Any], has_a_table: bool) -> None:
    grid, name = study["grid"], axis.name
    meanings = {label: axis.meaning(label) for label in labels}
    if name == "seed":
        if not isinstance(grid["seeds"], dict):
            grid["seeds"] = seeds_json(ascending(labels))
        return
    for table in ("cd", "training", "model"):  # where the latest study may have fixed it
        study.get(table, {}).pop("theta" if name == "truth" else name, None)
    if has_a_table and axis.definitions:
        study[f"{name}s"] = meanings
        grid.pop(name, None)
    elif isinstance(grid.get(name), dict):
        grid[name] = meanings | {
            label: grid[name][label] for label in labels if label in grid[name]
        }
    else:
        grid[name] = list(meanings.values())


def code_names(tables: Any, path: tuple[str, ...] = ()) -> dict[str, str]:
    """Return the name of each of the user's functions in a study's tables, by its key."""
    if isinstance(tables, Mapping):
        found = (code_names(each, (*path, str(key))) for key, each in tables.items())
        return {key: name for each in found for key, name in each.items()}
    if is_reference(tables):
        return {".".join(path): tables.rpartition(":")[2]}
    name = getattr(tables, "__name__", None)
    return {".".join(path): name} if isinstance(name, str) else {}


def own_code_text(about: Description) -> str:
    names = about.theory.get(CODE_NAMES, {})
    listed = [
        f"{name} as {key}"
        for key, name in names.items()
        if key != "function" and _is_in(about.study, key)
    ]
    return f" We supplied our own code: {', '.join(listed)}." if listed else ""


def _is_in(study: Json, key: str) -> bool:
    table, _, rest = key.partition(".")
    return any(f"{rest}.".startswith(f"{label}.") for label in study.get(table, ()))


def study_text(about: Description) -> str:
    """Return the study as TOML. A store holds only the hash of users' code, so they must name its file."""
    axes = about.layout.axes if about.layout else ()
    orders = [list(axis.labels) for axis in axes if axis.name != "seed"] + [
        [*(axis.name for axis in axes), "seeds"]
    ]
    study = {key: _in_order(value, orders) for key, value in about.study.items()}
    text = tomli_w.dumps(_with_references(study, (), about.theory.get(CODE_NAMES, {})))
    if CODE_FILE not in text:
        return text
    return f'# Replace each "{CODE_FILE}:..." with the file and the name of your own code.\n{text}'


def _in_order(value: Any, orders: list[list[Any]]) -> Any:
    """A store sorts the keys of its study. But their order is that of the labels, whose first is the reference."""
    if not isinstance(value, dict):
        return value
    order = max(orders, key=lambda names: len(value.keys() & set(names)))
    return {
        name: _in_order(value[name], orders)
        for name in dict.fromkeys([*order, *value])
        if name in value
    }


def _with_references(value: Any, path: tuple[str, ...], names: dict[str, str]) -> Any:
    if not isinstance(value, dict):
        return value
    if not is_own_code(value) or not isinstance(value["code"], str) or path == ("grid",):
        return {
            key: _with_references(each, (*path, key), names)
            for key, each in value.items()
            if each is not None
        }

    def reference(*key: str) -> str:
        return f"{CODE_FILE}:{value.get('name', names.get('.'.join(path + key), path[-1]))}"

    if "family" in value:
        others = {key: each for key, each in value.items() if key not in OF_OWN_FAMILY}
        return others | {"family": reference("family")}
    if value.get("kind") == "equation":
        return {key: each for key, each in value.items() if key != "code"} | {
            "psi": reference("psi")
        }
    return reference()
