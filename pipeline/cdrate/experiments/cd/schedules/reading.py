"""From a study's entries to models, parameters, kernels and schedules: built in, or the user's own."""

from pathlib import Path
from typing import Any

import numpy as np

from cdrate.experiments.cd.schedules import SCHEDULES
from cdrate.experiments.cd.schedules.contract import Schedule
from cdrate.experiments.cd.schedules.custom import CustomSchedule
from cdrate.families import FAMILIES
from cdrate.families.contract import DiscreteModel, Model
from cdrate.families.custom import CustomModel, Family
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream
from cdrate.inputs.settings import (
    Positive,
    Section,
    Seed,
    SettingError,
    as_flag,
    as_list,
    as_real,
    as_table,
    check_keys,
    choose,
    show,
    take,
    under,
)
from cdrate.inputs.usercode import is_reference, load_reference
from cdrate.kernels import KERNELS, AnyKernel
from cdrate.kernels.matrix import MatrixKernel

MAX_THETA = 1e6


class RandomTheta(Section):
    seed: Seed
    scale: Positive


def parse_model(entries: dict[str, Any], folder: Path) -> Model:
    """`entries` is the [model] table; its theta is left for `parse_vector`."""
    family = take(entries, "family", 'family = "fvbm"')
    with under("family"):
        if is_reference(family) and not isinstance(family := load_reference(family, folder), Family):
            raise InputError("that object is not a cdrate.Family; define it as cdrate.Family(sites, values, phi)")
        kind = CustomModel if isinstance(family, Family) else choose(family, FAMILIES)
    check_keys(entries, ["theta", *(() if kind is CustomModel else kind.model_fields)])
    if kind is CustomModel:
        with under("family"):
            return CustomModel.checked(family)
    return kind.parse({key: value for key, value in entries.items() if key != "theta"})


def parse_vector(given: object, model: Model) -> Floats:
    if isinstance(given, dict):
        drawn = RandomTheta.parse(given)
        # Rounded, so that the stored study is short, and the same on every machine.
        given = stream("theta", drawn.seed).normal(0, drawn.scale, model.dimension).round(6)
    vector = np.array([as_real(value) for value in as_list(given)])
    if len(vector) != model.dimension:
        names = ", ".join(model.param_names[:6]) + (", ..." if model.dimension > 6 else "")
        raise InputError(f"has {len(vector)} values, but this model has {model.dimension} parameters; give ({names})")
    if np.abs(vector).max() > MAX_THETA:
        raise InputError(f"a value is past the limit; keep each within {MAX_THETA:g} of zero")
    return vector


def parse_kernel(given: Any, model: Model, folder: Path) -> AnyKernel:
    if is_reference(given):
        return MatrixKernel.checked(given.rpartition(":")[2], _function(given, folder), model)
    if callable(given):
        return MatrixKernel.checked(getattr(given, "__name__", "custom"), given, model)
    kernel = choose(given, KERNELS)
    if kernel.metropolis and not isinstance(model, DiscreteModel):
        raise InputError('metropolis needs discrete sites; use "gibbs-random" or "gibbs-sweep"')
    return kernel


def parse_schedule(given: Any, folder: Path) -> Schedule | None:
    """None stands for { auto = true }."""
    if is_reference(given) or callable(given):
        return CustomSchedule.of(_function(given, folder))
    if not isinstance(given, dict):
        raise InputError(
            f'{show(given)} is not a schedule; write {{ eta0 = 1.0 }}, {{ auto = true }} or "file.py:name"'
        )
    entries = as_table(given)
    with under("auto"):
        if as_flag(entries.pop("auto", False)):
            if entries:
                raise InputError("an automatic schedule takes no other keys; remove them, or remove auto")
            return None
    with under("kind"):
        kind = choose(entries.pop("kind", "power"), SCHEDULES)
    check_keys(entries, [*kind.model_fields, "kind", "auto"])
    return kind.parse(entries)


def check_steps(schedule: Schedule, horizon: int, burn_in: int) -> None:
    """The first steps and a spread of later ones. A user's function is checked again at every step of a run."""
    t = np.unique(np.r_[1 : min(horizon, 4096) + 1, np.geomspace(1, horizon, 200).round(), max(burn_in, 1)])
    with np.errstate(all="ignore"):
        rates = schedule.rates(t.astype(float))
    for at in np.flatnonzero(~np.isfinite(rates))[:1]:
        raise SettingError("", f"the step at t = {t[at]:.0f} is infinite; lower eta0 or raise the offset")
    if not rates[t == max(burn_in, 1)][0] > 0:
        raise SettingError("", "the step is zero at the burn-in, so nothing can be averaged; make it decay more slowly")


def _function(given: Any, folder: Path) -> Any:
    function = load_reference(given, folder) if isinstance(given, str) else given
    if not callable(function):
        raise InputError(f"{show(given)} is not a function; name one")
    return function
