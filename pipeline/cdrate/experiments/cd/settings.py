"""The keys of a CD study's own tables."""

from typing import Annotated

from pydantic import Field

from cdrate.cd.run.settings import MAX_M
from cdrate.experiments.grid import USUAL_SEEDS, Seeds, counts_up_to
from cdrate.families.dataset import MAX_N
from cdrate.inputs.settings import Flag, Section, real


class CdSection(Section):
    always_stated = ("limits",)
    limits: Flag = True


class GridSection(Section):
    n: Annotated[list[int], counts_up_to(MAX_N)] = Field(examples=["n = [100, 1000, 10000]"])
    m: Annotated[list[int], counts_up_to(MAX_M)] = Field([1])
    seeds: Seeds = USUAL_SEEDS


class TheorySection(Section):
    gamma: Annotated[float, real(above=0, below=0.5)] = 0.25
    beta: Annotated[float, real(above=1, most=1e6)] = 2.0
    diagnose: Flag = False
