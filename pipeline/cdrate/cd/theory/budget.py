"""How much work theory may still do."""

from dataclasses import dataclass


@dataclass
class Budget:
    """In estimated seconds, never measured ones: a study's theory is the same on every machine."""

    left: float

    def spend(self, seconds: float) -> None:
        self.left -= seconds

    def affords(self, seconds: float) -> bool:
        """Spend the seconds if that many are left, and return whether they were."""
        if seconds > self.left:
            return False
        self.spend(seconds)
        return True
