"""From the tables of a study of rival estimators to its experiment, and back."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from cdrate.cd.building_blocks import public_model
from cdrate.cd.estimator import ContrastiveDivergence
from cdrate.cd.rivals import parse_estimator
from cdrate.cd.run.settings import MAX_BUDGET, MAX_M
from cdrate.engine.experiment import Experiment
from cdrate.engine.warm import warm_process
from cdrate.experiments.estimators.experiment import SWEPT, EstimatorsExperiment, with_settings
from cdrate.experiments.estimators.own import OwnEstimator
from cdrate.experiments.estimators.predictions import predictions
from cdrate.experiments.grid import (
    USUAL_SEEDS,
    Seeds,
    check_size,
    counts_up_to,
    list_of,
    named,
    rows_of,
    seed_axis,
    seeds_json,
)
from cdrate.experiments.kind import Reading
from cdrate.experiments.parametric.datasets import Population, model_of_cell
from cdrate.families import FamilyModel
from cdrate.families.dataset import MAX_N
from cdrate.families.sampling import check_held
from cdrate.foundation.errors import InputError
from cdrate.inference.estimators.contract import Estimator
from cdrate.inputs.code.callbacks import Callback
from cdrate.inputs.code.usercode import is_reference
from cdrate.inputs.settings import Section, SettingError, Tables, section_in, under
from cdrate.inputs.settings.section import table_in, together
from cdrate.inputs.settings.values import as_table, in_range, show_key
from cdrate.store.layout import REASON, Axis, Layout, Point

TRIAL_DATA = 200


class EstimatorsGrid(Section):
    site_updates: Annotated[list[float], list_of(partial(in_range, least=1, most=MAX_BUDGET))] = (
        Field([])
    )
    m: Annotated[list[int], counts_up_to(MAX_M)] = Field([])
    n: Annotated[list[int], counts_up_to(MAX_N)] = Field(examples=["n = [100, 1000, 10000]"])
    seeds: Seeds = USUAL_SEEDS


def read(tables: Tables, root_seed: int, folder: Path) -> Reading:
    population, grid, _ = together(
        lambda: Population.read(tables, root_seed, folder),
        lambda: section_in(tables, "grid", EstimatorsGrid, required=False),
        lambda: table_in(tables, "estimators"),
    )
    swept = {name: getattr(grid, name) for name in SWEPT if getattr(grid, name)}
    parse = partial(_parse, model=population.model, folder=folder, swept=swept)
    estimators = named(tables, "estimators", parse)
    if not population.model.tables.enumerable:
        check_held(population.model, grid.n[-1], "grid.n")
    runs = {label for label, each in estimators.items() if isinstance(each, ContrastiveDivergence)}
    if swept and not runs:
        raise SettingError(
            f"grid.{min(swept)}", 'it is a setting of CD; add an estimator cd = "cd"'
        )
    definitions = {
        label: {key: value for key, value in each.identity().items() if key not in swept}
        for label, each in estimators.items()
    }
    axes = (
        population.axis,
        Axis("estimator", "estimator", list(estimators), definitions=definitions),
        *(Axis(name, SWEPT[name], labels) for name, labels in swept.items()),
        Axis("n", "number of data", grid.n),
        seed_axis(grid.seeds),
    )
    check_size(axes)
    experiment = EstimatorsExperiment(population, estimators, axes)
    together(*(partial(_try, experiment, label) for label in estimators))
    resolved = population.resolved | {
        "grid": swept | {"n": grid.n, "seeds": seeds_json(grid.seeds)},
        "estimators": definitions,
    }
    return Reading(lambda: experiment, resolved, lambda: predictions(experiment.settled({})))


def _parse(given: object, model: FamilyModel, folder: Path, swept: Tables) -> Estimator:
    """An entry of CD is read with the first value of each setting that [grid] sweeps."""
    if is_reference(given) or callable(given):
        return OwnEstimator(function=Callback.of(given, folder, "fit(sample, rng)"))
    entries = {"kind": given} if isinstance(given, str) else as_table(given)
    for name, values in swept.items() if entries.get("kind") == ContrastiveDivergence.kind else ():
        if name in entries:
            raise SettingError(name, "it is set under [grid] too; keep one of the two")
        entries[name] = values[0]
    return parse_estimator(entries, model, folder, public_model)


def _try(experiment: EstimatorsExperiment, label: str) -> None:
    """So that a mistake shows before any worker starts."""
    estimator, population = experiment.estimators[label], experiment.population
    ends = [
        replace(axis, labels=[axis.labels[0], axis.labels[-1]]) for axis in experiment.layout.axes
    ]
    truth = next(iter(population.truths))
    with under(f"estimators.{show_key(label)}"):
        if isinstance(estimator, OwnEstimator):
            _try_own(experiment, label)
        elif isinstance(estimator, ContrastiveDivergence):
            for row in rows_of(ends, without=("truth", "estimator", "seed")):
                at_the_end = with_settings(estimator, row)
                if estimator.is_open:
                    at_the_end.check(population.model, population.truths[truth], row["n"])
                else:
                    at_the_end.fitter(population.sampler(truth), row["n"])
            with under("kernel"):
                population.check_kernel(estimator.kernel)


def _try_own(experiment: EstimatorsExperiment, label: str) -> None:
    sizes = experiment.layout.axis("n").labels
    n = max(sizes[0], min(sizes[-1], TRIAL_DATA))
    with warm_process(experiment) as process:
        point = experiment.layout.point(0) | {"estimator": label, "n": n, "seed": 0}
        outcome = process.call(Experiment.attempt, point)
    error = outcome.values.get(REASON.name, "") if outcome else ""
    if error.startswith(("it returned", "it draws")):  # an exception may be one dataset's alone
        raise InputError(error)


def tables_of_cell(layout: Layout, point: Point) -> Tables:
    stored = layout.axis("estimator").definitions
    entries = {point["estimator"]: stored[point["estimator"]]}
    of_cd = [label for label in stored if stored[label].get("kind") == ContrastiveDivergence.kind]
    if any(map(layout.has_axis, SWEPT)) and point["estimator"] not in of_cd:
        entries[of_cd[0]] = stored[of_cd[0]]  # those settings need an entry of CD
    parts = [part for entry in entries.values() for part in (entry, *entry.values())]
    swept = [name for name in layout.dims if name not in ("truth", "estimator", "seed")]
    grid = {name: [point[name]] for name in swept} | {"seeds": [point["seed"]]}
    return model_of_cell(layout, point, parts) | {"grid": grid, "estimators": entries}
