"""The tables of a study of SPD's rate: [data], [model], [grid], [methods] and [training]."""

from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from cdrate.boltzmann.machines.enumerated import MAX_HIDDEN_UNITS
from cdrate.experiments.grid import Seeds, check_size, counts_up_to, named, seed_axis, seeds_json
from cdrate.experiments.kind import Reading
from cdrate.experiments.machines.spd_rate.experiment import NoisySpd, SpdRateExperiment
from cdrate.experiments.machines.training.reader import machine_and_data
from cdrate.inputs.settings import Section, SettingError, Tables, section_in
from cdrate.inputs.settings.values import NonNegative
from cdrate.store.layout import Axis


class SpdGrid(Section):
    seeds: Seeds = Field(examples=["seeds = 20"])


class SpdSection(Section):
    M: Annotated[list[int], counts_up_to(10**7)] = Field(examples=["M = [100, 1000, 10000]"])
    l2: NonNegative = 0.0


def read(tables: Tables, root_seed: int, folder: Path) -> Reading:
    grid = section_in(tables, "grid", SpdGrid)
    training = section_in(tables, "training", SpdSection)
    methods = named(tables, "methods", NoisySpd.parse)
    definitions = {label: method.significant() for label, method in methods.items()}
    axes = (
        Axis("method", "setting of SPD", list(methods), definitions=definitions),
        seed_axis(grid.seeds),
    )
    check_size(axes)
    sizes, data, resolved = machine_and_data(tables, folder)
    if data.rows("validation"):
        raise SettingError("data.validation", "this study tunes nothing; remove the key")
    if len(sizes) > 2 or sizes[1] > MAX_HIDDEN_UNITS:
        raise SettingError(
            "model.hidden",
            f"exact gradients need an RBM; use one of up to {MAX_HIDDEN_UNITS} units",
        )
    resolved |= {
        "grid": {"seeds": seeds_json(grid.seeds)},
        "methods": definitions,
        "training": dict(training),
    }
    return Reading(
        partial(SpdRateExperiment, root_seed, data, sizes, training.l2, methods, axes, training.M),
        resolved,
    )
