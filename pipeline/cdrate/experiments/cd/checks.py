"""Settings of a CD study that are fine alone and wrong together."""

import itertools
import math

from cdrate.cd.run.boundary import Boundary
from cdrate.cd.run.settings import MAX_BATCH, MAX_M, MAX_STEPS, UNCOUNTED
from cdrate.cd.schedules.contract import Schedule
from cdrate.cd.schedules.reading import check_steps
from cdrate.cd.theory.proof import MAX_TABLE_ENTRIES
from cdrate.cd.theory.sampled import MAX_SAMPLED_PARAMETERS
from cdrate.experiments.cd.design import Design
from cdrate.experiments.grid import Sweep
from cdrate.families.sampling import check_held
from cdrate.foundation.errors import InputError
from cdrate.inference.drift import exact_table, has_exact_drift
from cdrate.inference.likelihood import has_mle
from cdrate.inputs.settings import SettingError, under
from cdrate.inputs.settings.rules import at_size
from cdrate.inputs.settings.values import show_key


def check_design(design: Design, sweep: Sweep) -> None:
    _check_rules(design, sweep)
    _check_methods(design, sweep)
    _check_horizons(design, sweep)
    _check_boundary(design, sweep)
    check_exact_work(design, sweep)
    for label, kernel in design.kernels.items():
        with under(
            f"{sweep.key('kernel')}.{show_key(label)}"
            if len(design.kernels) > 1
            else sweep.key("kernel")
        ):
            design.population.check_kernel(kernel)
    if design.theory.diagnose:
        _check_diagnosis(design)


def _check_rules(design: Design, sweep: Sweep) -> None:
    """Each gives a usable value at every n."""
    for n in design.labels["n"]:
        for name, key, most in (("m", "grid.m", MAX_M), ("batch", sweep.key("batch"), MAX_BATCH)):
            with under(key):
                if name in design.counts and design.count_range(name, n)[1] > most:
                    raise InputError(
                        f"at n = {n:,} it is past the limit; keep it to {most:,} or less"
                    )
        with under(sweep.key("kernel")):
            for kernel in design.kernels.values():
                at_size(kernel, n)


def _check_methods(design: Design, sweep: Sweep) -> None:
    labels = design.labels
    methods = design.methods.values()
    has_one_pass = any(method.is_one_pass for method in methods)
    if labels["batch"] != [1] and not any(method.reads_batches for method in methods):
        raise SettingError(
            sweep.key("batch"),
            'no method here reads batches; set method = "minibatch", or remove it',
        )
    if any(method.resamples for method in methods) and not sweep.given("batch"):
        raise SettingError("cd.batch", "missing; mini-batch CD needs a size, such as batch = 32")
    too_small = [n for n in labels["n"] if design.count_range("batch", n)[1] > n]
    if has_one_pass and too_small:
        raise SettingError(
            sweep.key("batch"),
            f"one pass over n = {too_small[0]} cannot fill a batch; use a smaller one",
        )
    for method in methods:
        if labels["n"][-1] > method.most_data:
            raise SettingError(
                "grid.n", f"past the limit of {method.name} CD; use {method.most_data:,} or less"
            )
    if sweep.given("site_updates"):
        if sweep.given("steps"):
            raise SettingError(sweep.key("site_updates"), "steps is set too; keep one of the two")
        if not all(method.counts_site_updates for method in methods):
            raise SettingError(sweep.key("site_updates"), UNCOUNTED)
    elif not all(method.is_one_pass for method in methods) and not sweep.given("steps"):
        raise SettingError("cd.steps", "missing; add steps = 2000")


def _check_horizons(design: Design, sweep: Sweep) -> None:
    labels = design.labels
    if any(labels["burn_in"]) and any(labels["burn_in_fraction"]):
        raise SettingError(sweep.key("burn_in_fraction"), "burn_in is set too; keep one of the two")
    shortest, longest = design.horizons()
    if longest > MAX_STEPS:
        raise SettingError(
            sweep.key("site_updates" if sweep.given("site_updates") else "steps_power"),
            f"the longest run is past the limit of {MAX_STEPS:,} steps; lower it",
        )
    burn_in = labels["burn_in"][-1]
    if burn_in > shortest:
        fix = (
            "lower it, or raise steps"
            if shortest == labels["steps"][0]
            else "lower it, or use burn_in_fraction"
        )
        raise SettingError(
            sweep.key("burn_in"), f"{burn_in} is past the horizon of {shortest} steps; {fix}"
        )
    latest = max(burn_in, math.floor(labels["burn_in_fraction"][-1] * longest))
    for label, schedule in design.schedules.items():
        with under(f"schedules.{show_key(label)}"):
            if schedule:
                for resolved in _at_the_ends(design, schedule):
                    check_steps(resolved, longest, latest)
            elif not _has_exact_drifts(design) and design.model.dimension > MAX_SAMPLED_PARAMETERS:
                raise SettingError(
                    "auto",
                    f"it serves up to {MAX_SAMPLED_PARAMETERS} parameters; give eta0 yourself",
                )


def _at_the_ends(design: Design, schedule: Schedule) -> list[Schedule]:
    """The distinct forms that it takes at the smallest and the largest n."""
    sizes = design.labels["n"]
    found: list[Schedule] = []
    for kernel, n in itertools.product(design.kernels.values(), (sizes[0], sizes[-1])):
        resolved = schedule.resolved(n, at_size(kernel, n).step_size)
        if resolved not in found:
            found.append(resolved)
    return found


def _has_exact_drifts(design: Design) -> bool:
    pairs = itertools.product(design.kernels.values(), design.methods.values())
    return all(
        not method.is_biased_by(kernel)
        and has_exact_drift(design.model, method.drift_kernel(kernel))
        for kernel, method in pairs
    )


def _check_boundary(design: Design, sweep: Sweep) -> None:
    labels = design.labels
    if set(labels["boundary"]) == {"none"}:
        return
    if labels["radius"] == [None]:
        raise SettingError("cd.radius", "missing; a boundary needs one, such as radius = 2.0")
    if "freeze" in labels["boundary"] and not math.isfinite(design.model.statistic_bound):
        raise SettingError(
            sweep.key("boundary"),
            'freezing needs a known bound on phi, which this model lacks; use "project"',
        )
    if "freeze" in labels["boundary"] and not all(
        each.is_plain for each in design.optimizers.values()
    ):
        raise SettingError(
            sweep.key("boundary"),
            'freezing is a rule for plain steps; with another optimizer use "project"',
        )
    ball = Boundary.of(design.model, "project", labels["radius"][0])
    for init, truth in itertools.product(set(labels["init"]) - {"mle"}, design.truths):
        if not ball.contains(design.population_start({"init": init, "truth": truth})):
            raise SettingError(
                sweep.key("init"),
                "the start lies outside the boundary; move it, or raise the radius",
            )


def check_exact_work(design: Design, sweep: Sweep) -> None:
    """What needs a table. Version 1 of the numerics has fewer, as it lumps no states."""
    labels = design.labels
    model = design.model
    has_table = model.tables.smallest is not None
    needs_the_law = not all(method.uses_kernel for method in design.methods.values())
    if needs_the_law and not has_table and model.exact.law(model.default_start) is None:
        fix = "use a smaller one" if model.finite else "use another method"
        raise SettingError(
            sweep.key("method"), f"exact gradients need a model that can be enumerated; {fix}"
        )
    if any(exact_table(model, kernel) is None for kernel in design.kernels.values()):
        check_held(design.population.model, labels["n"][-1], "grid.n")
        check_held(
            design.population.model,
            design.count_range("batch", labels["n"][-1])[1],
            sweep.key("batch"),
        )
    if "mle" in labels["init"] and not has_mle(model):
        need = "a model that can be enumerated" if model.finite else "a family that offers it"
        raise SettingError(sweep.key("init"), f'the MLE needs {need}; use "zeros" or a vector')


def _check_diagnosis(design: Design) -> None:
    labels = design.labels
    model = design.model
    small = (
        model.tables.state_count is not None
        and model.tables.state_count * model.dimension <= MAX_TABLE_ENTRIES
    )
    for met, need in (
        (small, f"a discrete model with states times parameters of at most {MAX_TABLE_ENTRIES:,}"),
        (all(map(design.has_matrices, design.kernels)), "kernels that offer their matrices"),
        (labels["radius"] != [None], "a radius under [cd]"),
        (all(method.is_in_the_theorem for method in design.methods.values()), 'method = "cd"'),
        (all(each.is_plain for each in design.optimizers.values()), 'optimizer = "sgd"'),
        (design.cd.limits, "limits = true"),
        (not design.has_targets, "data from the model, and kernels that leave its law invariant"),
    ):
        if not met:
            raise SettingError(
                "theory.diagnose", f"it needs {need}; provide that, or remove diagnose"
            )
