"""How much work theory may still do."""

from dataclasses import dataclass


@dataclass
class Budget:
    """In estimated seconds, never measured ones: a study's theory is the same on every machine."""

    left: float

    def spend(self, seconds: float) -> None:
        self.left -= seconds

    def affords(self, seconds: float) -> bool:
        """If it does, the seconds are spent."""
        if seconds > self.left:
            return False
        self.spend(seconds)
        return True
