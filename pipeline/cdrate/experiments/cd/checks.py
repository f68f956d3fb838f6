"""Settings of a CD study that are fine alone and wrong together."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cdrate.experiments.cd.design import Design, horizon
from cdrate.experiments.cd.run.boundary import Boundary
from cdrate.experiments.cd.run.settings import BATCHED_METHODS
from cdrate.experiments.cd.schedules.reading import check_steps
from cdrate.experiments.cd.theory.autoschedule import MAX_SAMPLED_PARAMETERS
from cdrate.experiments.cd.theory.drift import has_exact_theory
from cdrate.experiments.cd.theory.proof import MAX_TABLE_ENTRIES
from cdrate.families.contract import DiscreteModel
from cdrate.inputs.settings import SettingError, show_key, under

MAX_N = 10**12
MAX_M = 10**6
MAX_STEPS = 10**10
MAX_ONLINE_N = 10**9 - 1  # of NumPy's hypergeometric sampler
MAX_DATASET_BYTES = 2**29
Labels = dict[str, Any]
Key = Callable[[str], str]


def check_design(design: Design, key: Key, given: Callable[[str], bool]) -> None:
    """`key` gives a setting's address in the file, and `given` whether the file sets it."""
    labels = {axis.name: axis.labels for axis in design.axes}
    _check_methods(design, labels, key, given)
    _check_horizons(design, labels, key)
    _check_boundary(design, labels, key)
    _check_model_size(design, labels, key)
    if design.diagnose:
        _check_diagnosis(design, labels)


def _check_methods(design: Design, labels: Labels, key: Key, given: Callable[[str], bool]) -> None:
    methods = set(labels["method"])
    if labels["batch"] != [1] and not methods & set(BATCHED_METHODS):
        raise SettingError(key("batch"), 'no method here reads batches; set method = "minibatch", or remove it')
    if "minibatch" in methods and not given("batch"):
        raise SettingError("cd.batch", "missing; mini-batch CD needs a size, such as batch = 32")
    if "online" in methods and labels["batch"][-1] > labels["n"][0]:
        raise SettingError(key("batch"), f"one pass over n = {labels['n'][0]} cannot fill a batch; use a smaller one")
    if "online" in methods and labels["n"][-1] > MAX_ONLINE_N:
        raise SettingError("grid.n", f"past the limit of online CD; use {MAX_ONLINE_N:,} or less")
    if "exact" in methods and not has_exact_theory(design.model):
        raise SettingError(key("method"), "exact gradients need a model that can be enumerated; use a smaller one")
    if methods != {"online"} and not given("steps"):
        raise SettingError("cd.steps", "missing; add steps = 2000")


def _check_horizons(design: Design, labels: Labels, key: Key) -> None:
    if any(labels["burn_in"]) and any(labels["burn_in_fraction"]):
        raise SettingError(key("burn_in_fraction"), "burn_in is set too; keep one of the two")
    steps, power, batch, n = (labels[name] for name in ("steps", "steps_power", "batch", "n"))
    shortest = min(horizon(method, steps[0], power[0], batch[-1], n[0]) for method in labels["method"])
    longest = max(horizon(method, steps[-1], power[-1], batch[0], n[-1]) for method in labels["method"])
    if longest > MAX_STEPS:
        raise SettingError(key("steps_power"), f"the longest run is past the limit of {MAX_STEPS:,} steps; lower it")
    if (burn_in := labels["burn_in"][-1]) > shortest:
        fix = "lower it, or raise steps" if shortest == steps[0] else "lower it, or use burn_in_fraction"
        raise SettingError(key("burn_in"), f"{burn_in} is past the horizon of {shortest} steps; {fix}")
    latest = max(burn_in, math.floor(labels["burn_in_fraction"][-1] * longest))
    for label, schedule in design.schedules.items():
        with under(f"schedules.{show_key(label)}"):
            if schedule:
                check_steps(schedule, longest, latest)
            elif not has_exact_theory(design.model) and design.model.dimension > MAX_SAMPLED_PARAMETERS:
                raise SettingError("auto", f"it serves up to {MAX_SAMPLED_PARAMETERS} parameters; give eta0 yourself")


def _check_boundary(design: Design, labels: Labels, key: Key) -> None:
    if set(labels["boundary"]) == {"none"}:
        return
    if labels["radius"] == [None]:
        raise SettingError("cd.radius", "missing; a boundary needs one, such as radius = 2.0")
    if "freeze" in labels["boundary"] and not math.isfinite(design.model.statistic_bound):
        raise SettingError(
            key("boundary"), 'freezing needs a known bound on phi, which this model lacks; use "project"'
        )
    ball = Boundary.of(design.model, "project", labels["radius"][0])
    for init, truth in itertools.product(set(labels["init"]) - {"mle"}, design.truths):
        if not ball.contains(design.population_start({"init": init, "truth": truth})):
            raise SettingError(key("init"), "the start lies outside the boundary; move it, or raise the radius")


def _check_model_size(design: Design, labels: Labels, key: Key) -> None:
    model = design.model
    if model.enumerable:
        return
    most = MAX_DATASET_BYTES // (model.site_count * (1 if isinstance(model, DiscreteModel) else np.float64().itemsize))
    for name, address in (("n", "grid.n"), ("batch", key("batch"))):
        if labels[name][-1] > most:
            raise SettingError(
                address, f"past the limit for a model whose data are held one by one; use {most:,} or less"
            )
    if "mle" in labels["init"] and not has_exact_theory(model):
        raise SettingError(key("init"), 'the MLE needs a model that can be enumerated; use "zeros" or a vector')


def _check_diagnosis(design: Design, labels: Labels) -> None:
    model = design.model
    small = isinstance(model, DiscreteModel) and model.state_count * model.dimension <= MAX_TABLE_ENTRIES
    for met, need in (
        (small, f"a discrete model with states times parameters of at most {MAX_TABLE_ENTRIES:,}"),
        (labels["radius"] != [None], "a radius under [cd]"),
        (labels["method"] == ["cd"], 'method = "cd"'),
        (design.limits, "limits = true"),
    ):
        if not met:
            raise SettingError("theory.diagnose", f"it needs {need}; provide that, or remove diagnose")
