"""The option `bound`: one slope, or a table of them by axis, by variable or by a group's labels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cdrate.inputs.settings import SettingError, show
from cdrate.inputs.settings.values import suggestion
from cdrate.rates.groups import Group, label_key
from cdrate.rates.options import NONE


def _conditions(key: str) -> set[str]:
    """A key such as "d=1, method=lasso" has several."""
    parts = key.split(",")
    return set(map(label_key, parts if all("=" in part for part in parts) else [key]))


def _names_of(labels: Sequence[tuple[Any, Any]]) -> list[str]:
    return [text for name, label in labels for text in (f"{name}={label}", str(label))]


def bound_of(given: Any, group: Group, axis: str, of: str, axes: Sequence[str]) -> float | None:
    """Return a group's bound along an axis: NaN for none, and None where nothing is said of that axis."""
    if isinstance(given, Mapping):
        own = set(map(label_key, [axis, of, *_names_of(list(group.labels.items()))]))
        keys = [key for key in given if _conditions(key) <= own]
        keys = [
            key for key in keys if not any(_conditions(key) < _conditions(each) for each in keys)
        ]
        if len({given[key] for key in keys}) > 1:
            raise SettingError(
                "bound", f"{' and '.join(map(show, keys))} both apply to one group; keep one"
            )
        if not keys:
            return None if set(given) <= set(axes) else math.nan
        given = given[keys[0]]
    return math.nan if given == NONE else given


def check_bounds(
    given: Any, axes: Sequence[str], variables: Iterable[Any], settings: Mapping[Any, Iterable[Any]]
) -> None:
    """Refuse a key that names nothing."""
    if not isinstance(given, Mapping):
        return
    others = {name: each for name, each in settings.items() if name not in (*axes, "seed")}
    labels = [(name, label) for name, each in others.items() for label in each]
    names = [*axes, *map(str, variables), *_names_of(labels)]
    for key in given:
        if not _conditions(key) <= set(map(label_key, names)):
            problem = f"{show(key)} is not an axis of this fit, a variable or a group's label"
            raise SettingError("bound", f"{problem}; {suggestion(key, dict.fromkeys(names))}")
