"""The signed bias of each parameter, with its Monte Carlo error."""

import numpy as np
import pandas as pd

from cdrate.experiments.parametric.losses import PARAMETER, TRUTH, estimates_in, truths_in
from cdrate.rates.bootstrap import FEWEST_SEEDS
from cdrate.rates.frames import stacked
from cdrate.rates.groups import Group
from cdrate.rates.performance import Mean
from cdrate.store.layout import NAME_OF

NAMES = PARAMETER + NAME_OF
BIAS_CAPTION = (
    "The mean of the estimate less the truth, with its Monte Carlo standard error, over the runs that "
    "have an estimate."
)


def bias_table(groups: list[Group], estimates: dict[str, str]) -> pd.DataFrame:
    """`estimates` are by their errors. `missing` counts the runs that have none, which are left out."""
    return stacked(_of_group(group, of, estimates[of]) for of in estimates for group in groups)


def _of_group(group: Group, of: str, estimate: str) -> pd.DataFrame:
    errors = estimates_in(group, estimate) - truths_in(group)
    found = np.isfinite(errors).all(axis=2, keepdims=True)
    mean = Mean.of(np.where(found, errors, np.nan).swapaxes(1, 2))
    runs, bias = mean.runs, mean.mean
    with np.errstate(all="ignore"):
        z = bias / mean.se
    columns = {
        group.source.along: group.x[:, None],
        PARAMETER: group.source.dataset[PARAMETER].values.astype(object),
        **({NAMES: group.raw(NAMES)[:, 0]} if NAMES in group.source.dataset.coords else {}),
        "runs": runs,
        "missing": (group.done & ~group.failed).sum(axis=1, keepdims=True) - runs,
        "bias": bias,
        "se": mean.se,
        "low": np.where(runs >= FEWEST_SEEDS, mean.low, np.nan),
        "high": np.where(runs >= FEWEST_SEEDS, mean.high, np.nan),
        "z": z,
    }
    flat = {name: np.broadcast_to(column, bias.shape).ravel() for name, column in columns.items()}
    frame = pd.DataFrame({**group.labels, "of": of, **flat})
    is_in_the_model = np.isfinite(group.raw(TRUTH)).any(axis=1).ravel()
    return frame[(frame["runs"] > 0) & is_in_the_model]
