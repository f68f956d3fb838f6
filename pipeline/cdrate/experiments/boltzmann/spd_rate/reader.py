"""The tables of a study of SPD's rate: [data], [model], [grid], [methods] and [training]."""

from functools import partial
from pathlib import Path
from typing import Any

from cdrate.experiments.boltzmann.machines.enumerated import MAX_HIDDEN_UNITS
from cdrate.experiments.boltzmann.spd_rate.experiment import NoisySpd, SpdRateExperiment
from cdrate.experiments.boltzmann.training.reader import machine_and_data
from cdrate.experiments.grid import check_size, named, section, seed_axis, seeds_json, values_of
from cdrate.inputs.settings import SettingError, as_whole, check_keys, in_range, take, under
from cdrate.store.layout import Axis, Layout, Point

TABLES = ("data", "model", "grid", "methods", "training")


def build(table: dict[str, Any], root_seed: int, folder: Path) -> tuple[SpdRateExperiment, dict[str, Any]]:
    grid, training = section(table, "grid"), section(table, "training")
    with under("grid"):
        check_keys(grid, ["seeds"])
        seeds = take(grid, "seeds", "seeds = 20")
    with under("training"):
        check_keys(training, ["M", "l2"])
        given = take(training, "M", "M = [100, 1000, 10000]")
        with under("M"):
            horizons = sorted(values_of(given, partial(as_whole, low=1, high=10**7)))
        with under("l2"):
            l2 = in_range(training.get("l2", 0), least=0)
    methods = named(table, "methods", NoisySpd.parse)
    definitions = {label: dict(method) for label, method in methods.items()}
    check_size(axes := (Axis("method", "setting of SPD", list(methods), definitions=definitions), seed_axis(seeds)))
    sizes, data, resolved = machine_and_data(table, folder)
    if len(sizes) > 2 or sizes[1] > MAX_HIDDEN_UNITS:
        raise SettingError("model.hidden", f"exact gradients need an RBM; use one of up to {MAX_HIDDEN_UNITS} units")
    resolved |= {"grid": {"seeds": seeds_json(axes[1])}, "methods": definitions, "training": {"M": horizons, "l2": l2}}
    return SpdRateExperiment(root_seed, data, sizes, l2, methods, axes, horizons), resolved


def tables_of_cell(layout: Layout, resolved: dict[str, Any], point: Point) -> dict[str, Any]:
    method = {point["method"]: layout.axis("method").definitions[point["method"]]}
    own = {"grid": {"seeds": [point["seed"]]}, "methods": method}
    return {name: resolved[name] for name in ("data", "model", "training")} | own
