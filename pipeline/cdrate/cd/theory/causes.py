"""Why runs fail to converge, and what to change where theory has nothing more exact to say."""

from collections.abc import Sequence

from cdrate.cd.theory.records import AtSize

STEADY_NOISE = 1.25  # the most by which its share of the error may differ between sizes
HORIZON = "horizon"
UNSTABLE = "unstable step"
FREEZES = "freezes"
NOISE = "noise"
OPTIMIZER = "horizon or optimizer"

ONLY_A_REFERENCE = (
    "theory does not cover this optimizer: the root of the drift and its limit law are only a reference, "
    "which its runs need not reach"
)

REMEDIES = {
    OPTIMIZER: (
        "the runs end away from the drift's root; either they need more steps or another schedule, or this "
        "optimizer has another limit"
    ),
    HORIZON: "the horizon is too short for this schedule; raise steps and the burn-in, or use { auto = true }",
    UNSTABLE: "the step is unstable; lower eta0, raise the offset, or use { auto = true }",
    FREEZES: 'rule (11) freezes the runs near the edge of Theta; raise the radius, or use boundary = "project"',
    NOISE: "the steps' own noise is not averaged out; average over more steps, or use larger batches",
}


def noise_keeps_pace(by_n: Sequence[AtSize]) -> bool:
    """Whether the noise of the batches falls like the sampling error, as they or the steps grow with n.

    It then changes the constant of the error, and not its rate.
    """
    scaled = [entry["noise"] * entry["n"] ** 0.5 for entry in by_n if entry.get("noise")]
    return len(scaled) == len(by_n) > 1 and max(scaled) <= STEADY_NOISE * min(scaled)
