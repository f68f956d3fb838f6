"""Everything that determines one run, apart from its data and its random stream."""

from dataclasses import dataclass

from cdrate.cd.methods import FULL_BATCH, LearningMethod
from cdrate.cd.optimizers import PLAIN_STEP, Optimizer
from cdrate.cd.run.boundary import Boundary
from cdrate.cd.schedules.contract import Schedule
from cdrate.families import FamilyModel
from cdrate.inputs.code.callbacks import Callback
from cdrate.kernels import MarkovKernel

MAX_M = 10**6
MAX_BATCH = 10**6
MAX_STEPS = 10**10
MAX_BUDGET = 1e30


@dataclass(frozen=True)
class RunSettings:
    model: FamilyModel
    kernel: MarkovKernel
    m: int
    schedule: Schedule
    steps: int
    burn_in: int
    boundary: Boundary
    method: LearningMethod = FULL_BATCH
    batch: int = 1
    weighted: bool = True
    optimizer: Optimizer = PLAIN_STEP

    @property
    def drift_kernel(self) -> MarkovKernel | None:
        return self.method.drift_kernel(self.kernel)

    @property
    def gain(self) -> float:
        """The optimizer's multiple of eta, where theory covers it."""
        assert self.optimizer.gain is not None
        return self.optimizer.gain

    @property
    def callbacks(self) -> list[Callback]:
        """The user's functions that a run calls."""
        return [*self.kernel.callbacks, *self.optimizer.callbacks, *self.method.callbacks]

    @property
    def first_averaged(self) -> int:
        return max(self.burn_in, 1)

    @property
    def tail_start(self) -> int:
        """The first step at or past (burn_in + T) / 2, where the finite-horizon limsup begins."""
        return (self.first_averaged + self.steps + 1) // 2

    def chains(self, n: int) -> int:
        """Return how many data move in one step."""
        return self.batch if self.method.reads_batches else n
