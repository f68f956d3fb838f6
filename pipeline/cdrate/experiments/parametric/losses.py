"""The losses of an estimate of theta, for every kind of experiment that has one."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from cdrate.cd.theory.records import ScaledLaw
from cdrate.foundation.arrays import Floats, Mask
from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.normal import normal_draws, normal_points
from cdrate.inputs.code.usercode import is_own_code, without_code
from cdrate.inputs.settings import under, word
from cdrate.rates.evidence import Loss, Measure, Prediction
from cdrate.rates.fit import Fit
from cdrate.rates.groups import Group
from cdrate.rates.options import LossArgument
from cdrate.rates.statistics import MEDIAN
from cdrate.store.attributes import Description, Json
from cdrate.store.layout import DONE, Layout
from cdrate.store.restoring import is_joined

if TYPE_CHECKING:
    from cdrate.families.divergences import Divergences

TRUTH = "theta_true"
PARAMETER = "param"
TO_TARGET = "delta_target"
NEAR = 1e-4  # as a share of the limit law's spread
ORDER_SCALES = (1e-2, 1e-3, 1e-4)
ORDER_DRAWS = 16
ORDER_TOLERANCE = 0.03


def _euclidean(estimates: Floats, truth: Floats) -> Floats:
    return np.linalg.norm(estimates - truth, axis=1)


def _sup(estimates: Floats, truth: Floats) -> Floats:
    return np.abs(estimates - truth).max(axis=1)


def _squared(estimates: Floats, truth: Floats) -> Floats:
    return np.sum((estimates - truth) ** 2, axis=1)


EUCLIDEAN = Loss("euclidean", _euclidean, 1)
SQUARED = Loss("squared", _squared, 2)
OF_PARAMETERS = {loss.name: loss for loss in (EUCLIDEAN, Loss("sup", _sup, 1), SQUARED)}
BETWEEN_LAWS = ("kl", "tv")


def read_loss(given: LossArgument, dataset: xr.Dataset) -> Loss:
    with under("loss"):
        if TRUTH not in dataset or PARAMETER not in dataset.dims:
            raise InputError("it needs the estimates and theta_true; pass a store's whole Dataset")
        if callable(given):
            return _own(given, dataset)
        name = word(given, [*OF_PARAMETERS, *BETWEEN_LAWS])
        if name in OF_PARAMETERS:
            return OF_PARAMETERS[name]
        divergences = _divergences(dataset)
    if name == "kl":
        return Loss(name, divergences.kullback_leibler, 2)
    return Loss(name, divergences.total_variation, 1)


def losses_of(group: Group, of: str, loss: Loss, estimates: Mapping[str, str]) -> Floats:
    """`estimates` names the variable behind each error. A run without one keeps its infinite or unknown error."""
    if of not in estimates or not group.has(estimates[of]):
        usable = ", ".join(error for error, estimate in estimates.items() if group.has(estimate))
        raise InputError(f"loss: there is no estimate behind {of!r} here; use one of: {usable}")
    reference = truths_in(group)
    if of == TO_TARGET:
        if group.theory.get("target") is None or group.theory.get("follows_n"):
            raise InputError(f"loss: the stored theory has no one target here; fit {of} as it is")
        target = np.array(group.theory["target"])
        reference = np.broadcast_to(
            np.pad(target, (0, reference.shape[2] - len(target))), reference.shape
        )
    values, errors = estimates_in(group, estimates[of]), group.values(of)
    losses = np.where(np.isinf(errors), np.inf, np.nan)
    found = np.isfinite(errors) & np.isfinite(values + reference).all(axis=2)
    for point in np.flatnonzero(found.any(axis=1)):
        seeds = found[point]
        losses[point, seeds] = loss.measure(values[point, seeds], reference[point, seeds.argmax()])
    return losses


def _lacking(group: Group) -> Mask:
    """Where the model's size is swept, the parameters that a cell's own model lacks."""
    unknown = np.isnan(group.raw(TRUTH))
    return unknown & ~unknown.all(axis=2, keepdims=True)


def estimates_in(group: Group, name: str) -> Floats:
    """(along, seed, parameter), with zero for a parameter that a cell's model lacks, and NaN for no estimate."""
    values = group.values(name)
    values[np.isinf(values)] = np.nan
    return np.where(_lacking(group), 0.0, values) if group.has(TRUTH) else values


def truths_in(group: Group) -> Floats:
    return np.where(_lacking(group), 0.0, group.raw(TRUTH))


def has_all_parameters(dataset: xr.Dataset) -> bool:
    """Whether they are all there, in the family's own order."""
    layout = Description.of(dataset.attrs).layout
    if layout is None or PARAMETER not in dataset.dims:
        return False
    return dataset[PARAMETER].values.tolist() == list(layout.axis(PARAMETER).labels)


def _own(function: Callable[[Floats, Floats], float], dataset: xr.Dataset) -> Loss:
    def one(estimate: Floats, truth: Floats) -> float:
        try:
            value = np.asarray(function(estimate.copy(), truth.copy()), dtype=float)
        except Exception as error:
            raise InputError(f"loss: the function raised {describe(error)}") from None
        if value.size != 1:
            raise InputError(f"loss: the function returned shape {value.shape}; return one number")
        return value.item()

    def measure(estimates: Floats, truth: Floats) -> Floats:
        return np.array([one(estimate, truth) for estimate in estimates])

    truths = dataset[TRUTH].transpose(..., PARAMETER).values.reshape(-1, dataset.sizes[PARAMETER])
    orders = {
        measured_order(measure, truth, np.where(truth == 0, 1, np.minimum(np.abs(truth), 1)))
        for truth in np.unique(truths[np.isfinite(truths).all(axis=1)], axis=0)
    }
    order = orders.pop() if len(orders) == 1 else math.nan
    return Loss(getattr(function, "__name__", "own").strip("<>"), measure, order)


def measured_order(measure: Measure, truth: Floats, spreads: Floats) -> float:
    """How a loss grows near the truth, to two decimals. NaN unless it vanishes there like a power."""
    errors = normal_points(len(truth))[:ORDER_DRAWS] * spreads
    with np.errstate(all="ignore"):
        sizes = [np.median(measure(truth + scale * errors, truth)) for scale in ORDER_SCALES]
        outer, inner = np.diff(np.log(sizes)) / np.diff(np.log(ORDER_SCALES))
    is_a_power = abs(outer - inner) < ORDER_TOLERANCE and inner > ORDER_TOLERANCE
    if not is_a_power:
        return math.nan
    return float(round(inner) if abs(inner - round(inner)) < ORDER_TOLERANCE else round(inner, 2))


def _has_other_labels(dataset: xr.Dataset, layout: Layout) -> bool:
    """Return whether some run has a setting that the store in the attributes never had."""
    dims = {*layout.dims} & {*dataset.coords} - {"seed"} if DONE.name in dataset else ()
    unknown = (~dataset[dim].isin(list(layout.axis(dim).labels)) for dim in dims)
    return any((each & (dataset[DONE.name] == 1)).any() for each in unknown)


def _divergences(dataset: xr.Dataset) -> "Divergences":
    from cdrate.families.divergences import Classes
    from cdrate.families.reading import parse_model, swept_keys

    about = Description.of(dataset.attrs)
    layout = about.layout
    model = {key: value for key, value in about.fixed.get("model", {}).items() if key != "beta"}
    if layout is not None and any(map(layout.has_axis, set(swept_keys(model)) - {"beta"})):
        raise InputError(
            "a loss between laws needs a model of one size; pass a function(estimate, truth)"
        )
    if not has_all_parameters(dataset):
        raise InputError("a loss between laws needs a store's attributes, and all its parameters")
    if layout is not None and (is_joined(dataset, layout) or _has_other_labels(dataset, layout)):
        raise InputError(
            "a loss between laws needs each study's model, and joined results keep only the first; "
            "fit each study before joining"
        )
    if "classes" in about.theory:
        stored = about.theory["classes"]
        return Classes(np.array(stored["phi"]), np.array(stored["log_carrier"]))
    if is_own_code(about.fixed["model"]):
        raise InputError(
            "the store lacks this family's table; running the study again adds a small one, "
            "and in Python you can pass a function(estimate, truth)"
        )
    divergences = parse_model(without_code(model), Path()).divergences
    if divergences is None:
        raise InputError("a loss between laws needs a model that can be enumerated; use another")
    return divergences


def predicted_line(fit: Fit, law: ScaledLaw) -> Prediction | None:
    """The fit's statistic of its loss, for an estimate with this limit law."""
    loss = fit.loss or EUCLIDEAN
    dataset = fit.group.source.dataset
    is_whole = PARAMETER not in dataset.coords or has_all_parameters(dataset)
    if math.isnan(loss.order) or (fit.loss and not is_whole):
        return None
    constant, draws = None, None
    if law["covariance"] is not None and is_whole and fit.group.has(TRUTH):
        draws = partial(_limit_draws, fit, loss, np.array(law["covariance"]))
    if loss in (EUCLIDEAN, SQUARED):
        constant = fit.statistic.of_law(law["norm"], loss is SQUARED)
    if constant is None and draws:
        constant = float(fit.statistic.of(draws()[None])[0])
    if constant is None:
        return None
    return Prediction(constant, law["slope"] * fit.order, limit_draws=draws)


def _limit_draws(fit: Fit, loss: Loss, covariance: Floats) -> Floats:
    """Draw from the limit law of loss / scale^order, for errors that are scale times this normal."""
    truths = fit.group.raw(TRUTH)[..., : len(covariance)]
    truth = truths[np.isfinite(truths).all(axis=2)][0]
    if fit.of == TO_TARGET:
        truth = np.array(fit.group.theory["target"])
    return loss.measure(truth + NEAR * normal_draws(covariance), truth) / NEAR**loss.order


def predicted_curve(fit: Fit, errors: Mapping[int, Json]) -> Prediction | None:
    """Through the theory's own errors at each n, where a bias makes them no straight line."""
    if fit.loss not in (None, EUCLIDEAN, SQUARED):
        return None
    sizes = {n: fit.statistic.of_law(each, fit.loss is SQUARED) for n, each in errors.items()}
    return Prediction.through([(n, size) for n, size in sizes.items() if size])


def scatter(estimates: Floats) -> tuple[Floats, Floats]:
    """At each point, the runs' centre and their median distance from it."""
    centres = np.array([MEDIAN.of(rows.T) for rows in estimates])
    return centres, MEDIAN.of(np.linalg.norm(estimates - centres[:, None], axis=2))
