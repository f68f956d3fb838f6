"""What the driver and a worker tell each other."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from cdrate.engine.batching import Batch
from cdrate.engine.experiment import Experiment
from cdrate.engine.witnesses import Witnesses
from cdrate.store.attributes import Environment
from cdrate.store.layout import Results, Values
from cdrate.store.packing import Packed, Packer


class RunSetup(NamedTuple):
    """Sent to each worker once."""

    experiment: Experiment
    packer: Packer | None  # for whole blocks
    witnesses: Witnesses | None
    cell_timeout: float | None
    patience: float = math.inf  # seconds, after which a cell is given up, and has not failed


class Order(NamedTuple):
    batch: Batch
    earlier: Values | None
    budget: float  # seconds, after which the cells not yet begun go back to the driver
    restarts_out_of_memory: bool


class Finished(NamedTuple):
    """The results of some cells. They may be only the first of those asked for."""

    parts: list[Results | Packed]
    cell_count: int
    seconds: float
    environment: Environment
    unplaced: list[Any]  # what the layout had no room for
    # The rest comes only from a cluster's worker.
    cell_seconds: Mapping[int, float] = {}  # measured, by row
    restarting: str = ""  # the worker's address, if it will now restart
    # In the last cell here on a last try, and otherwise in the next.
    ran_out_of_memory: bool = False
    gave_up: bool = False  # the next cell outlasted the patience


class LongCall(NamedTuple):
    """Told while it runs. The batch will end with it."""

    key: str  # of the task
    start: int
    stop: int
    seconds: float  # so far
    worker: str
