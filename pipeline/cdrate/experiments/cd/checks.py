"""Settings of a CD study that are fine alone and wrong together."""

from contextlib import AbstractContextManager

from cdrate.cd.algorithm import check_given
from cdrate.cd.theory.proof import MAX_TABLE_ENTRIES
from cdrate.experiments.cd.design import Design
from cdrate.experiments.grid import Sweep
from cdrate.inputs.settings import SettingError, under
from cdrate.inputs.settings.section import Problem, reworded
from cdrate.inputs.settings.values import show_key
from cdrate.store.layout import Point


def check_design(design: Design, sweep: Sweep) -> None:
    given = [name for name in sweep.names if sweep.given(name)]
    with in_its_table(design, next(design.extremes())):
        check_given(given, design.meanings["method"].values(), design.axis("batch").labels != [1])
    for point in design.extremes():
        with in_its_table(design, point):
            design.algorithm(point).check(design.model, design.truths[point["truth"]], point["n"])
    for label, kernel in design.kernels.items():
        name = f".{show_key(label)}" if len(design.kernels) > 1 else ""
        with under(sweep.key("kernel") + name):
            design.population.check_kernel(kernel)
    if design.theory.diagnose:
        _check_diagnosis(design)


def in_its_table(design: Design, point: Point) -> AbstractContextManager[None]:
    """Name a wrong setting as this study writes it."""

    def addressed(key: str, problem: str) -> Problem:
        name, dot, rest = key.partition(".")
        table = "grid" if design.axis(name or "n").shown else "cd"
        place = (
            f"schedules.{show_key(point['schedule'])}" if name == "schedule" else f"{table}.{name}"
        )
        truth = f"at the truth {point['truth']!r}, " * (design.population.swept and name == "steps")
        return place + dot + rest, truth + problem

    return reworded(addressed)


def _check_diagnosis(design: Design) -> None:
    model = design.model
    small = (
        model.tables.state_count is not None
        and model.tables.state_count * model.dimension <= MAX_TABLE_ENTRIES
    )
    for met, need in (
        (small, f"a discrete model with states times parameters of at most {MAX_TABLE_ENTRIES:,}"),
        (all(map(design.has_matrices, design.kernels)), "kernels that offer their matrices"),
        (design.axis("radius").labels != [None], "a radius under [cd]"),
        (
            all(method.is_in_the_theorem for method in design.meanings["method"].values()),
            'method = "cd"',
        ),
        (all(each.is_plain for each in design.meanings["optimizer"].values()), 'optimizer = "sgd"'),
        (design.cd.limits, "limits = true"),
        (not design.has_targets, "data from the model, and kernels that leave its law invariant"),
    ):
        if not met:
            raise SettingError(
                "theory.diagnose", f"it needs {need}; provide that, or remove diagnose"
            )
