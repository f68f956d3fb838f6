"""A stored study, written again as a study file."""

from typing import Any

import tomli_w

from cdrate.inputs.code.usercode import is_own_code
from cdrate.store.attributes import Description

CODE_FILE = "YOUR_FILE.py"
OF_OWN_FAMILY = ("code", "sites", "values", "bounds")  # the family's own code states these


def study_text(about: Description) -> str:
    """Return the study as TOML. A store holds only the hash of users' code, so they must name its file."""
    axes = about.layout.axes if about.layout else ()
    orders = [list(axis.labels) for axis in axes if axis.name != "seed"] + [
        [*(axis.name for axis in axes), "seeds"]
    ]
    study = {key: _in_order(value, orders) for key, value in about.study.items()}
    text = tomli_w.dumps(_with_references(study, ""))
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


def _with_references(value: Any, key: str) -> Any:
    if not isinstance(value, dict):
        return value
    if not is_own_code(value) or not isinstance(value["code"], str) or key == "grid":
        return {
            name: _with_references(each, name) for name, each in value.items() if each is not None
        }
    reference = f"{CODE_FILE}:{value.get('name', key)}"
    if "family" in value:
        return {name: each for name, each in value.items() if name not in OF_OWN_FAMILY} | {
            "family": reference
        }
    if value.get("kind") == "equation":
        return {name: each for name, each in value.items() if name != "code"} | {"psi": reference}
    return reference
