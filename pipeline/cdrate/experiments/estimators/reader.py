"""From the tables of a study of rival estimators to its experiment, and back."""

from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from cdrate.cd.building_blocks import public_model
from cdrate.cd.estimator import ContrastiveDivergence
from cdrate.cd.rivals import parse_estimator
from cdrate.engine.experiment import Experiment
from cdrate.engine.warm import warm_process
from cdrate.experiments.estimators.experiment import AnyEstimator, EstimatorsExperiment
from cdrate.experiments.estimators.own import OwnEstimator
from cdrate.experiments.estimators.predictions import predictions
from cdrate.experiments.grid import Seeds, check_size, counts_up_to, named, seed_axis, seeds_json
from cdrate.experiments.kind import Reading
from cdrate.experiments.parametric.datasets import Population, model_tables
from cdrate.families import FamilyModel
from cdrate.families.dataset import MAX_N
from cdrate.families.sampling import check_held
from cdrate.foundation.errors import InputError
from cdrate.inputs.code.usercode import is_own_code, is_reference
from cdrate.inputs.settings import Section, Tables, section_in, under
from cdrate.inputs.settings.values import show_key
from cdrate.store.layout import REASON, Axis, Layout, Point

TRIAL_DATA = 200


class EstimatorsGrid(Section):
    n: Annotated[list[int], counts_up_to(MAX_N)] = Field(examples=["n = [100, 1000, 10000]"])
    seeds: Seeds = Field(examples=["seeds = 200"])


def read(tables: Tables, root_seed: int, folder: Path) -> Reading:
    population = Population.read(tables, root_seed, folder)
    grid = section_in(tables, "grid", EstimatorsGrid)
    estimators = named(tables, "estimators", partial(_parse, model=population.model, folder=folder))
    if not population.model.tables.enumerable:
        check_held(population.model, grid.n[-1], "grid.n")
    definitions = {label: estimator.identity() for label, estimator in estimators.items()}
    axes = (
        population.axis,
        Axis("estimator", "estimator", list(estimators), definitions=definitions),
        Axis("n", "number of data", grid.n),
        seed_axis(grid.seeds),
    )
    check_size(axes)
    experiment = EstimatorsExperiment(population, estimators, axes)
    for label, estimator in estimators.items():
        with under(f"estimators.{show_key(label)}"):
            if isinstance(estimator, OwnEstimator):
                _try_own(experiment, label, grid.n)
            elif isinstance(estimator, ContrastiveDivergence):
                _try_cd(estimator, population, grid.n)
    resolved = population.resolved | {
        "grid": {"n": grid.n, "seeds": seeds_json(grid.seeds)},
        "estimators": definitions,
    }
    return Reading(
        lambda: experiment,
        resolved,
        lambda: predictions(experiment),
        population=lambda labels: population,
    )


def _parse(given: object, model: FamilyModel, folder: Path) -> AnyEstimator:
    if is_reference(given) or callable(given):
        return OwnEstimator.read(given, folder)
    return parse_estimator(given, model, folder, public_model)


def _try_cd(estimator: ContrastiveDivergence, population: Population, sizes: list[int]) -> None:
    """So that a mistake shows before any worker starts."""
    sampler = population.sampler(next(iter(population.truths)))
    for n in {sizes[0], sizes[-1]}:
        estimator.fitter(sampler, n)
    with under("kernel"):
        population.check_kernel(estimator.kernel)


def _try_own(experiment: EstimatorsExperiment, label: str, sizes: list[int]) -> None:
    truth = next(iter(experiment.population.truths))
    n = max(sizes[0], min(sizes[-1], TRIAL_DATA))
    with warm_process(experiment) as process:
        outcome = process.call(
            Experiment.attempt, {"truth": truth, "estimator": label, "n": n, "seed": 0}
        )
    error = outcome.values.get(REASON.name, "") if outcome else ""
    if error.startswith(("it returned", "it draws")):  # an exception may be one dataset's alone
        raise InputError(error)


def tables_of_cell(layout: Layout, point: Point) -> Tables:
    estimator = layout.axis("estimator").meaning(point["estimator"])
    parts = (layout.fixed["model"], layout.fixed.get("data"), estimator, *estimator.values())
    if any(map(is_own_code, parts)):
        raise InputError(
            "this cell uses code of its own, which a store never holds; name the study with --study"
        )
    truths = {point["truth"]: layout.axis("truth").meaning(point["truth"])}
    swept = [name for name in layout.dims if name not in ("truth", "estimator", "seed")]
    return model_tables(layout.fixed, truths, layout.axis("truth").shown) | {
        "grid": {name: [point[name]] for name in swept} | {"seeds": [point["seed"]]},
        "estimators": {point["estimator"]: estimator},
    }
