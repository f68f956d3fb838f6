"""The variables of a CD cell."""

from cdrate.inference.reasons import REASONS
from cdrate.store.layout import Variable

_REASONS = tuple(REASONS)

RUN = (
    Variable(
        "delta",
        "finite stand-in for the theorem's limsup delta_n: the largest error of the average over the "
        "second half of the averaging period",
    ),
    Variable(
        "delta_limit", "the theorem's limsup delta_n: the error of the run's t -> infinity limit"
    ),
    Variable("delta_mle", "error of the maximum likelihood estimate"),
    Variable("delta_mple", "error of the maximum pseudo-likelihood estimate"),
    Variable("delta_last", "error of the last iterate"),
    Variable("theta_bar", "average of the iterates at the last step", ("param",)),
    Variable("theta_last", "the last iterate", ("param",)),
    Variable("theta_limit", "the run's t -> infinity limit", ("param",)),
    Variable("theta_mle", "maximum likelihood estimate", ("param",)),
    Variable("theta_mple", "maximum pseudo-likelihood estimate", ("param",)),
    Variable("distance", "error of the average at step t", ("t",)),
    Variable("iterate_distance", "error of the iterate at step t", ("t",), dtype="float32"),
    Variable(
        "movement", "distance that the average moved over the second half of the averaging period"
    ),
    Variable("freezes", "number of updates skipped near the boundary", dtype="int64"),
    Variable("last_freeze", "last step skipped near the boundary; 0 if none", dtype="int64"),
    Variable("limit_status", "how to read delta_limit", dtype="int8", flags=_REASONS),
    Variable("mle_status", "how to read delta_mle", dtype="int8", flags=_REASONS),
    Variable("mple_status", "how to read delta_mple", dtype="int8", flags=_REASONS),
)

PROOF = (
    Variable("mle_deviation", "left side of constraint (12) over its right side"),
    Variable("kernel_deviation", "left side of constraint (13) over its right side"),
    Variable("gradient_bias", "exact bias of the CD gradient: left side of (14)", ("t",)),
    Variable("gradient_bias_bound", "right side of (14)", ("t",)),
    Variable("drift", "exact expected change of the squared distance to the MLE in step t", ("t",)),
    Variable("drift_bound", "bound (15) on that change", ("t",)),
    Variable(
        "expected_y", "conditional mean of Y (16) where theta is free and outside the ball", ("t",)
    ),
    Variable(
        "expected_z", "conditional mean of Z (17) where theta is frozen or inside the ball", ("t",)
    ),
    Variable(
        "martingale_y", "first supermartingale of Lemma 5.2 over the sum of eta, as in (18)", ("t",)
    ),
    Variable(
        "martingale_z",
        "second supermartingale of Lemma 5.2 over the sum of eta, as in (19)",
        ("t",),
    ),
    Variable(
        "ball_time", "eta-weighted share of steps frozen or inside the ball, as in (20)", ("t",)
    ),
)
