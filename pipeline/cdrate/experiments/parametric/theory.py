"""The theory that a store keeps, as later studies and reports read it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cdrate.cd.theory.records import GroupTheory, Theory
from cdrate.rates.groups import label_text
from cdrate.store.layout import Layout, NoDefault


def chosen_runs(groups: Iterable[Mapping[str, Any]], dims: Sequence[str]) -> list[str]:
    """Return a line for each group whose runs cdrate chose."""
    lines = []
    for group in (each for each in groups if "chosen" in each):
        varying = {name: label for name, label in group["key"].items() if name in dims}
        lines.append(": ".join(filter(None, [label_text(varying), group["chosen"]])))
    return lines


def merged_theory(old: Theory, new: Theory, layout: Layout) -> Theory:
    """Groups and values of n that the study no longer names keep their predictions, as they keep their cells."""
    if old.get("gamma") != new.get("gamma"):
        return new
    defaults = {
        axis.name: axis.default for axis in layout.axes if axis.default is not NoDefault.REQUIRED
    }
    groups: dict[str, GroupTheory] = {}
    for group in (*old["groups"], *new["groups"]):
        key = defaults | group["key"]
        name = str(sorted(key.items()))
        earlier = groups.get(name, group)
        by_n = {entry["n"]: entry for entry in (*earlier["by_n"], *group["by_n"])}
        groups[name] = group | {"key": key, "by_n": [by_n[n] for n in sorted(by_n)]}
    return new | {"groups": list(groups.values())}
