"""What theory says of a CD study, as `cdrate.theory` returns it and a store keeps it.

These are JSON values, so NaN and infinity stand as None. docs/theory.md explains the keys.
"""

from typing import Any, NotRequired, TypedDict

from cdrate.inputs.settings import Tables

Matrix = list[list[float]]


class ScaledLaw(TypedDict):
    """An estimate's error is about n^slope times a normal with this covariance."""

    covariance: Matrix | None
    slope: float
    norm: dict[str, float]  # of that normal, by statistic


class Assumption(TypedDict):
    assumption: str
    holds: bool | None
    detail: str


TheoremConstants = TypedDict(
    "TheoremConstants",
    {
        "scope": str,
        "C": float,
        "lambda": float,
        "L": float | None,
        "zeta": float | None,
        "alpha": float,
        "a_m": float | None,
        "K_m": float | None,
        "K_direct": float | None,
        "m_min": int | None,
        "diameter": float,
    },
)


class LimitLaw(TypedDict):
    identified: bool  # where it is false, the variances are infinite
    trace: float
    trace_inverse_fisher: float
    efficiency: float
    covariance: Matrix | None
    variances: list[float]
    drift_rates: NotRequired[list[float]]  # in a CD study
    sqrt_n_delta: dict[str, float]  # by statistic


class AtSize(TypedDict, total=False):
    n: int
    b_nm: float
    q10: float
    q25: float
    median: float
    q75: float
    q90: float
    mean: float
    rms: float
    last: dict[str, float]  # the same statistics for the last iterate of one pass
    to_target: dict[str, float]  # and for the distance from the target, where that is not theta*
    target_error: float
    no_estimate: float
    steps: int
    floor: float
    noise: float
    noisy: bool  # it is over a quarter of the sampling error, but falls like that
    converges: bool
    cause: str
    remedy: str
    log10_steps_needed: float
    log10_steps_suggested: float


class GroupTheory(TypedDict, total=False):
    key: dict[str, Any]
    schedule: Tables
    chosen: str  # the runs that cdrate chose, in words
    assumptions: list[Assumption]
    constants: TheoremConstants
    target: list[float] | None  # at the largest n; None where it is not known
    target_error: float | None
    follows_n: bool
    sandwich: LimitLaw
    laws: dict[str, ScaledLaw]  # of further estimates, by the variable that holds them
    by_n: list[AtSize]
    unidentified: str  # why hidden units leave its parameters without a verdict
    obstacle: str  # why no run can estimate theta*
    suggested_schedule: Tables
    warnings: list[str]
    notes: list[str]


class Theory(TypedDict, total=False):
    gamma: float
    beta: float
    parameters: list[str]
    classes: dict[str, list[Any]]  # of a user's family, for losses between laws
    groups: list[GroupTheory]
    warnings: list[str]
