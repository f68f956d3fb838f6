"""The signed bias of each parameter, with its Monte Carlo error."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cdrate.experiments.parametric.losses import PARAMETER, TRUTH, estimates_in, truths_in
from cdrate.rates.bootstrap import FEWEST_SEEDS
from cdrate.rates.groups import Group
from cdrate.store.layout import NAME_OF

NAMES = PARAMETER + NAME_OF
BIAS_CAPTION = (
    "The mean of the estimate less the truth, with its Monte Carlo standard error, over the runs that "
    "have an estimate."
)


def bias_table(groups: list[Group], of: str, estimate: str) -> pd.DataFrame:
    """Over the runs that have an estimate. `missing` counts those that have none."""
    frames = [_of_group(group, of, estimate) for group in groups]
    frames = [frame for frame in frames if len(frame)]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def _of_group(group: Group, of: str, estimate: str) -> pd.DataFrame:
    errors = estimates_in(group, estimate) - truths_in(group)
    found = np.isfinite(errors).all(axis=2, keepdims=True)
    runs = found.sum(axis=1)
    with np.errstate(all="ignore"):
        bias = np.sum(errors, axis=1, where=found) / runs
        squares = np.sum((errors - bias[:, None]) ** 2, axis=1, where=found)
        se = np.sqrt(squares / (runs * (runs - 1)))
        reach = np.where(runs >= FEWEST_SEEDS, stdtrit(runs - 1, 0.975) * se, np.nan)
        z = bias / se
    columns = {
        group.source.along: group.x[:, None],
        PARAMETER: group.source.dataset[PARAMETER].values.astype(object),
        **({NAMES: group.raw(NAMES)[:, 0]} if NAMES in group.source.dataset.coords else {}),
        "runs": runs,
        "missing": (group.done & ~group.failed).sum(axis=1, keepdims=True) - runs,
        "bias": bias,
        "se": se,
        "low": bias - reach,
        "high": bias + reach,
        "z": z,
    }
    flat = {name: np.broadcast_to(column, bias.shape).ravel() for name, column in columns.items()}
    frame = pd.DataFrame({**group.labels, "of": of, **flat})
    is_in_the_model = np.isfinite(group.raw(TRUTH)).any(axis=1).ravel()
    return frame[(frame["runs"] > 0) & is_in_the_model]
