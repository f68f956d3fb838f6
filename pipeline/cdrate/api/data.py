"""`dataset`: the data behind a cell."""

from pathlib import Path
from typing import Any, cast

from cdrate.experiments.parametric.datasets import Population, model_tables
from cdrate.experiments.parametric.experiment import ParametricExperiment
from cdrate.experiments.parametric.kind import ParametricKind
from cdrate.experiments.parametric.sizes import SizedExperiment
from cdrate.experiments.registry import stored_kind
from cdrate.experiments.study import ParsedStudy, Study, parsed
from cdrate.families.dataset import MAX_N
from cdrate.families.reading import swept_keys
from cdrate.families.sample import Sample, as_sample
from cdrate.families.sampling import check_held
from cdrate.foundation.errors import InputError
from cdrate.foundation.folders import PathLike
from cdrate.inputs.code.usercode import is_own_code, without_code
from cdrate.inputs.settings import SettingError, under
from cdrate.inputs.settings.section import check_keys
from cdrate.inputs.settings.values import as_seed, as_whole
from cdrate.store.layout import Layout, Point
from cdrate.store.migrations import check_datasets
from cdrate.store.reader import open_cells

NO_DATASETS = "this kind of study draws no datasets from a family"


def dataset(source: Study | PathLike, *, n: int, seed: int, **labels: Any) -> Sample:
    """Draw a cell's dataset again. A store keeps none, as each follows from the study and its seed.

    Args:
        source: A `Study`, a study file, or a store. A family of your own needs its study.
        n: The sample size.
        seed: The seed.
        **labels: The `truth`, `beta` and the model's size, where those are swept. The data do not depend on
            any other dimension, so its label may be left out.

    Returns:
        The `states`, one row of site values each, and their `counts`, which sum to n.
    """
    with under("n"):
        n = as_whole(n, 1, MAX_N)
    with under("seed"):
        seed = as_seed(seed)
    is_study = isinstance(source, Study) or Path(source).expanduser().is_file()
    population, truth = _of_study(parsed(source), labels) if is_study else _of_store(source, labels)
    if population.model.tables.smallest is None:
        check_held(population.model, n, "n")
    return as_sample(population.model, population.draw(truth, n, seed))


def _of_study(study: ParsedStudy, labels: Point) -> tuple[Population, str]:
    if not isinstance(study.kind, ParametricKind):
        raise InputError(f"{study.source}: {NO_DATASETS}")
    experiment = cast(ParametricExperiment, study.experiment())
    point = _deciding_labels(experiment.layout, labels)
    if isinstance(experiment, SizedExperiment):
        experiment = experiment.part(point)
    return experiment.population, point["truth"]


def _of_store(store: Any, labels: Point) -> tuple[Population, str]:
    layout = open_cells(store).layout
    if not isinstance(stored_kind(layout.experiment), ParametricKind):
        raise InputError(f"{store}: {NO_DATASETS}")
    if is_own_code(layout.fixed["model"]) or is_own_code(layout.fixed.get("data")):
        raise InputError(
            f"{store}: its family is code of your own, which a store never holds; pass the study"
        )
    point = _deciding_labels(layout, labels)
    truth = point.pop("truth")
    fixed = layout.fixed | {"model": layout.fixed["model"] | point}
    tables = model_tables(
        fixed, {truth: layout.axis("truth").meaning(truth)}, layout.axis("truth").shown
    )
    population = Population.read(without_code(tables), layout.fixed["root_seed"], Path())
    check_datasets(layout, population.sampler(truth).source)
    return population, truth


def _deciding_labels(layout: Layout, labels: Point) -> Point:
    check_keys(labels, [name for name in layout.dims if name not in ("n", "seed")])
    point = {}
    for name in ("truth", *filter(layout.has_axis, swept_keys(layout.fixed["model"]))):
        options = layout.axis(name).labels
        label = labels.get(name, options[0] if len(options) == 1 else None)
        if label not in options:
            listed = ", ".join(map(str, options))
            raise SettingError(name, f"the data depend on it; give one of: {listed}")
        point[name] = options[list(options).index(label)]
    return point
