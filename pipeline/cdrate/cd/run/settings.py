"""Everything that determines one run, apart from its data and its random stream."""

from dataclasses import dataclass

from cdrate.cd.run.boundary import Boundary
from cdrate.cd.schedules.contract import Schedule
from cdrate.families.contract import Model
from cdrate.kernels import Kernel

METHODS = ("cd", "persistent", "minibatch", "online", "exact")
BATCHED_METHODS = ("minibatch", "online")
MLE_METHODS = ("persistent", "exact")


@dataclass(frozen=True)
class RunSettings:
    model: Model
    kernel: Kernel
    m: int
    schedule: Schedule
    steps: int
    burn_in: int
    boundary: Boundary
    method: str = "cd"
    batch: int = 1
    weighted: bool = True

    @property
    def first_averaged(self) -> int:
        return max(self.burn_in, 1)

    @property
    def tail_start(self) -> int:
        """The first step at or past (burn_in + T) / 2, where the finite-horizon limsup begins."""
        return (self.first_averaged + self.steps + 1) // 2

    def chains(self, n: int) -> int:
        """How many data move in one step."""
        return self.batch if self.method in BATCHED_METHODS else n
