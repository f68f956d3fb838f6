"""What every way of drawing datasets provides."""

from abc import ABC, abstractmethod
from typing import ClassVar

from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Rng


class SamplingMethod(ABC):
    """It is prepared once for a law, and sent to the workers."""

    source: ClassVar[str] = "exact"

    @abstractmethod
    def draw(self, n: int, rng: Rng) -> Dataset: ...

    @property
    def sweeps_a_datum(self) -> float:
        """Its rough cost."""
        return 1

    @property
    def outside(self) -> Dataset | None:
        """The data's law as weighted states, where it is not the model's."""
        return None

    @property
    def in_doubt(self) -> bool:
        """Whether its preparation already failed to show that the data follow the law."""
        return False
