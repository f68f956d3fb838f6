"""Settings that follow the sample size."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

from cdrate.foundation.errors import InputError
from cdrate.inputs.settings.section import Section, under
from cdrate.inputs.settings.values import Positive, as_whole, in_range, real

S = TypeVar("S", bound=Section)


class Rule(Section):
    """times n^n_power (log n)^log_power."""

    always_stated = ("times", "n_power")
    times: Positive = 1.0
    n_power: Annotated[float, real(least=-10, most=10)] = 0.0
    log_power: Annotated[float, real(least=-10, most=10)] = 0.0

    def _value(self, n: int) -> float:
        if n == 1 and self.log_power < 0:
            raise InputError("a negative power of log n has no value at n = 1; start at a larger n")
        return self.times * n**self.n_power * math.log(n) ** self.log_power

    def at(self, n: int) -> float:
        value = self._value(n)
        if not 0 < value < math.inf:
            raise InputError(
                f"the rule gives {value:g} at n = {n:,}; it must be positive and finite"
            )
        return value

    def whole_at(self, n: int) -> int:
        """The ceiling, and at least 1. Rounding first keeps 1000^(1/3) at 10."""
        return max(1, math.ceil(float(f"{min(self._value(n), 1e18):.12g}")))

    @property
    def label(self) -> str:
        factors = [f"{self.times:g}"] if self.times != 1 else []
        for name, power in (("n", self.n_power), ("log(n)", self.log_power)):
            if power:
                factors.append(name if power == 1 else f"{name}^{power:g}")
        return " ".join(factors) or "1"


def is_rule(given: object) -> bool:
    return isinstance(given, Mapping) and any(key in Rule.model_fields for key in given)


def _as_scalable(given: object) -> float | Rule:
    if isinstance(given, Rule):
        return given
    return Rule.parse(given) if isinstance(given, Mapping) else in_range(given, above=0)


def as_count(given: object, most: int) -> int | Rule:
    return Rule.parse(given) if isinstance(given, Mapping) else as_whole(given, 1, most)


def count_at(count: int | Rule, n: int) -> int:
    return count.whole_at(n) if isinstance(count, Rule) else count


def at_size(section: S, n: int) -> S:
    """With each of its rules replaced by that rule's value."""
    values = {}
    for name in type(section).model_fields:
        value = getattr(section, name)
        if isinstance(value, Rule):
            with under(name):
                values[name] = value.at(n)
    return section.model_copy(update=values) if values else section


# A positive number, or a rule that `at_size` turns into one before it is used.
Scalable = Annotated[Any, BeforeValidator(_as_scalable)]
