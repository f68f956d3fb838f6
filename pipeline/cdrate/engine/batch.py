"""What a worker does with a batch."""

import time
from dataclasses import dataclass

from cdrate.engine.experiment import Experiment, Values
from cdrate.foundation.arrays import Ints
from cdrate.foundation.errors import describe
from cdrate.store.layout import FAILED, REASON, STATUS, Layout, Results


@dataclass
class Finished:
    results: Results
    seconds: float


def blank_results(layout: Layout, cells: Ints) -> Results:
    variables = (*layout.variables, REASON, STATUS)
    return Results(cells, {variable.name: layout.blank(variable, (len(cells),)) for variable in variables})


def failure(layout: Layout, cells: Ints, reason: str) -> Results:
    results = blank_results(layout, cells)
    results.values[STATUS.name][:], results.values[REASON.name][:] = FAILED, reason
    return results


def compute_batch(experiment: Experiment, cells: Ints, earlier: Values | None = None) -> Finished:
    """A cell that raises is recorded with its reason, and the rest go on."""
    started, layout = time.perf_counter(), experiment.layout
    results = blank_results(layout, cells)
    columns = results.values
    for row, cell in enumerate(cells.tolist()):
        try:
            values, status = experiment.compute(layout.point(cell), earlier)
        except (Exception, SystemExit) as error:
            values, status = {REASON.name: describe(error)}, FAILED
        for name, value in values.items():
            columns[name][row] = value
        columns[STATUS.name][row] = status
    return Finished(results, time.perf_counter() - started)
