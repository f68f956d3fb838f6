"""The order of work: a few seeds everywhere first, so that a partial store already gives a slope."""

import math
from collections.abc import Callable, Iterable, Iterator

from cdrate.engine.experiment import Experiment
from cdrate.store.writer import Piece

SHARES_OF_SEEDS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)  # that are done after each pass


def in_passes(
    experiment: Experiment, pieces: Iterable[Piece], stays_whole: Callable[[Piece], bool] | None
) -> Iterator[Piece]:
    """Yield the same cells in a few passes over the grid. No pass parts seeds that share their cost."""
    layout = experiment.layout
    seeds = layout.shape[-1]
    for share in SHARES_OF_SEEDS:
        later = []
        for piece in pieces:
            ends = (layout.point(int(cell)) for cell in piece.cells[[0, -1]])
            at_once = max(map(experiment.seeds_at_once, ends))
            is_due = piece.cells % seeds < at_once * math.ceil(share * seeds / at_once)
            if not is_due.any():
                later.append(piece)
            elif is_due.all() or (stays_whole and stays_whole(piece)):
                yield piece
            else:
                later.append(Piece(piece.cells[~is_due]))
                yield Piece(piece.cells[is_due])
        pieces = later
