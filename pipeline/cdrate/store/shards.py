"""One of N shares of a study's cells, for jobs that have no scheduler between them."""

import re
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Mask
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import show
from cdrate.store.layout import Layout

MOST_SHARDS = 10**6
RUNS_A_SHARD = 64  # enough to even out the costs, and few enough to fill whole chunks


class Shard(NamedTuple):
    number: int  # from 1
    among: int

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
        return np.repeat(is_mine, length)[: layout.size].reshape(layout.shape)
