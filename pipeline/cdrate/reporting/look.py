"""The text, colour and marker of each name and label of a study, which all of its figures share."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import xarray as xr

from cdrate.foundation.errors import warn
from cdrate.inputs.settings import show
from cdrate.inputs.settings.values import suggestion
from cdrate.rates.fitting import in_their_case
from cdrate.rates.groups import entry_names, label_key
from cdrate.reporting.figure_options import BY_VARIABLE, FigureOptions
from cdrate.store.attributes import Description

# The key of a series' variable among its labels. No dimension can have this name.
VARIABLE = " variable"
# Okabe and Ito's palette without its yellow, then three of Tol's. Both suit the colour-blind.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288"),
)
MARKERS = "osD^v<>phPX"  # they tell labels apart in greyscale
MATHEMATICS = re.compile(r"(?<!\\)\$.+?(?<!\\)\$")
LIGHTEST = 0.78  # of the ordered palette, whose yellow end is too faint on white


def plain(text: object) -> str:
    """Return a user's text with nothing that Matplotlib would read as mathematics."""
    return str(text).replace("$", r"\$")


def is_number(label: object) -> bool:
    return isinstance(label, int | float) and not isinstance(label, bool)


def number_text(value: float) -> str:
    """Return a number for a legend or a title, with a power of ten where that is shorter."""
    digits, power = f"{value:.11e}".split("e")
    if abs(int(power)) >= 4 and float(digits).is_integer():
        factor = "" if float(digits) == 1 else rf"{float(digits):g}{{\times}}"
        return f"${factor}10^{{{int(power)}}}$"
    text = f"{value:,}" if isinstance(value, int) else f"{value:,.12g}"
    return re.sub(r"^(-?\d),(\d{3})(?!,)", r"\1\2", text).replace("-", "\N{MINUS SIGN}")


class Look:
    def __init__(
        self, dataset: xr.Dataset, symbols: Mapping[str, str], given: FigureOptions
    ) -> None:
        """`symbols` are the default texts of names, and `given` overrides the study's [figures]."""
        self.dataset = dataset
        about = Description.of(dataset.attrs)
        self._layout = about.layout
        given = in_their_case(given, dataset)
        given.check_places(
            [str(name) for name in (*dataset.dims, *dataset.coords) if name != "seed"]
        )
        self.options = given.over(FigureOptions.parse(about.study.get("figures", {})))
        self._own = {label_key(name): text for name, text in (self.options.labels or {}).items()}
        self._symbols = symbols
        self.has_guides = self.options.guides is not False

    def warn_of_unknown_names(self) -> None:
        """Warn of a key of `labels` or `references` that names nothing in the results."""
        known = [BY_VARIABLE, *map(str, (*self.dataset.variables, *self.dataset.dims))]
        for dim in map(str, self.dataset.coords):
            for label in self.labels_of(dim) if dim != "seed" else ():
                known += [str(label), f"{dim}={label}"]
        keys = set(map(label_key, known))
        for option in ("labels", "references"):
            for name in getattr(self.options, option) or ():
                if label_key(name) not in keys and name.partition("[")[0] not in keys:
                    warn(
                        f"{option}: these results have no {show(name)}; {suggestion(name, dict.fromkeys(known))}"
                    )

    def is_named(self, name: str) -> bool:
        """Whether the user gave a text for this variable or dimension."""
        return label_key(name) in self._own

    def given_text(self, name: str) -> str | None:
        """Return the user's text for a variable or a dimension, or else its kind's, if either has one."""
        return self._own.get(label_key(name), self._symbols.get(name))

    def text(self, name: str) -> str:
        """Return what a figure calls a variable or a dimension."""
        given = self.given_text(name)
        variable, bracket, entry = name.partition("[")
        if given is None and bracket and variable in self.dataset.data_vars:
            return self.text(variable) + plain(bracket + entry)
        return plain(name) if given is None else given

    def symbol(self, name: str) -> str:
        """Return the shortest name for a formula: the mathematics that ends its text, or else that text."""
        text = self.text(name)
        ending = re.search(r"(?<!\\)\$[^$]+(?<!\\)\$$", text)
        return ending[0] if ending else text

    def given_label(self, dim: str, label: object) -> str | None:
        """Return the user's text for a value of a dimension, if there is one."""
        if dim == VARIABLE:
            return self.given_text(str(label))
        return self._own.get(label_key(f"{dim}={label}"), self._own.get(label_key(str(label))))

    def label(self, dim: str, label: Any, *, alone: bool = False) -> str:
        """Return "m = 2" or the user's text for it. With `alone`, a word needs no dimension before it."""
        given = self.given_label(dim, label)
        if given is not None:
            return given
        if dim == VARIABLE or (alone and isinstance(label, str)):
            return plain(label)
        return f"{self.symbol(dim)} = {number_text(label) if is_number(label) else plain(label)}"

    def label_list(self, labels: Mapping[str, Any]) -> str:
        return ", ".join(filter(None, (self.label(dim, label) for dim, label in labels.items())))

    def labels_of(self, dim: str) -> list[Any]:
        """Return every label of a dimension in the study, even where a selection has dropped some."""
        names = entry_names(self.dataset, dim)
        if names is None and dim in self.dataset.coords:
            names = self.dataset[dim]
        present = [] if names is None else names.values.ravel().tolist()
        layout = self._layout
        stored = list(layout.axis(dim).labels) if layout and layout.has_axis(dim) else []
        return list(dict.fromkeys(stored + present if set(stored) & set(present) else present))

    def styles(self, dim: str, shown: Iterable[Any] = ()) -> dict[Any, dict[str, Any]]:
        """Return the colour and marker of each label. Numbers get an ordered palette."""
        from matplotlib import colormaps

        labels: Sequence[Any] = list(dict.fromkeys([*self.labels_of(dim), *shown]))
        colours: list[Any] = [COLOURS[at % len(COLOURS)] for at in range(len(labels))]
        if len(labels) > 1 and all(map(is_number, labels)):
            labels = sorted(labels)
            steps = range(len(labels))
            colours = [colormaps["viridis"](LIGHTEST * at / steps[-1]) for at in steps]
        return {
            label: {"color": colour, "marker": MARKERS[at % len(MARKERS)]}
            for at, (label, colour) in enumerate(zip(labels, colours, strict=True))
        }
