"""Numbers as a reader wants them."""

from fractions import Fraction

LARGEST_DENOMINATOR = 6


def rounded(number: float) -> str:
    """To two digits."""
    return f"{float(f'{number:.2g}'):,.10g}"


def slope_text(slope: float) -> str:
    """A fraction where it is a simple one."""
    fraction = Fraction(slope).limit_denominator(LARGEST_DENOMINATOR)
    return str(fraction) if abs(fraction - slope) < 1e-12 else f"{slope:.3g}"
