"""What the kinds that estimate theta keep of theory, and the n^(-1/2) rate that it predicts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cdrate.cd.theory.records import GroupTheory, Theory
from cdrate.experiments.parametric.losses import TO_TARGET, off_target
from cdrate.foundation.normal import ROOT_N
from cdrate.foundation.wording import either
from cdrate.rates.fit import Fit
from cdrate.rates.groups import label_text
from cdrate.rates.verdict import MATCHES, SLOWER
from cdrate.store.layout import Layout, NoDefault

if TYPE_CHECKING:
    from cdrate.cd.run.settings import RunSettings

THEOREM_BOUND = -1 / 3
# These would be read as evidence about the theorem.
AGAINST_ROOT_N = (SLOWER, MATCHES)
MAX_NAMES = 1000
MOST_SIZES = 64
MOST_FOLLOWING_SIZES = 16  # where each needs a theory of its own
UNIDENTIFIED = (
    "theta* is not identified, as the Fisher information is singular there: it may have more hidden units "
    'than it needs. An error in the parameters then has no rate; fit loss = "kl"'
)
LOCAL_ESTIMATES = (
    "with hidden units the exact estimates are local, and their searches start at theta*: they are "
    "yardsticks, not methods. Errors are measured after relabelling the hidden units"
)


def predicted_sizes(every: Sequence[int], follows_n: bool) -> list[int]:
    most = MOST_FOLLOWING_SIZES if follows_n else MOST_SIZES
    return [every[at] for at in np.unique(np.linspace(0, len(every) - 1, most).round().astype(int))]


def chosen_text(by_size: "Mapping[int, RunSettings]") -> str:
    sizes: dict[str, list[str]] = {}
    for n, run in by_size.items():
        sizes.setdefault(f"{run.steps:,} steps (burn-in {run.burn_in:,})", []).append(f"{n:,}")
    runs = ", ".join(f"{run} at n = {either(where)}" for run, where in sizes.items())
    formulas = dict.fromkeys(run.schedule.formula() for run in by_size.values())
    return f"eta_t = {', then '.join(formulas)}; {runs}"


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


def slower_than_root_n(fit: Fit) -> bool:
    return fit.along == "n" and fit.scale.is_power and fit.slope.side(fit.order * ROOT_N) > 0


def too_early(fit: Fit) -> str:
    """Where the rate is known to be n^(-1/2), a slower slope says nothing about the theorem's bound."""
    theory = fit.group.theory
    is_consistent = fit.of in (TO_TARGET, "delta_mle") or not off_target(theory)
    is_known = is_consistent and "sandwich" in theory and not theory.get("follows_n")
    if is_known and fit.bound == fit.order * THEOREM_BOUND and slower_than_root_n(fit):
        return (
            "the limit law has the rate n^(-1/2), so these values of n are too small to show the rate, "
            "as when a boundary caps the errors; use larger ones"
        )
    return ""
