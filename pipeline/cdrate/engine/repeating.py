"""Telling a result that has changed from one that differs on every call, as a timing does."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from cdrate.foundation.errors import InputError
from cdrate.store.comparing import (
    Differences,
    Unrepeatable,
    differences_between,
    names_of,
    numbers_given,
    without,
)
from cdrate.store.layout import Layout, Results

MOST_CALLS = 24  # enough that a coin is not taken for a constant
FEWEST_CELLS = 6
SECONDS = 2.0


@dataclass
class Repeats:
    unrepeatable: set[Unrepeatable] = field(default_factory=set)

    def changed(
        self,
        layout: Layout,
        before: Results,
        now: Results,
        is_elsewhere: bool,
        compute: Callable[[list[int]], Results],
        earlier: Results | None = None,
    ) -> Differences:
        """Return the differences in those variables that repeat when their cells are computed again.

        `earlier` holds what `compute` has already given for them.
        """
        found = differences_between(layout, before, now, is_elsewhere)
        found = without(layout, found, self.unrepeatable)
        known = -1
        while found and len(self.unrepeatable) > known:
            known = len(self.unrepeatable)
            cells = _from_each_branch(layout, list(found))
            first = earlier.of(cells) if earlier else compute(cells)
            started = time.monotonic()
            for _ in range(max(MOST_CALLS // len(cells), 1)):
                for cell, names in differences_between(layout, first, compute(cells)).items():
                    self.unrepeatable |= {(name, *names_of(layout, cell)) for name in names}
                found = without(layout, found, self.unrepeatable)
                if not found or time.monotonic() - started > SECONDS:
                    break
        return found

    def require_some(self, layout: Layout, results: Results) -> None:
        """Refuse a cell that has numbers besides its timings, if none of them repeats."""
        given = numbers_given(layout, results)
        compared = [name for name in given if layout.variable(name).repeatable]
        for at, cell in enumerate(results.cells.tolist() if self.unrepeatable else ()):
            names = [name for name in compared if given[name][at]]
            if names and not without(layout, {cell: names}, self.unrepeatable):
                raise InputError(
                    f"two calls for {layout.describe(cell)} gave different {', '.join(names)}, so no "
                    "result could be checked, replayed or paired. Draw every random number from the "
                    "generator that your function is given, and name a timing `seconds` or `..._seconds`. "
                    "If it cannot repeat, set spot_checks = false at the top of the study"
                )


def _from_each_branch(layout: Layout, cells: list[int]) -> list[int]:
    """Choose the first of each, and further ones until there are FEWEST_CELLS."""
    counts = Counter[tuple[str, ...]]()
    ranks = {}
    for cell in cells:
        branch = names_of(layout, cell)
        ranks[cell] = counts[branch]
        counts[branch] += 1
    return sorted(cells, key=ranks.__getitem__)[: max(len(counts), FEWEST_CELLS)]


def contradiction(layout: Layout, found: Differences, when: str, changes: list[str]) -> InputError:
    cell, names = next(iter(found.items()))
    environment = f" The environments differ: {', '.join(changes)}." if changes else ""
    return InputError(
        f"at {layout.describe(cell)}, your code gave different {', '.join(names)} {when}.{environment} "
        "So it depends on something besides its arguments: a library's setting, such as its precision, "
        "that was made outside the function or by another cell; a file that changed; or the order of a set. "
        "Make each setting inside the function, for every cell. If you know that only the random numbers "
        "differ, set spot_checks = false at the top of the study"
    )
