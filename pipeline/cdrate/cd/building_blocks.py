"""`Model`: the studies' own samplers, kernels and estimators, for use in a user's code."""

import functools
import json
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cdrate.cd.estimator import ContrastiveDivergence
from cdrate.cd.rivals import parse_estimator
from cdrate.cd.run.counts import moved_counts
from cdrate.cd.run.gradients import moved_by_factors
from cdrate.cd.run.settings import MAX_M
from cdrate.families import Dataset, Estimate, FamilyModel, Sampler
from cdrate.families.dataset import MAX_N
from cdrate.families.estimates import NO_FORMULA, TOO_LARGE
from cdrate.families.outside import OutsideLaw
from cdrate.families.reading import (
    as_estimate,
    in_parameter_order,
    parameters_text,
    parse_model,
    parse_truth,
)
from cdrate.families.sample import Sample, as_sample, as_states, site_values, tallied
from cdrate.families.sampling import check_held
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.errors import InputError
from cdrate.foundation.normal import MIXING_LIMIT
from cdrate.foundation.streams import digest, stream
from cdrate.inference.estimators.contract import Estimator
from cdrate.inference.estimators.own_equation import pilot_estimate
from cdrate.inference.reasons import REASONS
from cdrate.inputs.code.callbacks import frozen, isolated
from cdrate.inputs.code.fingerprint import Fingerprint
from cdrate.inputs.code.usercode import (
    behaviour_digest,
    is_reference,
    load_function,
    load_reference,
)
from cdrate.inputs.settings import SettingError, Tables, show, under
from cdrate.inputs.settings.rules import at_size
from cdrate.inputs.settings.values import as_array, as_whole
from cdrate.kernels import MarkovKernel
from cdrate.kernels.reading import parse_kernel
from cdrate.kernels.transition import Kernel, OwnKernel

DATA_A_STATE = 2  # with more than these, moving the counts is quicker than moving each datum
NEEDS_MEANS = "needs a model whose states can be enumerated, or a continuous one with exact means"
KEPT = 32  # a process keeps the latest so many families, and as many of their samplers and so on
T = TypeVar("T")


class Model:
    """A family of laws, with the samplers, kernels and estimators that studies use.

    States are site values, one row a datum. Set-up is done once in a process, however many `Model`s
    ask for it, and a study's function may capture one.

    Args:
        family: A family's name, a `Family` or `ContinuousFamily`, or "file.py:name".
        **keys: The other keys of a study's [model] table, without theta.
    """

    __module__ = "cdrate"  # so that pickles and hashes hold its public name
    _kernel: MarkovKernel | None = None  # the study's, in the model that a user's method is given

    def __init__(self, family: Any, **keys: Any) -> None:
        if "theta" in keys:
            raise SettingError("theta", "a Model holds no parameter; pass it to `sample` or `move`")
        with under("family"):
            own = load_reference(family, Path()) if is_reference(family) else family
        self._entries = {"family": own, **keys}
        if isinstance(own, str):
            self._entries = parse_model(self._entries, Path()).identity()
        self._family  # noqa: B018 - so that a mistake shows here

    @classmethod
    def _of_a_study(cls, family: FamilyModel, kernel: MarkovKernel) -> Self:
        """Return the model that a user's method is given, whose usual kernel is the study's."""
        model = cls.__new__(cls)
        vars(model).update(_entries=family.identity(), _kernel=kernel, _family=family)
        return model

    def __getstate__(self) -> Tables:
        return self._entries

    def __setstate__(self, entries: Tables) -> None:
        self._entries = entries

    def __repr__(self) -> str:
        keys = ", ".join(f"{key}={show(value)}" for key, value in self._family.identity().items())
        return f"cdrate.Model({keys})"

    @functools.cached_property
    def _family(self) -> FamilyModel:
        entries = self._entries
        is_built_in = isinstance(entries["family"], str)
        key = digest(entries if is_built_in else Fingerprint((entries,), Path()).parts)  # type: ignore[arg-type]
        return _kept_family(_SetUp(key, lambda: parse_model(entries, Path())))

    def _once(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return what `build` gives. Models of one family share it, under this key."""
        return _kept(_SetUp((id(self._family), key), build))

    @property
    def names(self) -> list[str]:
        """The names of the parameters, in the order of theta."""
        return list(self._family.param_names)

    def statistics(self, states: ArrayLike | Sample, theta: ArrayLike | None = None) -> Floats:
        """Compute the sufficient statistics phi.

        Args:
            states: Site values, one row a datum; or a `Sample`, whose `states` are meant.
            theta: Only for "rbm", whose statistics are means over its hidden units at this parameter.

        Returns:
            A row for each state, and a column for each parameter.
        """
        with under("states"):
            rows = self._dataset(states).states
        family = self._family
        phi = (
            family.statistics(rows) if theta is None else family.features(self._theta(theta), rows)
        )
        return np.array(phi, dtype=float)

    def sample(self, theta: ArrayLike, n: int, rng: Rng | int) -> Sample:
        """Draw independent data, as a study draws its datasets.

        Args:
            theta: The parameter.
            n: How many data.
            rng: A NumPy generator, or a seed.

        Returns:
            The data. Where the states can be enumerated they are counted, at a cost free of n.
        """
        family = self._family
        at = self._theta(theta)
        with under("n"):
            n = as_whole(n, 1, MAX_N)
            if family.tables.smallest is None:
                check_held(family, n)
        with under("theta"):
            key = ("sampler", *at.tolist())
            sampler = self._once(key, lambda: Sampler.choose(family, parse_truth(at, family)))
        dataset = sampler.draw(n, _generator(rng))
        # Twice the limit, as one sample in many thousands passes that by chance.
        if dataset.mixing_z > 2 * MIXING_LIMIT:
            raise InputError(
                "chains failed their mixing check at this theta, so a sample would not follow the model; "
                "use a smaller model or weaker couplings"
            )
        return as_sample(family, dataset)

    def move(
        self, theta: ArrayLike, states: Any, rng: Rng | int, kernel: Any = None, m: int = 1
    ) -> Any:
        """Make m transitions from each datum.

        Args:
            theta: The parameter.
            states: Site values, one row a datum; or a `Sample`. They are left unchanged.
            rng: A NumPy generator, or a seed.
            kernel: A kernel as a study names it, or a `Kernel`. By default "gibbs-random", or
                "gibbs-block" for "rbm". In the model that a method of your own is given, the default
                is the study's kernel.
            m: How many transitions.

        Returns:
            The new states, row for row. A `Sample` gives a `Sample`, whose rows may be others.
        """
        family, at, rng = self._family, self._theta(theta), _generator(rng)
        with under("kernel"):
            transition = self._transition(kernel)
        with under("m"):
            m = as_whole(m, 1, MAX_M)
        with under("states"):
            dataset = self._dataset(states)
            transition = at_size(transition, dataset.n)
            table = family.tables.states if family.tables.enumerable else None
            if (
                isinstance(states, Sample)
                and table
                and transition.factors
                and dataset.n > DATA_A_STATE * len(table)
            ):
                counts = tallied(family, dataset.states, dataset.counts).counts
                if transition.scan is None:
                    counts = moved_by_factors(transition.factors(table, at), counts, m, rng)
                else:
                    counts = moved_counts(table, transition.scan, at, counts, m, rng)
                return as_sample(family, Dataset(table.states, counts))
            check_held(family, dataset.n)
        walker = transition.walker(family, rng)
        moved = walker.arrange(dataset.expanded())
        walker.walk(at, moved, m)
        if isinstance(states, Sample):
            return as_sample(family, tallied(family, moved) if table else Dataset.of_rows(moved))
        return site_values(family, moved)

    def fit(
        self,
        sample: ArrayLike | Sample,
        estimator: Any,
        rng: Rng | int | None = None,
        start: ArrayLike | None = None,
    ) -> Floats:
        """Estimate theta.

        Args:
            sample: A `Sample`, or site values with one row a datum.
            estimator: Any entry of a study's [estimators], such as "mle" or {"kind": "cd", "m": 4}.
            rng: For an estimator that draws random numbers. By default they follow from the sample.
            start: Where a real run starts, or a search among hidden units. By default as in a study.

        Returns:
            The estimate. It is all +inf where no finite one exists, and NaN where none was found.
        """
        family = self._family
        with under("sample"):
            dataset = self._dataset(sample)
        if family.tables.enumerable:
            dataset = tallied(family, dataset.states, dataset.counts)
        if rng is None:
            rng = stream("fit", behaviour_digest(dataset.counts, dataset.states.sum(axis=1)))
        origin = None if start is None else self._theta(start, "start")
        with under("estimator"):
            if is_reference(estimator) or callable(estimator):
                returned = frozen(load_function(estimator, Path()))(
                    as_sample(family, dataset), _generator(rng)
                )
                found = as_estimate(returned, family)
            else:
                found = _fitted(
                    self._estimator(estimator), family, dataset, _generator(rng), origin
                )
        if found.reason in (TOO_LARGE.reason, NO_FORMULA.reason):
            raise SettingError("estimator", f"it cannot be computed here: {REASONS[found.reason]}")
        return found.stored(family.dimension).copy()

    def fisher(self, theta: ArrayLike) -> Floats:
        """Compute the Fisher information of one datum.

        Args:
            theta: The parameter.

        Returns:
            The covariance matrix of phi.
        """
        fisher = self._family.fisher(self._theta(theta))
        if fisher is None:
            raise InputError(
                f"the Fisher information {NEEDS_MEANS}; take the covariance of `statistics` over a sample"
            )
        return np.array(fisher)

    def kl(self, truth: ArrayLike, estimate: ArrayLike) -> float:
        """Compute the Kullback-Leibler divergence of the true law from the estimated one.

        Args:
            truth: The true parameter.
            estimate: Another, such as `fit` returns.

        Returns:
            KL(p_truth || p_estimate). It is +inf or NaN where the estimate is.
        """
        divergences = self._family.divergences
        if divergences is None:
            raise InputError(f"the divergence {NEEDS_MEANS}; measure the error in theta instead")
        at, other = self._theta(truth, "truth"), self._theta(estimate, "estimate", finite=False)
        if not np.isfinite(other).all():
            return math.nan if np.isnan(other).any() else math.inf
        return float(divergences.kullback_leibler(other[None], at)[0])

    def relabel(self, estimate: ArrayLike, truth: ArrayLike) -> Floats:
        """Permute and flip the hidden units of an estimate, so that its error can be measured.

        Args:
            estimate: A parameter of "rbm". That of another family is returned as it is.
            truth: The true parameter.

        Returns:
            The parameter nearest the truth among those with the estimate's law.
        """
        other = self._theta(estimate, "estimate", finite=False)
        return self._family.relabelled(other, self._theta(truth, "truth"))

    def _theta(self, given: object, name: str = "theta", finite: bool = True) -> Floats:
        family = self._family
        with under(name):
            theta = as_array(in_parameter_order(given, family)).astype(float)
            if theta.ndim > 1 or theta.size != family.dimension:
                raise InputError(f"the shape is {theta.shape}; give {parameters_text(family)}")
            if finite and not np.isfinite(theta).all():
                raise InputError(f"{show(theta.tolist())} is not finite; give finite numbers")
        return theta.reshape(-1)

    def _dataset(self, given: object) -> Dataset:
        if not isinstance(given, Sample):
            return Dataset.of_rows(as_states(self._family, given))
        states, counts = as_states(self._family, given.states), as_array(given.counts)
        are_counts = (
            counts.shape == (len(states),) and (counts >= 0).all() and not (counts % 1).any()
        )
        if not (are_counts and counts.any()):
            raise InputError(
                "its counts do not suit its states; give a whole number, 0 or more, for each row"
            )
        return Dataset(states, counts.astype(np.int64))

    def _transition(self, given: Any) -> MarkovKernel:
        if given is None and self._kernel is not None:
            return self._kernel
        if isinstance(given, Kernel):
            return OwnKernel(definition=given)
        given = self._family.usual_kernel if given is None else given
        key = ("kernel", id(given) if callable(given) else repr(given))
        return self._once(key, lambda: parse_kernel(given, self._family, Path()))

    def _estimator(self, given: object) -> Estimator:
        family = self._family
        try:
            text = json.dumps(given)
        except TypeError:  # it holds a function, whose captured values may have changed
            return parse_estimator(given, family, Path(), public_model)
        return self._once(
            ("estimator", text),
            lambda: parse_estimator(json.loads(text), family, Path(), public_model),
        )


public_model = Model._of_a_study  # noqa: SLF001


@dataclass(frozen=True)
class _SetUp:
    """The cache knows it by its key alone. It holds `build`, and so any object whose id is in the key."""

    key: Hashable
    build: Callable[[], Any] = field(compare=False)


# Families have a cache of their own, so that samplers at many thetas cannot push them out.
_kept_family = functools.lru_cache(KEPT)(lambda set_up: set_up.build())
_kept = functools.lru_cache(KEPT)(lambda set_up: set_up.build())


def _fitted(
    estimator: Estimator, family: FamilyModel, dataset: Dataset, rng: Rng, start: Floats | None
) -> Estimate:
    """No truth is known, so the data stand in for their law, where a schedule is chosen from that."""
    if isinstance(estimator, ContrastiveDivergence) and estimator.init == "truth":
        raise SettingError("init", "no truth is known here; give the start as a vector")
    near = pilot_estimate(family, dataset) if estimator.needs_a_pilot else None
    if start is not None:
        near = start if near is None or family.latent else near
        if isinstance(estimator, ContrastiveDivergence):
            estimator = estimator.model_copy(update={"init": start.tolist()})
    theta = family.default_start if near is None else near
    sampler = Sampler(family, theta, OutsideLaw({}, dataset))
    with isolated(estimator.callbacks, rng.bytes(64) if estimator.callbacks else b""):
        return estimator.fitter(sampler, dataset.n)(dataset, rng)


def _generator(given: object) -> Rng:
    if isinstance(given, np.random.Generator):
        return given
    if isinstance(given, int | np.integer) and given >= 0:
        return np.random.default_rng(given)
    raise SettingError(
        "rng", f"{show(given)} is neither a generator nor a seed; pass numpy.random.default_rng(0)"
    )
