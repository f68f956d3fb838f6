"""A cell's dataset. Every kind that draws from a family reads [model] and [truths] here, and gets the same data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from cdrate.cd.algorithm import Algorithm
from cdrate.cd.choosing import choose_run
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.schedules import Power
from cdrate.experiments.grid import named
from cdrate.experiments.parametric.mixing import DATASET_SOURCE, MIXING_Z
from cdrate.families import Dataset, FamilyModel, Sampler
from cdrate.families.dataset import SOURCES
from cdrate.families.divergences import Classes
from cdrate.families.outside import OutsideLaw
from cdrate.families.reading import MAX_THETA, parse_model, parse_truth, parse_vector
from cdrate.families.sampling import UPDATE_NANOSECONDS
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import digest, stream
from cdrate.inference.likelihood import closest_point
from cdrate.inputs.code.usercode import is_own_code
from cdrate.inputs.settings import SettingError, Tables, under
from cdrate.inputs.settings.section import table_in, take
from cdrate.inputs.settings.values import in_range
from cdrate.kernels import MarkovKernel
from cdrate.kernels.invariance import check_invariance
from cdrate.store.code import keyed_as_stored
from cdrate.store.layout import Axis, Layout, Point, Values, Variable

MOST_PILOTED_SITES = 1024
A = TypeVar("A", bound=Algorithm)
CHOICE_DIGITS = 16
USUAL_SWEEPS = 64  # for one datum
MOST_STORED_STATISTICS = 2**14
THETA_TRUE = Variable("theta_true", "true parameter", ("param",))
DELTA_TARGET = Variable(
    "delta_target", "distance of the final estimate from its own target at n = infinity"
)
WARNING = Variable("warning", "what a function of the user's warned of", dtype="str")
SAMPLED = (
    Variable(DATASET_SOURCE, "how the dataset was drawn", dtype="int8", flags=SOURCES),
    MIXING_Z,
)


@dataclass(eq=False)
class Population:
    """The laws that a study's data come from. A dataset depends on the root seed, its law, n and its seed alone."""

    model: FamilyModel
    truths: dict[str, Floats]
    swept: bool  # whether the study names its truths
    root_seed: int
    outside: OutsideLaw | None = None  # the data's law, where it is not the model's
    # Filled on the driver, so that workers do not repeat the pilots.
    samplers: dict[str, Sampler] = field(default_factory=dict)
    choices: Tables = field(default_factory=dict)  # as in a layout
    search_start: Floats | None = None  # for the closest point, where the study gives one

    @classmethod
    def read(cls, tables: Tables, root_seed: int, folder: Path) -> Self:
        entries = table_in(tables, "model")
        with under("model.beta"):
            beta = as_beta(entries.pop("beta")) if "beta" in entries else None
        with under("model"):
            model = parse_model(entries, folder)
        if "data" in tables:
            return cls._outside(tables, model, root_seed, folder)

        def parse(given: object) -> Floats:
            return parse_truth(
                given if beta is None else beta * parse_vector(given, model) + 0.0, model
            )

        if "truths" in tables:
            if "theta" in entries:
                raise SettingError("model.theta", "[truths] is given too; keep one of the two")
            return cls(model, named(tables, "truths", parse), swept=True, root_seed=root_seed)
        with under("model"):
            theta = take(entries, "theta", f"theta = [...] with {model.dimension} values")
            with under("theta"):
                truths = {"theta": parse(theta)}
        return cls(model, truths, swept=False, root_seed=root_seed)

    @classmethod
    def _outside(cls, tables: Tables, model: FamilyModel, root_seed: int, folder: Path) -> Self:
        """With hidden units the closest point is a local one, and theta says where its search starts."""
        entries = table_in(tables, "model")
        has_a_start = bool(model.latent) and "theta" in entries
        for key, is_given in (
            ("model.theta", "theta" in entries and not has_a_start),
            ("model.beta", "beta" in entries),
            ("truths", "truths" in tables),
        ):
            if is_given:
                raise SettingError(
                    key,
                    "with [data], the truth is the model's closest point to that law; remove this",
                )
        with under("model.theta"):
            start = parse_vector(entries["theta"], model) if has_a_start else None
        given = table_in(tables, "data")
        with under("data"):
            outside = OutsideLaw.read(given, model, folder)
            truth = closest_point(
                model, outside.points, model.default_start if start is None else start
            )
        return cls(model, {"theta": truth}, False, root_seed, outside, search_start=start)

    @cached_property
    def fixed(self) -> Tables:
        """Its part of a layout's fixed values."""
        data: Tables = {"data": self.outside.identity} if self.outside else {}
        if self.search_start is not None:
            data["search_start"] = self.search_start.tolist()
        return {"root_seed": self.root_seed, "model": self.model.identity(), **data}

    @property
    def axis(self) -> Axis:
        definitions = {label: theta.tolist() for label, theta in self.truths.items()}
        return Axis(
            "truth", "true parameter", list(self.truths), self.swept, definitions, key="model.theta"
        )

    def layout(
        self, kind: str, numerics: int, axes: tuple[Axis, ...], variables: tuple[Variable, ...]
    ) -> Layout:
        inner = (Axis("param", "parameter", self.model.param_names),)
        truths = {"truth": THETA_TRUE}
        return Layout(
            kind, numerics, self.fixed, axes, inner, variables, truths, choices=dict(self.choices)
        )

    @property
    def resolved(self) -> Tables:
        return model_tables(self.fixed, self.axis.definitions, self.swept)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """What a cell records of its dataset, where that may not be exact."""
        return SAMPLED if self.model.finite and not self.model.tables.enumerable else ()

    def values(self, dataset: Dataset) -> Values:
        if not self.variables:
            return {}
        return {DATASET_SOURCE: SOURCES.index(dataset.source), MIXING_Z.name: dataset.mixing_z}

    def sampler(self, truth: str) -> Sampler:
        if truth not in self.samplers:
            theta = self.truths[truth]
            self.samplers[truth] = (
                Sampler(self.model, theta, self.outside)
                if self.outside
                else Sampler.choose(self.model, theta)
            )
        return self.samplers[truth]

    @property
    def has_long_pilots(self) -> bool:
        """Whether choosing a sampler can take minutes, so that theory and forecasts do without it."""
        return (
            bool(self.model.finite)
            and not self.outside
            and self.model.site_count > MOST_PILOTED_SITES
        )

    def drawing_nanoseconds(self, truth: str, n: int) -> float:
        """Return the rough cost of a dataset. Counts of states cost next to nothing."""
        if self.model.tables.enumerable:
            return 0.0
        if self.has_long_pilots:
            return n * UPDATE_NANOSECONDS * self.model.site_count * USUAL_SWEEPS
        return n * self.sampler(truth).nanoseconds_a_datum

    def warnings(self) -> list[str]:
        """Of the laws that no sampler is known to follow."""
        return [
            f"{f'truth={truth}: ' if self.swept else ''}chains do not mix on this model, and tempering "
            "could not weigh its modes, so datasets may not follow it; use a smaller or weaker model"
            for truth in self.truths
            if self.sampler(truth).in_doubt
        ]

    def check_kernel(self, kernel: MarkovKernel) -> None:
        """Test a user's transition at the first and the last truth."""
        if not kernel.callbacks:
            return
        labels = list(self.truths)
        for truth in dict.fromkeys([labels[0], labels[-1]]):
            check_invariance(kernel, self.sampler(truth))

    def for_losses(self) -> Tables:
        """A store holds no code, so for losses between laws it keeps the classes of a user's family."""
        if not is_own_code(self.fixed["model"]) or self.model.tables.smallest is None:
            return {}
        classes = Classes.of(self.model.tables.smallest)
        if classes.phi.size > MOST_STORED_STATISTICS:
            return {}
        return {"classes": {"phi": classes.phi, "log_carrier": classes.log_carrier}}

    def settled(self, algorithm: A, truth: str, n: int) -> A:
        """Return the algorithm with any open run chosen, or as it was chosen before."""
        if not algorithm.is_open:
            return algorithm
        key = digest(
            self.fixed,
            None if self.outside else self.truths[truth].tolist(),
            n,
            algorithm.described(),
        )[:CHOICE_DIGITS]
        if key not in self.choices:
            run = choose_run(algorithm, self.sampler(truth), n)
            schedule = None if algorithm.schedule else run.schedule.significant()
            self.choices[key] = {"steps": run.steps, "schedule": schedule}
        choice = self.choices[key]
        return algorithm.closed(choice["steps"], algorithm.schedule or Power(**choice["schedule"]))

    def run_settings(self, algorithm: Algorithm, truth: str, n: int) -> RunSettings:
        settled = self.settled(algorithm, truth, n)
        return settled.at(self.model, n, None if settled.schedule else self.sampler(truth))

    def key(self, truth: str, n: int, stream_code: dict[str, str]) -> str:
        """What all seeds of one law and size share. Keys of further streams can build on it."""
        if self.outside:  # models that are fitted to one law share its datasets
            return digest(
                self.root_seed, digest(keyed_as_stored(self.fixed["data"], stream_code)), n
            )
        model = keyed_as_stored(self.fixed["model"], stream_code)
        return digest(self.root_seed, model, self.truths[truth].tolist(), n)

    def draw(self, truth: str, n: int, seed: int) -> Dataset:
        return self.sampler(truth).draw(n, dataset_stream(self.key(truth, n, {}), seed))


def dataset_stream(key: str, seed: int) -> Rng:
    return stream("dataset", key, seed)


def as_beta(given: object) -> float:
    return in_range(given, least=-MAX_THETA, most=MAX_THETA) + 0.0


def model_tables(fixed: Tables, truths: Mapping[str, Any], swept: bool) -> Tables:
    """[model] with its theta, or with [truths] or [data] beside it, from a layout's fixed values."""
    model = fixed["model"]
    if "data" in fixed:
        start = {"theta": fixed["search_start"]} if "search_start" in fixed else {}
        return {"model": model | start, "data": fixed["data"]}
    if swept:
        return {"model": model, "truths": dict(truths)}
    (theta,) = truths.values()
    return {"model": model | {"theta": theta}}


def model_of_cell(layout: Layout, point: Point, parts: Iterable[object]) -> Tables:
    """Return those tables for one stored cell. `parts` are the stored forms of its other settings."""
    if any(map(is_own_code, (layout.fixed["model"], layout.fixed.get("data"), *parts))):
        raise InputError(
            "this cell uses code of its own, which a store never holds; name the study with --study"
        )
    axis = layout.axis("truth")
    return model_tables(layout.fixed, {point["truth"]: axis.meaning(point["truth"])}, axis.shown)
