"""Quantities in words."""

import math


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.{int(seconds < 10 * size)}f} {unit}"
    return f"{seconds:.{int(seconds < 10)}f} s"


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
    return (
        f"{float(f'{10**log10_steps:.2g}'):,.0f}" if log10_steps < 7 else f"10^{log10_steps:,.0f}"
    )


def exponent_text(exponent: float) -> str:
    """Thirds as fractions, which no decimal gives exactly."""
    thirds = 3 * exponent
    if thirds == round(thirds) and round(thirds) % 3:
        return f"{round(thirds)}/3"
    return f"{exponent:g}"
