"""One of N shares of a study's cells, for jobs that have no scheduler between them."""

import re
from typing import Any, NamedTuple

import numpy as np

from cdrate.foundation.arrays import Mask
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import show
from cdrate.store.code import code_of_rows
from cdrate.store.layout import Layout

MOST_SHARDS = 10**6
RUNS_A_SHARD = 64  # enough to even out the costs, and few enough to fill whole chunks
COMMON_SHARE = 0.03  # of a shard's cells, where that allows over one seed
MOST_COMMON_SEEDS = 32


class Shard(NamedTuple):
    number: int  # from 1
    among: int
    overlaps: bool = False  # with every other shard, so that `merge` can compare them

    @classmethod
    def parse(cls, given: object) -> "Shard":
        """From "K/N" or (K, N)."""
        text = "/".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
        match = re.fullmatch(r"\s*([0-9]{1,7})\s*/\s*([0-9]{1,7})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS:
            raise InputError(
                f"shard: {show(given)} is not a share; write K/N, with K from 1 to N, as in 3/10"
            )
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.among}"

    def cells(self, layout: Layout) -> Mask:
        """Runs of cells are dealt like cards. Each round starts one further on, so that no shard
        keeps meeting the same costly setting."""
        length = max(1, layout.size // (RUNS_A_SHARD * self.among))
        runs = np.arange(layout.size // length + 1)
        is_mine = (runs + runs // self.among) % self.among == self.number - 1
        share = np.repeat(is_mine, length)[: layout.size].reshape(layout.shape)
        return share | _common_cells(layout, share) if self.overlaps and share.any() else share


def _common_cells(layout: Layout, share: Mask) -> Mask:
    """Return the first seeds of the first row of users' code, and of one row for each label in the share.

    That row differs from the first in this label alone, so all shards that have the label hold it.
    """
    has_code = np.broadcast_to(code_of_rows(layout) != "", layout.shape)[..., 0]
    first = np.unravel_index(has_code.argmax(), has_code.shape)
    rows = np.zeros(has_code.shape, dtype=bool)
    rows[first] = True
    for axis in range(rows.ndim):
        others = tuple(at for at in range(share.ndim) if at != axis)
        line: tuple[Any, ...] = (*first[:axis], slice(None), *first[axis + 1 :])
        rows[line] |= share.any(axis=others)
    seeds = np.clip(COMMON_SHARE * share.sum() // rows.sum(), 1, MOST_COMMON_SEEDS)
    return np.expand_dims(rows & has_code, -1) & (np.arange(layout.shape[-1]) < seeds)
