"""From results, a claim and options to one fit for each variable and group."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError, warn
from cdrate.inputs.settings.section import Options
from cdrate.inputs.settings.values import suggestion
from cdrate.rates.bootstrap import FEWEST_SEEDS
from cdrate.rates.bounds import bound_of, check_bounds
from cdrate.rates.combined import BestFit, JointFit
from cdrate.rates.curve import FEWEST_POINTS
from cdrate.rates.evidence import Loss
from cdrate.rates.fit import Claim, Fit
from cdrate.rates.groups import (
    WHOLE_READ_BYTES,
    Group,
    array_name,
    as_dataset,
    as_named,
    grouped,
    groups_of,
    label_text,
    labels_apart_from,
    with_numbers,
)
from cdrate.rates.options import NONE, USUAL_LEVEL, FitOptions
from cdrate.rates.scale import Scale
from cdrate.rates.statistics import Statistic, has_two_values, parse_statistic
from cdrate.rates.uncrossed import SOURCE, further_settings
from cdrate.store.attributes import Description

Data = xr.Dataset | xr.DataArray
AnyOptions = TypeVar("AnyOptions", bound=Options)
# The options whose values are words of ours, or labels. Any other text names a variable or a setting.
WORDS = ("statistic", "bound", "towards", "form", "window", "loss", "reference", "width")


def stated_options(data: Data) -> FitOptions:
    """Return the [fit] table of the study behind some results."""
    return FitOptions.parse(Description.of(getattr(data, "attrs", {})).study.get("fit", {}))


def target_of(given: FitOptions, stated: FitOptions) -> float | None:
    """A target is a value of one variable, so that of [fit] is not carried to another."""
    is_inherited = given.target is None and given.of in (None, stated.of)
    return stated.target if is_inherited else given.target


def in_their_case(options: AnyOptions, dataset: xr.Dataset) -> AnyOptions:
    """Return options with the names of variables and settings in the letter case of the results."""

    def named(value: Any) -> Any:
        if isinstance(value, dict):
            parts = {key: key.partition("=") for key in value if isinstance(key, str)}
            return {
                named(name) + sign + rest: value[key] for key, (name, sign, rest) in parts.items()
            }
        if isinstance(value, list):
            return list(map(named, value))
        return as_named(value, dataset) if isinstance(value, str) else value

    changes = {
        key: named(value) for key, value in options if key not in WORDS or isinstance(value, dict)
    }
    return options.model_copy(update=changes)


def fits_of(
    data: Data, claim: Claim, given: FitOptions, stated: FitOptions | None = None
) -> list[Fit]:
    """Return a fit for each variable and group, and for each axis of a joint fit.

    An option that is not given comes from `stated`, by default the study's [fit]; or else from the claim.
    """
    dataset = as_dataset(data)
    stated = stated or stated_options(dataset)
    given = in_their_case(given, dataset)
    names = [array_name(data)] if isinstance(data, xr.DataArray) else given.of
    if not (names or stated.of or claim.variables):
        raise InputError(claim.refusal)
    usual = [name for name in stated.of or claim.variables if name in dataset]
    names = names or usual or list(map(str, dataset))[:1]
    if not names:
        raise InputError("there is no variable to fit")
    question = Question(dataset, claim, given, stated)
    fits = [fit for name in names for fit in question.fits(name)]
    if first := next((fit for fit in fits if fit.edge_warning), None):
        warn(": ".join(filter(None, [label_text(first.group.labels), first.edge_warning])))
    return fits


class Question:
    """The options of a fit, with every default settled."""

    def __init__(self, dataset: xr.Dataset, claim: Claim, given: FitOptions, stated: FitOptions):
        self.dataset = dataset
        self.claim = claim
        self.given = given
        self.stated = stated
        self.stated_axes = stated.along or [claim.along]
        # A selection from a joint study's results is fitted along the axes that it still has.
        varying = {*dataset.dims, *(name for name, each in dataset.coords.items() if each.ndim)}
        remaining = [name for name in self.stated_axes if name in varying]
        self.axes = given.along or remaining or self.stated_axes[:1]
        given.check_axes(self.axes)

        # [fit] sets the curve's form along its own axes only.
        usual = stated if set(self.axes) & set(self.stated_axes) else FitOptions()
        self.form = given.form or usual.form or "power"
        against = given.against or usual.against
        self.against = None if against == NONE else against
        tunable = [name for name in usual.best_over or () if name in {*dataset.dims} - {*self.axes}]
        self.best_over = [name for name in given.best_over or tunable if name != NONE]

    def _loss(self, of: str, *options: FitOptions) -> Loss | None:
        """Return the first loss that these options name for a variable."""
        for each in options:
            is_usable = each is self.given or self.claim.has_estimate(of)
            if each.loss is not None and is_usable:
                return None if each.loss == NONE else self.claim.loss(each.loss, self.dataset)
        return None

    def _scale(self, group: Group, axis: str, of: str) -> Scale:
        """Return a group's scale along an axis; or that of the variable which its points stand at."""
        whole = self.dataset if axis in further_settings(self.dataset) else group.source.dataset
        sizes = with_numbers(whole, axis)[axis].values
        towards = "zero" if self.form == "power" and not (sizes > 1).any() else "infinity"
        if self.against:
            towards = _towards_of(group, self.against, towards)
        is_as_stated = self.given.against in (None, self.stated.against or NONE)
        stated = self.stated if axis in self.stated_axes and is_as_stated else FitOptions()
        options = stated.along_axis(axis) | self.given.along_axis(axis)
        options.setdefault("towards", towards)
        bound = self._bound(group, axis, of, stated)
        return Scale(self.against or axis, bound, form=self.form, **options)

    def _order(self, of: str, *options: FitOptions) -> float:
        """Return the power of the error that these options fit."""
        loss = self._loss(of, *options)
        named = next((each.statistic for each in options if each.statistic), self.claim.statistic)
        return (loss.order if loss else 1) * parse_statistic(named).power

    def _bound(self, group: Group, axis: str, of: str, stated: FitOptions) -> float:
        """A default bound follows the loss and the statistic, from those that it was stated for."""
        if (given := bound_of(self.given.bound, group, axis, of, self.axes)) is not None:
            return given
        usual = bound_of(stated.bound, group, axis, of, self.stated_axes)
        order = self._order(of, self.given, self.stated)
        if usual is not None and self.form == (stated.form or "power"):
            is_changed = self.given.loss is not None or self.given.statistic is not None
            return usual * order / self._order(of, stated) if is_changed else usual
        is_claimed = self.axes == [self.claim.along] and self.form == "power" and not self.against
        has_bound = is_claimed and self.claim.has_bound(of, self.dataset)
        return self.claim.bound * order if has_bound else math.nan

    def _statistic(self, of: str) -> Statistic:
        """A quantile of a variable with two values shows nothing, so its default is the mean."""
        chosen = self.given.statistic or self.stated.statistic
        is_open = self.given.statistic is None and chosen in (None, "median")
        is_small = self.dataset[of].nbytes <= WHOLE_READ_BYTES
        if is_open and is_small and has_two_values(self.dataset[of].values.astype(float)):
            chosen = "mean"
        return parse_statistic(chosen or self.claim.statistic)

    def fits(self, of: str) -> list[Fit]:
        dataset = self.dataset
        # A kind knows most about its runs along its own axis.
        main = self.claim.along if self.claim.along in self.axes else self.axes[0]
        groups = groups_of(dataset, of, main, *(axis for axis in self.axes if axis != main))
        if len(self.axes) == 1:
            _refuse_split_curves(groups)
        labels = {name: each.values.flat for name, each in dataset.coords.items()}
        check_bounds(self.given.bound, self.axes, dataset.data_vars, labels)
        statistic = self._statistic(of)
        level = self.given.level or self.stated.level or USUAL_LEVEL
        loss = self._loss(of, self.given, self.stated)
        fits = [
            Fit(group, of, statistic, self.claim, self._scale(group, main, of), level, loss)
            for group in groups
        ]
        for fit in fits:
            _refuse_copies(fit.values)
        if over := self.best_over:
            varying = (*dataset[of].dims, *further_settings(dataset[of]))
            settings = [str(name) for name in varying if name not in (*self.axes, "seed")]
            for name in set(over) - set(settings):
                fix = suggestion(name, settings) if settings else "sweep one"
                raise InputError(f"best_over: {of!r} has no setting {name!r}; {fix}")
            rivals = _joined(fits, over)
            if any(len({tuple(fit.group.x) for fit in members}) > 1 for _, members in rivals):
                raise InputError(
                    f"best_over: the settings were run at different values of {main}; keep those that they share"
                )
            fits = [BestFit(group, members, over) for group, members in rivals]
        if len(self.axes) == 1:
            return fits
        joint: list[Fit] = []
        for group, members in _joined(fits, self.axes):
            scales = [self._scale(group, axis, of) for axis in self.axes]
            for scale in scales:
                others = [each for each in scales if each is not scale]
                joint.append(JointFit(group, members, [scale, *others]))
        return joint


def _refuse_split_curves(groups: list[Group]) -> None:
    """Name a table's column that changes with the axis, and so leaves no group enough sizes."""
    if not groups or SOURCE not in groups[0].source.dataset["seed"].attrs:
        return
    sizes = [group.x[group.done.any(axis=1)] for group in groups]
    if max(map(len, sizes)) < FEWEST_POINTS <= len(np.unique(np.concatenate(sizes))):
        counts = {name: len({each.labels[name] for each in groups}) for name in groups[0].labels}
        most = max(counts.values())
        names = " and ".join(repr(name) for name, count in counts.items() if count == most)
        along = groups[0].source.along
        raise InputError(
            f"column {names} changes with {along}, so no group has three values of {along}; exclude what "
            "is no setting, or add it to `along` for a joint fit"
        )


def _towards_of(group: Group, against: str, towards: str) -> str:
    """Return which way a cost runs as the group's own axis goes to its limit."""
    dataset = group.source.dataset
    if against not in dataset.variables or dataset[against].dtype.kind not in "iuf":
        names = [str(name) for name, each in dataset.variables.items() if each.dtype.kind in "iuf"]
        raise InputError(
            f"against: there are no numbers named {against!r}; {suggestion(against, names)}"
        )
    if not set(dataset[against].dims) <= {*group.index, group.source.along, "seed"}:
        raise InputError(f"against: {against!r} has several values in a run; select one")
    costs = group.means(against)
    costs = costs[np.isfinite(costs)][:: -1 if towards == "zero" else 1]
    return "zero" if len(costs) and costs[-1] < costs[0] else "infinity"


def _joined(fits: list[Fit], dims: Sequence[str]) -> list[tuple[Group, list[Fit]]]:
    """Return each set of fits that differ only in these dimensions, after the group that they make."""
    together = grouped(fits, lambda fit: tuple(labels_apart_from(fit.group, dims).items()))
    return [(replace(some[0].group, labels=dict(key)), some) for key, some in together.items()]


def _refuse_copies(values: Floats) -> None:
    """Relabelling does not make copies of a seed independent. Coarse values can tie, but not all of them."""
    known = values[:, np.isfinite(values).any(axis=0)]
    rows = [row[np.isfinite(row)] for row in known]
    if not any(2 * len(np.unique(row)) <= len(row) for row in rows if len(row)):
        return
    distinct, copies = np.unique(np.nan_to_num(known), axis=1, return_counts=True)
    is_fine_grained = sum(len(np.unique(row)) == len(row) for row in distinct) >= 2
    if len(copies) >= FEWEST_SEEDS and copies.min() >= 2 and is_fine_grained:
        raise InputError(
            f"these {known.shape[1]:,} seeds are copies of {len(copies):,}, so they are not independent; "
            "keep one copy, and give each job its own seeds"
        )
