"""The options of figures, as a study's [figures] table and the plot functions take them."""

from functools import partial
from typing import Annotated, Any, Self

from pydantic import BeforeValidator

from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import Flag, SettingError, show, under, word
from cdrate.inputs.settings.section import Options
from cdrate.inputs.settings.values import Text, as_real, as_text
from cdrate.rates.options import as_table_of

WIDTHS = {"column": 3.25, "full": 6.75}  # in inches, of a page with two columns
NARROWEST, WIDEST = 2, 20
PLACES = ("row", "col", "hue")
BY_VARIABLE = "variable"  # stands where a dimension may, for the variables that a figure shows


def _as_width(given: object) -> str | float:
    if isinstance(given, str) and not given.replace(".", "", 1).isdecimal():
        return word(given, WIDTHS)
    inches = as_real(float(given) if isinstance(given, str) else given)
    if not NARROWEST <= inches <= WIDEST:
        raise InputError(f'give {NARROWEST} to {WIDEST} inches, or "column" or "full"')
    return inches


def _as_marked_text(given: object) -> str:
    """Read text in which a pair of dollar signs encloses mathematics."""
    if isinstance(given, str) and not given.isprintable():
        raise InputError(
            f"{show(given)} holds a control character; keep backslashes as they are, "
            "with '...' in a study file or r\"...\" in Python"
        )
    text = as_text(given)
    if "$" in text:
        from matplotlib.figure import Figure

        try:
            Figure().text(0, 0, text, usetex=False).get_window_extent()
        except ValueError as error:
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"Matplotlib cannot read this as mathematics: {cause}") from None
    return text


class FigureOptions(Options):
    """Each is None unless it is given. `figure` explains them."""

    row: Text | None = None
    col: Text | None = None
    hue: Text | None = None
    labels: Annotated[Any, BeforeValidator(partial(as_table_of, _as_marked_text))] = None
    width: Annotated[str | float | None, BeforeValidator(_as_width)] = None
    guides: Flag | None = None
    references: Annotated[Any, BeforeValidator(partial(as_table_of, as_real))] = None

    @classmethod
    def parse(cls, table: object) -> Self:
        options = super().parse(table)
        taken: dict[str, str] = {}
        for place, dim in options.places.items():
            if taken.setdefault(dim, place) != place:
                raise SettingError(
                    place, f"{show(dim)} is already the {taken[dim]}; name another dimension"
                )
        return options

    @property
    def places(self) -> dict[str, str]:
        """The dimension of each of `row`, `col` and `hue` that is set."""
        return {place: dim for place, dim in self.given.items() if place in PLACES}

    def check_places(self, dims: list[str]) -> None:
        """Refuse a row, column or hue that is none of these dimensions."""
        for place, dim in self.places.items():
            with under(place):
                word(dim, dict.fromkeys([*dims, BY_VARIABLE]))

    def over(self, stated: "FigureOptions") -> "FigureOptions":
        """Return these options, and the stated ones wherever these leave room."""
        taken = self.places.values()
        ceded = {place: None for place, dim in stated.places.items() if dim in taken}
        tables = {
            key: stated.given.get(key, {}) | self.given.get(key, {})
            for key in ("labels", "references")
        }
        return stated.model_copy(update=ceded | self.given | tables)
