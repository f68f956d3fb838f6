"""The tables of a training study: [data], [model], [grid], [methods], [training] and [evaluation]."""

from functools import partial
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from cdrate.boltzmann.backends.devices import Device
from cdrate.boltzmann.machines.likelihood import Evaluator, ParticleCount, TemperatureCount
from cdrate.boltzmann.machines.network import parameter_count
from cdrate.boltzmann.methods import OPTIMIZERS, Method
from cdrate.experiments.grid import Seeds, Sweep, check_size, named, seed_axis, seeds_json
from cdrate.experiments.kind import Reading
from cdrate.experiments.machines.training.experiment import TrainingExperiment
from cdrate.foundation.errors import InputError
from cdrate.inputs.data.bits import Bits, DataSection
from cdrate.inputs.settings import (
    Flag,
    Section,
    SettingError,
    Tables,
    one_of,
    section_in,
    under,
    whole,
)
from cdrate.inputs.settings.section import parse_tagged, table_in
from cdrate.inputs.settings.values import Listed, NonNegative, as_list, as_real, as_whole, is_list
from cdrate.store.layout import Axis

MAX_EPOCHS = 10**6
MAX_LAYERS = 100
MAX_PARAMETERS = 5 * 10**7
MAX_CHAIN_UNITS = 10**8


class SweptTraining(Section):
    """Keys of [training] that may move to [grid]. Their order is that of a store's dimensions."""

    init: Annotated[str, one_of("marginals", "zeros")] = Field(
        "marginals", description="start of the visible biases"
    )
    batch: Annotated[int, whole(1, 10**5)] = Field(
        32, description="data in a batch, and persistent chains"
    )
    k: Annotated[int, whole(1, 10**5)] = Field(1, description="Gibbs sweeps an update")
    l2: NonNegative = Field(0.0, description="weight penalty")
    mean_field: Annotated[int, whole(1, 10**4)] = Field(10, description="mean-field iterations")


class TrainingSection(Section):
    epochs: Annotated[int, whole(1, MAX_EPOCHS)] = Field(examples=["epochs = 50"])
    checkpoint_seconds: NonNegative = 60.0
    device: Device = "cpu"


class TrainingGrid(Section):
    seeds: Seeds = Field(examples=["seeds = 3"])


class MachineSection(Section):
    family: Annotated[str, one_of("rbm", "dbm")]
    hidden: Annotated[tuple[Annotated[int, whole(1, 10**5)], ...], Listed]

    @model_validator(mode="after")
    def _depth_fits_the_family(self) -> Self:
        family = "rbm" if len(self.hidden) == 1 else "dbm"
        if family != self.family or len(self.hidden) > MAX_LAYERS:
            raise SettingError(
                "hidden",
                f'an "rbm" has one hidden layer, and a "dbm" from 2 to {MAX_LAYERS}; '
                "change either key",
            )
        return self


def _as_point(given: object) -> tuple[int, float]:
    pair = as_list(given) if is_list(given) else []
    if len(pair) != 2:
        raise InputError("give pairs of an epoch and a test value, as in [[40, -92], [80, -89]]")
    return as_whole(pair[0], 0, MAX_EPOCHS), as_real(pair[1])


PublishedPoint = Annotated[tuple[int, float], BeforeValidator(_as_point)]


class EvaluationSection(Section):
    epochs: Annotated[tuple[Annotated[int, whole(0, MAX_EPOCHS)], ...], Listed] | None = None
    every: Annotated[int, whole(1, MAX_EPOCHS)] | None = None
    exact: Flag = True
    particles: ParticleCount = None
    temperatures: TemperatureCount = None
    published: Annotated[tuple[PublishedPoint, ...], Listed] | None = None

    def chosen(self, last: int) -> list[int]:
        """By default 0, 1, 2, 5, 10, 20, 50, .... The last epoch is always among them."""
        epochs = set(self.epochs or ())
        if self.every:
            epochs |= set(range(0, last, self.every))
        if self.epochs is None and self.every is None:
            epochs = {0, *(step * 10**power for step in (1, 2, 5) for power in range(6))}
        return sorted({epoch for epoch in epochs if epoch < last} | {last})


def parse_method(given: object) -> Method:
    return parse_tagged(given, "optimizer", OPTIMIZERS, 'optimizer = "adaspd"')


def machine_and_data(tables: Tables, folder: Path) -> tuple[tuple[int, ...], Bits, Tables]:
    """The layers' sizes, the data, and both tables resolved. Call it last: it may have to download."""
    machine = section_in(tables, "model", MachineSection)
    source = section_in(tables, "data", DataSection)
    with under("data"):
        data = source.load(folder)
    sizes = (data.width, *machine.hidden)
    if parameter_count(sizes) > MAX_PARAMETERS:
        raise SettingError(
            "model.hidden", f"past the limit of {MAX_PARAMETERS:,} parameters; use smaller layers"
        )
    resolved = source.model_dump(mode="json", exclude_unset=True)
    for key in {"path", "test_path", "validation_path"} & set(resolved):
        resolved[key] = str((folder / Path(resolved[key]).expanduser()).absolute())
    return sizes, data, {"data": resolved, "model": machine.model_dump(mode="json")}


def read(tables: Tables, root_seed: int, folder: Path) -> Reading:
    sweep = Sweep(
        SweptTraining, "training", grid=table_in(tables, "grid"), fixed=table_in(tables, "training")
    )
    training = sweep.others(sweep.fixed, TrainingSection, "training")
    grid = sweep.others(sweep.grid, TrainingGrid, "grid")
    methods = named(tables, "methods", parse_method)
    definitions = {label: method.identity() for label, method in methods.items()}
    swept = [sweep.axis(name) for name in sweep.names]
    axes = (
        *swept,
        Axis("method", "training method", list(methods), definitions=definitions),
        seed_axis(grid.seeds),
    )
    check_size(axes)
    evaluation = section_in(tables, "evaluation", EvaluationSection, required=False)
    sizes, data, resolved = machine_and_data(tables, folder)
    for label, method in methods.items():
        with under(f"methods.{label}"):
            _check_depth(method, len(sizes) - 1)
    if sweep.axis("batch").labels[-1] * sum(sizes) > MAX_CHAIN_UNITS:
        raise SettingError(
            sweep.key("batch"),
            f"the chains would pass the limit of {MAX_CHAIN_UNITS:,} units; use a smaller batch",
        )
    in_grid = {axis.name: list(axis.labels) for axis in swept if axis.shown}
    fixed = {axis.name: axis.labels[0] for axis in swept if not axis.shown}
    if training.device != "cpu":
        fixed["device"] = training.device
    resolved |= {
        "grid": in_grid | {"seeds": seeds_json(grid.seeds)},
        "methods": definitions,
        "training": {"epochs": training.epochs} | fixed,
        "evaluation": evaluation.model_dump(mode="json", exclude_none=True),
    }
    build = partial(
        TrainingExperiment,
        root_seed=root_seed,
        data=data,
        evaluator=Evaluator(sizes, evaluation.exact, evaluation.particles, evaluation.temperatures),
        methods=methods,
        axes=axes,
        evaluated=evaluation.chosen(training.epochs),
        leg_seconds=training.checkpoint_seconds,
        device=training.device,
    )
    return Reading(build, resolved)


def _check_depth(method: Method, depth: int) -> None:
    if depth == 1 and method.importance_samples:
        raise SettingError("importance_samples", "an RBM's posterior is exact; remove this key")
    if depth == 1 and method.pretrain:
        raise SettingError("pretrain", "an RBM has no stack of layers; remove this key")
