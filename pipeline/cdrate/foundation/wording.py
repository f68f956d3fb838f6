"""Quantities in words."""

import math
import os
import shlex
import subprocess
from collections.abc import Sequence
from fractions import Fraction

MOST_DIGITS = 7
LARGEST_DENOMINATOR = 6


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{_two_figures(seconds / size)} {unit}"
    return f"{_two_figures(seconds)} s"


def _two_figures(number: float) -> str:
    return f"{number:.1f}" if number < 10 else f"{number:,.0f}"


def byte_size(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count / 1e3:.0f} kB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def steps_text(log10_steps: float | None) -> str:
    """Horizons can pass the range of a float, so they travel as logarithms."""
    if log10_steps is None or math.isinf(log10_steps):
        return "over 10^300"
    if log10_steps >= MOST_DIGITS:
        return f"10^{log10_steps:,.0f}"
    rounded = float(f"{10**log10_steps:.2g}")
    return f"{rounded:,.0f}"


def rounded(number: float) -> str:
    """To two digits."""
    return f"{float(f'{number:.2g}'):,.10g}"


def slope_text(slope: float) -> str:
    """A fraction where it is a simple one."""
    fraction = Fraction(slope).limit_denominator(LARGEST_DENOMINATOR)
    return str(fraction) if abs(fraction - slope) < 1e-12 else f"{slope:.3g}"


def either(labels: Sequence[object]) -> str:
    *others, last = map(str, labels)
    return f"{', '.join(others)} or {last}" if others else last


def command_line(*words: str) -> str:
    """Return a command as this system's shell reads it."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
