"""What theory says of a study before any run, as far as both kinds of study share it.

A group is one combination of settings other than n and the seed, and has one record.
"""

from collections.abc import Sequence

import numpy as np

from cdrate.cd.algorithm import Algorithm
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.theory.forecast import SKIPPED, Forecasts, warnings_of_short_runs
from cdrate.cd.theory.outlook import Horizon
from cdrate.cd.theory.records import AtSize, GroupTheory
from cdrate.cd.theory.sampled import is_unidentified
from cdrate.experiments.parametric.datasets import Population
from cdrate.families import Sampler
from cdrate.foundation.jsonsafe import json_safe
from cdrate.foundation.wording import in_a_row
from cdrate.store.attributes import Json
from cdrate.store.layout import Axis, Point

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


class Prediction:
    """The record of one group, as it is filled in."""

    def __init__(
        self, population: Population, key: Point, every: Sequence[int], follows_n: bool
    ) -> None:
        self.population = population
        self.key = key
        most = MOST_FOLLOWING_SIZES if follows_n else MOST_SIZES
        places = np.unique(np.linspace(0, len(every) - 1, most).round().astype(int))
        self.sizes = [every[at] for at in places]
        by_n: list[AtSize] = [{"n": n} for n in self.sizes]
        self.record: GroupTheory = {"key": key, "by_n": by_n, "warnings": [], "notes": []}
        self.note = self.record["notes"].append
        self.warn = self.record["warnings"].append
        if follows_n:
            self.record["follows_n"] = True

    @property
    def sampler(self) -> Sampler:
        return self.population.sampler(self.key["truth"])

    def add_hidden_units(self) -> bool:
        """Return whether they leave theta* identified."""
        if self.population.model.latent:
            self.note(LOCAL_ESTIMATES)
        if is_unidentified(self.sampler):
            self.record["unidentified"] = UNIDENTIFIED
            self.warn(UNIDENTIFIED)
        return "unidentified" not in self.record

    def add_runs(self, algorithm: Algorithm) -> dict[int, RunSettings]:
        """Add the steps at each n, and any choice of them in words. Return the runs, by n."""
        runs = {
            n: self.population.run_settings(algorithm, self.key["truth"], n) for n in self.sizes
        }
        for entry in self.record["by_n"]:
            entry["steps"] = runs[entry["n"]].steps
        if algorithm.is_open:
            self.record["chosen"] = _in_words(runs)
        return runs

    def add_convergence(
        self,
        forecasts: Forecasts,
        algorithm: Algorithm,
        runs: dict[int, RunSettings],
        is_budgeted: bool,
    ) -> dict[int, Horizon]:
        """Add whether the runs will converge. Along a budget, short runs are the subject and no fault."""
        if self.population.model.latent and algorithm.init not in ("truth", "mle"):
            self.note("no horizon is predicted, as it depends on the basin that a run reaches")
            return {}
        if algorithm.optimizer.gain is None or "obstacle" in self.record:
            return {}
        with np.errstate(all="ignore"):
            horizons = forecasts.add_to(self.record, algorithm, self.sampler, runs)
        if not is_budgeted:
            self.record["warnings"] += warnings_of_short_runs(
                self.record["by_n"], algorithm.method.is_one_pass
            )
        return horizons


def _in_words(runs: dict[int, RunSettings]) -> str:
    sizes: dict[str, list[str]] = {}
    for n, run in runs.items():
        sizes.setdefault(f"{run.steps:,} steps (burn-in {run.burn_in:,})", []).append(f"{n:,}")
    lengths = ", ".join(f"{run} at n = {in_a_row(where, 'or')}" for run, where in sizes.items())
    formulas = dict.fromkeys(run.schedule.formula() for run in runs.values())
    return f"eta_t = {', then '.join(formulas)}; {lengths}"


def study_theory(
    population: Population, axes: Sequence[Axis], groups: list[GroupTheory], warnings: list[str]
) -> Json:
    """Return the groups' records. Their warnings are added to those about the whole study."""
    shown = [axis.name for axis in axes if axis.shown]
    for group in groups:
        label = " ".join(
            label if name == "estimator" else f"{name}={label}"
            for name, label in group["key"].items()
            if name in shown
        )
        warnings += [f"{label}: {text}" for text in group["warnings"]]
    if any(SKIPPED in note for group in groups for note in group["notes"]):
        warnings.append(f"some predictions were {SKIPPED}; `cdrate theory` says which")
    names = population.model.param_names[:MAX_NAMES]
    theory = {"parameters": names, "groups": groups, "warnings": warnings}
    return json_safe(theory | population.for_losses())
