"""The tables of a training study: [data], [model], [grid], [methods], [training] and [evaluation]."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import model_validator

from cdrate.experiments.boltzmann.machines.likelihood import Evaluator
from cdrate.experiments.boltzmann.machines.network import parameter_count
from cdrate.experiments.boltzmann.training.experiment import TrainingExperiment
from cdrate.experiments.boltzmann.training.methods import OPTIMIZERS, Method
from cdrate.experiments.grid import Declared, Sweepable, check_size, named, section, seed_axis, seeds_json
from cdrate.foundation.errors import InputError
from cdrate.inputs.bits import Bits, DataSection
from cdrate.inputs.settings import (
    Flag,
    Listed,
    Section,
    SettingError,
    as_table,
    as_whole,
    check_keys,
    choose,
    in_range,
    one_of,
    take,
    under,
    whole,
    word,
)
from cdrate.store.layout import Axis, Layout, Point

TABLES = ("data", "model", "grid", "methods", "training", "evaluation")
MAX_EPOCHS = 10**6
MAX_PARAMETERS = 5 * 10**7
MAX_CHAIN_UNITS = 10**8
SETTINGS: Declared = {
    "init": ("start of the visible biases", "marginals", partial(word, options=("marginals", "zeros"))),
    "batch": ("data in a batch, and persistent chains", 32, partial(as_whole, low=1, high=10**5)),
    "k": ("Gibbs sweeps an update", 1, partial(as_whole, low=1, high=10**5)),
    "l2": ("weight penalty", 0.0, partial(in_range, least=0)),
    "mean_field": ("mean-field iterations", 10, partial(as_whole, low=1, high=10**4)),
}


class MachineSection(Section):
    family: Annotated[str, one_of("rbm", "dbm")]
    hidden: Annotated[tuple[Annotated[int, whole(1, 10**5)], ...], Listed]

    @model_validator(mode="after")
    def _depth_fits_the_family(self) -> Self:
        if (len(self.hidden) == 1) != (self.family == "rbm") or len(self.hidden) > 100:
            raise SettingError("hidden", 'an "rbm" has one hidden layer, and a "dbm" from 2 to 100; change either key')
        return self


class EvaluationSection(Section):
    epochs: Annotated[tuple[Annotated[int, whole(0, MAX_EPOCHS)], ...], Listed] | None = None
    every: Annotated[int, whole(1, MAX_EPOCHS)] | None = None
    exact: Flag = True
    particles: Annotated[int, whole(2, 10**5)] | None = None
    temperatures: Annotated[int, whole(100, 10**7)] | None = None

    def chosen(self, last: int) -> list[int]:
        """By default 0, 1, 2, 5, 10, 20, 50, .... The last epoch is always among them."""
        epochs = {*(self.epochs or ()), *(range(0, last, self.every) if self.every else ())}
        if self.epochs is None and self.every is None:
            epochs = {0, *(step * 10**power for step in (1, 2, 5) for power in range(6))}
        return sorted({epoch for epoch in epochs if epoch < last} | {last})


def parse_method(given: object) -> Method:
    entries = as_table(given)
    name = take(entries, "optimizer", 'optimizer = "adaspd"')
    with under("optimizer"):
        kind = choose(name, OPTIMIZERS)
    return kind.parse(entries)


def machine_and_data(table: dict[str, Any], folder: Path) -> tuple[tuple[int, ...], Bits, dict[str, Any]]:
    """The layers' sizes, the data, and both tables resolved. Call it last: it may have to download."""
    model_entries, data_entries = section(table, "model"), section(table, "data")
    with under("model"):
        machine = MachineSection.parse(model_entries)
    with under("data"):
        source = DataSection.parse(data_entries)
        data = source.load(folder)
    sizes = (data.width, *machine.hidden)
    if parameter_count(sizes) > MAX_PARAMETERS:
        raise SettingError("model.hidden", f"past the limit of {MAX_PARAMETERS:,} parameters; use smaller layers")
    resolved = source.model_dump(mode="json", exclude_unset=True)
    for key in {"path", "test_path"} & set(resolved):
        resolved[key] = str((folder / Path(resolved[key]).expanduser()).absolute())
    return sizes, data, {"data": resolved, "model": machine.model_dump(mode="json")}


def build(table: dict[str, Any], root_seed: int, folder: Path) -> tuple[TrainingExperiment, dict[str, Any]]:
    grid, training = section(table, "grid"), section(table, "training")
    with under("training"):
        check_keys(training, [*SETTINGS, "epochs", "checkpoint_seconds"])
        given = take(training, "epochs", "epochs = 50")
        with under("epochs"):
            epochs = as_whole(given, 1, MAX_EPOCHS)
        with under("checkpoint_seconds"):
            leg_seconds = in_range(training.get("checkpoint_seconds", 60), least=0)
    with under("grid"):
        check_keys(grid, [*SETTINGS, "seeds"])
        seeds = take(grid, "seeds", "seeds = 3")
    methods, settings = named(table, "methods", parse_method), Sweepable("training", training, grid, SETTINGS)
    definitions = {label: method.identity() for label, method in methods.items()}
    swept = [settings.axis(name) for name in SETTINGS]
    axes = (*swept, Axis("method", "training method", list(methods), definitions=definitions), seed_axis(seeds))
    check_size(axes)
    with under("evaluation"):
        evaluation = EvaluationSection.parse(table.get("evaluation", {}))
    sizes, data, resolved = machine_and_data(table, folder)
    for label, method in methods.items():
        if method.importance_samples and len(sizes) == 2:
            raise SettingError(f"methods.{label}.importance_samples", "an RBM's posterior is exact; remove this key")
    with under(settings.key("batch")):
        if settings.axis("batch").labels[-1] * sum(sizes) > MAX_CHAIN_UNITS:
            raise InputError(f"the chains would pass the limit of {MAX_CHAIN_UNITS:,} units; use a smaller batch")
    evaluator = Evaluator(sizes, evaluation.exact, evaluation.particles, evaluation.temperatures)
    return TrainingExperiment(
        root_seed, data, evaluator, methods, axes, evaluation.chosen(epochs), leg_seconds
    ), resolved | {
        "grid": {axis.name: list(axis.labels) for axis in swept if axis.shown} | {"seeds": seeds_json(axes[-1])},
        "methods": definitions,
        "training": {"epochs": epochs} | {axis.name: axis.labels[0] for axis in swept if not axis.shown},
        "evaluation": evaluation.model_dump(mode="json", exclude_none=True),
    }


def tables_of_cell(layout: Layout, resolved: dict[str, Any], point: Point) -> dict[str, Any]:
    return {name: resolved[name] for name in ("data", "model", "evaluation")} | {
        "grid": {name: [point[name]] for name in SETTINGS if name in layout.dims} | {"seeds": [point["seed"]]},
        "methods": {point["method"]: layout.axis("method").definitions[point["method"]]},
        "training": {name: point[name] for name in SETTINGS if name not in layout.dims}
        | {"epochs": resolved["training"]["epochs"]},
    }
