"""From results and a claim to one fit for each variable and group."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import Section, real
from cdrate.inputs.settings.values import Real
from cdrate.rates.bootstrap import FEWEST_SEEDS, Statistic
from cdrate.rates.fit import Claim, Fit, LossArgument
from cdrate.rates.groups import array_name, as_dataset, groups_of

Data = xr.Dataset | xr.DataArray
Names = str | Sequence[str] | None


class FitArguments(Section):
    level: Annotated[float, real(above=0, below=1)]
    bound: Real | None


def fits_of(
    data: Data,
    claim: Claim,
    of: Names = None,
    statistic: str | float | None = None,
    along: str | None = None,
    bound: float | None = None,
    level: float = 0.95,
    loss: LossArgument = None,
) -> list[Fit]:
    """One for each variable and group. Whatever is not given comes from the claim."""
    dataset = as_dataset(data)
    summary = Statistic.parse(claim.statistic if statistic is None else statistic)
    given = FitArguments.of_arguments(level=level, bound=bound)
    along = along or claim.along
    if loss is None and of is None and isinstance(data, xr.Dataset):
        loss = claim.default_loss
    measure = None if loss is None else claim.loss(loss, dataset)
    if given.bound is not None:
        bound = given.bound
    elif along != claim.along:
        bound = math.nan
    else:
        bound = claim.bound * (measure.order if measure else 1)
    fits = [
        Fit(group, name, summary, claim, bound, given.level, measure)
        for name in _variables(data, claim, of)
        for group in groups_of(dataset, name, along)
    ]
    for fit in fits:
        _refuse_copies(fit.values)
    return fits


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


def _variables(data: Data, claim: Claim, of: Names) -> list[str]:
    if isinstance(data, xr.DataArray):
        return [array_name(data)]
    if of is not None:
        names = [of] if isinstance(of, str) else list(of)
    elif not claim.variables:
        raise InputError(claim.refusal)
    else:
        claimed = [name for name in claim.variables if name in data]
        names = claimed or [str(name) for name in data][:1]
    if not names:
        raise InputError("there is no variable to fit")
    return names
