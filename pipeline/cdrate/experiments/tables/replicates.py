"""Which runs of a table are paired, and which were meant to be there."""

import numpy as np
import pandas as pd
import scipy

from cdrate.foundation.arrays import Array, Ints, Mask
from cdrate.rates.groups import was_attempted

# Settings share a series of seeds if it has at most so many times the runs of the best covered one.
MOST_NUMBERED = 4
MOST_RANDOM = 1.5


def replicate_numbers(
    groups: Ints, seeds: pd.Series | None, values: pd.DataFrame
) -> tuple[Ints, Array]:
    """Return each run's place along `seed`, and that dimension's labels.

    Settings that share seeds share places. Without seeds, the places follow from a hash of the results:
    the order of the rows may be that of the errors, and would pair runs that have nothing in common.
    """
    if seeds is None:
        order = pd.util.hash_pandas_object(values, index=False).to_numpy()
        return _numbered(pd.Series(order).groupby(groups).rank(method="first"))
    codes, labels = pd.factorize(seeds, sort=True)
    count = groups.max() + 1
    links = scipy.sparse.coo_array(
        (np.ones(len(codes)), (groups, count + codes)), (count + len(labels),) * 2
    )
    series = scipy.sparse.csgraph.connected_components(links, directed=False)[1][groups]
    in_series = pd.Series(codes).groupby(series).rank(method="dense")
    in_group = pd.Series(codes).groupby(groups).rank(method="dense")
    excess = in_series.groupby(series).transform("max") / in_group.groupby(series).transform("max")
    is_numbered = labels.dtype.kind in "iu" and np.ptp(labels) < 2 * len(labels)
    is_shared = excess <= (MOST_NUMBERED if is_numbered else MOST_RANDOM)
    if is_shared.all() and not series.any():
        return codes, np.asarray(labels)
    return _numbered(in_series.where(is_shared, in_group))


def _numbered(ranks: pd.Series) -> tuple[Ints, Array]:
    return ranks.to_numpy(np.int64) - 1, np.arange(int(ranks.max()))


def were_meant(has_row: Mask) -> Mask:
    """Gaps among a setting's replicates (setting, seed) are lost runs, unless it has just every kth one."""
    meant = was_attempted(has_row)
    for at in np.flatnonzero((meant != has_row).any(axis=1)):
        strides = np.diff(np.flatnonzero(has_row[at]))
        if len(strides) > 1 and np.ptp(strides) == 0:
            meant[at] = has_row[at]
    return meant
