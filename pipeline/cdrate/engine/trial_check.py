"""Comparing what workers give with what the same cells gave in the driver."""

import numpy as np

from cdrate.engine.batch import blank_results
from cdrate.engine.experiment import Outcome
from cdrate.foundation.errors import warn
from cdrate.store.comparing import disagreements
from cdrate.store.layout import OK, STATUS, Layout, Results


class TrialCheck:
    def __init__(self, layout: Layout, trials: dict[int, Outcome]) -> None:
        self.layout = layout
        self.trials = dict(trials)

    def compare(self, results: Results) -> None:
        """Warn of the first cell that differs from its trial."""
        rows = np.flatnonzero(np.isin(results.cells, list(self.trials))) if self.trials else ()
        for row in rows:
            there = results[row : row + 1]
            cell = int(there.cells[0])
            trial = self.trials.pop(cell, None)
            if trial is None or there.values[STATUS.name][0] != OK:
                continue
            here = blank_results(self.layout, there.cells)
            for name, value in (trial.values | {STATUS.name: trial.status}).items():
                here.values[name][0] = value
            names = [
                name for name, differs in disagreements(self.layout, here, there).items() if differs
            ]
            if names:
                self.trials.clear()
                warn(
                    f"at {self.layout.describe(cell)}, a worker and this process gave different "
                    f"{', '.join(names)}, and the store holds the worker's. Either a setting made at import, "
                    "such as a library's precision, never reached the workers: make it inside the function. Or "
                    "the function draws from a generator other than its argument, or loops over a set"
                )
