"""From results, a claim and options to one fit for each variable and group."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError, warn
from cdrate.inputs.settings.values import suggestion
from cdrate.rates.bootstrap import FEWEST_SEEDS
from cdrate.rates.combined import BestFit, JointFit
from cdrate.rates.fit import Claim, Fit
from cdrate.rates.groups import (
    arranged,
    array_name,
    as_dataset,
    groups_of,
    label_text,
    labels_apart_from,
)
from cdrate.rates.loss import Loss
from cdrate.rates.options import NONE, USUAL_LEVEL, FitOptions
from cdrate.rates.scale import Scale
from cdrate.rates.statistics import Statistic, is_a_share, parse_statistic
from cdrate.store.attributes import Description

Data = xr.Dataset | xr.DataArray


def stated_options(data: Data) -> FitOptions:
    """Return the [fit] table of the study behind some results."""
    return FitOptions.parse(Description.of(data.attrs).study.get("fit", {}))


def fits_of(
    data: Data, claim: Claim, given: FitOptions, stated: FitOptions | None = None
) -> list[Fit]:
    """Return a fit for each variable and group, and for each axis of a joint fit.

    An option that is not given comes from `stated`, by default the study's [fit]; or else from the claim.
    """
    dataset = as_dataset(data)
    stated = stated or stated_options(dataset)
    question = Question(dataset, claim.about(dataset), given, stated)
    names = [array_name(data)] if isinstance(data, xr.DataArray) else question.variables
    fits = [fit for name in names for fit in question.fits(name)]
    at_edge = [fit for fit in fits if fit.edge_warning]
    if at_edge:
        warn(
            ": ".join(filter(None, [label_text(at_edge[0].group.labels), at_edge[0].edge_warning]))
        )
    return fits


@dataclass(frozen=True, eq=False)
class Question:
    """The options of a fit, with every default settled."""

    dataset: xr.Dataset
    claim: Claim
    given: FitOptions
    stated: FitOptions

    @property
    def variables(self) -> list[str]:
        if self.given.of:
            return self.given.of
        usual = self.stated.of or self.claim.variables
        if not usual:
            raise InputError(self.claim.refusal)
        names = [name for name in usual if name in self.dataset] or list(map(str, self.dataset))[:1]
        if not names:
            raise InputError("there is no variable to fit")
        return names

    @property
    def _stated_axes(self) -> list[str]:
        return self.stated.along or [self.claim.along]

    @cached_property
    def axes(self) -> list[str]:
        """A selection from a joint study's results is fitted along the axes that it still has."""
        varying = {
            *self.dataset.dims,
            *(name for name, each in self.dataset.coords.items() if each.ndim),
        }
        remaining = [name for name in self._stated_axes if name in varying]
        axes = self.given.along or remaining or self._stated_axes[:1]
        self.given.check_axes(axes)
        return axes

    def _option(self, name: str) -> Any:
        """Return an option of the curve's form. [fit] sets those along its own axes only."""
        given = getattr(self.given, name)
        applies = given is None and set(self.axes) & set(self._stated_axes)
        return getattr(self.stated, name) if applies else given

    @property
    def _best_over(self) -> str | None:
        name = self._option("best_over")
        is_gone = not self.given.best_over and (name in self.axes or name not in self.dataset.dims)
        return None if name == NONE or is_gone else name

    def _loss(self, of: str, *options: FitOptions) -> Loss | None:
        """Return the first loss that these options name for a variable."""
        for each in options:
            is_usable = each is self.given or self.claim.has_estimate(of)
            if each.loss is not None and is_usable:
                return None if each.loss == NONE else self.claim.loss(each.loss, self.dataset)
        return None

    def _scale(self, values: xr.DataArray, of: str, loss: Loss | None) -> Scale:
        axis = str(values.name)
        form = self._option("form") or "power"
        stated = self.stated if axis in self._stated_axes else FitOptions()
        towards = self.given.along_axis("towards", axis) or stated.along_axis("towards", axis)
        log_power = self.given.along_axis("log_power", axis)
        if log_power is None:
            log_power = stated.along_axis("log_power", axis)
        bound = self._bound(axis, of, form, stated, loss)
        if towards is None:
            is_a_step = bound > 0 and form == "power" and (values <= 1).all()
            towards = "zero" if is_a_step else "infinity"
        return Scale(axis, bound, towards, log_power or 0.0, form)

    def _bound(self, axis: str, of: str, form: str, stated: FitOptions, loss: Loss | None) -> float:
        """A default bound follows the loss, from the one that it was stated for."""
        order = loss.order if loss else 1
        given, usual = (each.along_axis("bound", axis) for each in (self.given, stated))
        if given is not None:
            return math.nan if given == NONE else given
        if usual is not None and form == (stated.form or "power"):
            if usual == NONE or self.given.loss is None:
                return math.nan if usual == NONE else usual
            own = self._loss(of, stated)
            return usual * order / (own.order if own else 1)
        is_claimed = self.axes == [self.claim.along] and form == "power"
        return self.claim.bound * order if is_claimed else math.nan

    def _statistic(self, of: str) -> Statistic:
        """A target for a variable that is only ever 0 or 1 is one for its mean."""
        chosen = self.given.statistic
        has_target = self.given.target is not None
        if chosen is None and has_target and is_a_share(self.dataset[of].values):
            chosen = "mean"
        return parse_statistic(chosen or self.stated.statistic or self.claim.statistic)

    def fits(self, of: str) -> list[Fit]:
        dataset = self.dataset
        for axis in self.axes:
            dataset = arranged(dataset, of, axis)
        loss = self._loss(of, self.given, self.stated)
        scales = tuple(self._scale(dataset[axis], of, loss) for axis in self.axes)
        # A kind knows most about its runs along its own axis.
        main = next((scale for scale in scales if scale.name == self.claim.along), scales[0])
        statistic = self._statistic(of)
        level = self.given.level or self.stated.level or USUAL_LEVEL
        fits = [
            Fit(group, of, statistic, self.claim, main, level, loss)
            for group in groups_of(dataset, of, main.name)
        ]
        for fit in fits:
            _refuse_copies(fit.values)
        over = self._best_over
        if over:
            settings = [str(dim) for dim in dataset[of].dims if dim not in (*self.axes, "seed")]
            if over not in settings:
                fix = suggestion(over, settings) if settings else "sweep one"
                raise InputError(f"best_over: {of!r} has no setting {over!r}; {fix}")
            fits = [BestFit(**each, over=over) for each in _joined(fits, [over])]
        if len(scales) == 1:
            return fits
        return [
            replace(JointFit(**each, scales=scales), scale=scale)
            for each in _joined(fits, self.axes)
            for scale in scales
        ]


def _joined(fits: list[Fit], dims: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield the fields of one combined fit for each set of fits that differ only in these dimensions."""
    together: dict[tuple[Any, ...], list[Fit]] = {}
    for fit in fits:
        together.setdefault(tuple(labels_apart_from(fit.group, dims).values()), []).append(fit)
    for members in together.values():
        first = members[0]
        group = replace(first.group, labels=labels_apart_from(first.group, dims))
        shared = {each.name: getattr(first, each.name) for each in fields(Fit)}
        yield shared | {"group": group, "members": members}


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
