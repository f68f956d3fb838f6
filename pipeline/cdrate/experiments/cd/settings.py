"""The keys of a CD study's own tables."""

from typing import Annotated, Any

from pydantic import Field

from cdrate.cd.run.boundary import RULES
from cdrate.cd.run.settings import MAX_BATCH, MAX_M, MAX_STEPS
from cdrate.experiments.grid import Seeds, counts_up_to
from cdrate.families.dataset import MAX_N
from cdrate.inputs.settings import Flag, Section, one_of, real, whole


class SweptSettings(Section):
    """Keys of [cd] that may move to [grid]. Their order is that of a store's dimensions."""

    method: Any = Field("cd", description="learning method")
    optimizer: Any = Field("sgd", description="rule that turns a gradient into a step")
    kernel: Any = Field("gibbs-random", description="transition kernel")
    init: Any = Field("zeros", description="starting point")
    boundary: Annotated[str, one_of(*RULES)] = Field("none", description="rule at the boundary")
    radius: Annotated[float | None, real(above=0, most=1e6)] = Field(
        None, description="radius of Theta"
    )
    averaging: Annotated[str, one_of("weighted", "uniform")] = Field(
        "weighted", description="weights of the average"
    )
    batch: Annotated[int, whole(1, MAX_BATCH)] = Field(1, description="data in a batch")
    steps: Annotated[int | None, whole(1, MAX_STEPS)] = Field(None, description="number of steps")
    site_updates: Annotated[float | None, real(least=1, most=1e30)] = Field(
        None, description="cost of a run in site updates, in place of steps"
    )
    steps_power: Annotated[float, real(least=0, most=2)] = Field(
        0.0, description="power of n that multiplies the steps"
    )
    burn_in: Annotated[int, whole(0, MAX_STEPS)] = Field(0, description="first averaged step")
    burn_in_fraction: Annotated[float, real(least=0, below=1)] = Field(
        0.0, description="burn-in as a share of the steps"
    )


class CdSection(Section):
    always_stated = ("limits",)
    limits: Flag = True


class GridSection(Section):
    n: Annotated[list[int], counts_up_to(MAX_N)] = Field(examples=["n = [100, 1000, 10000]"])
    m: Annotated[list[int], counts_up_to(MAX_M)] = Field(examples=["m = [1]"])
    seeds: Seeds = Field(examples=["seeds = 200"])


class TheorySection(Section):
    gamma: Annotated[float, real(above=0, below=0.5)] = 0.25
    beta: Annotated[float, real(above=1, most=1e6)] = 2.0
    diagnose: Flag = False
