"""Quantities in words."""

import math
import os
import shlex
import subprocess
from collections.abc import Sequence
from fractions import Fraction

MOST_DIGITS = 7
MOST_LISTED = 8
LARGEST_DENOMINATOR = 6


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{rounded(seconds / size)} {unit}"
    return f"{rounded(seconds)} s"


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
    return rounded(round(10**log10_steps))


def rounded(number: float) -> str:
    """To two digits."""
    return f"{float(f'{number:.2g}'):,.10g}"


def slope_text(slope: float) -> str:
    """A fraction where it is a simple one."""
    fraction = Fraction(slope).limit_denominator(LARGEST_DENOMINATOR)
    return str(fraction) if abs(fraction - slope) < 1e-12 else f"{slope:.3g}"


def in_a_row(items: Sequence[object], word: str) -> str:
    """As in "a, b or c", where the word is "or"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} {word} {last}" if others else last


def some_of(items: Sequence[object], most: int = MOST_LISTED, separator: str = ", ") -> str:
    """List the first items, and count the rest."""
    rest = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return separator.join([*map(str, items[:most]), *rest])


def command_line(*words: str) -> str:
    """Return a command as this system's shell reads it."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
