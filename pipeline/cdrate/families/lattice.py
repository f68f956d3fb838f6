"""The square lattice under the Ising and Potts models."""

from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import model_validator

from cdrate.families.discrete import DiscreteModel
from cdrate.families.graph import Graph
from cdrate.inputs.settings import Flag, SettingError, whole


class Lattice(DiscreteModel):
    """Sites in row order. A periodic side of one or two sites gains no edge: it has none to add."""

    always_stated: ClassVar[tuple[str, ...]] = ("periodic",)
    layouts = ("rows", "grid")
    param_names: ClassVar[list[str]] = ["field", "coupling"]
    rows: Annotated[int, whole(1, 256)]
    cols: Annotated[int, whole(1, 256)]
    periodic: Flag = False

    @model_validator(mode="after")
    def _has_an_edge(self) -> Self:
        if self.rows * self.cols < 2:
            raise SettingError("rows", "a single site has no coupling; use a larger lattice")
        return self

    @cached_property
    def graph(self) -> Graph:
        grid = np.arange(self.rows * self.cols).reshape(self.rows, self.cols)
        edges = []
        for lines in (grid, grid.T):
            edges.append(np.column_stack([lines[:, :-1].ravel(), lines[:, 1:].ravel()]))
            if self.periodic and lines.shape[1] > 2:
                edges.append(lines[:, [0, -1]])
        return Graph(grid.size, np.concatenate(edges))

    @property
    def statistic_bound(self) -> float:
        return float(max(self.site_count, len(self.graph.edges)))

    def agreements(self, states: np.ndarray) -> np.ndarray:
        first, second = self.graph.edges.T
        return (states[:, first] == states[:, second]).sum(axis=1)
