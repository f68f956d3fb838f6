"""Why runs fail to converge, and what to change where theory has nothing more exact to say."""

from collections.abc import Mapping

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


def noise_keeps_pace(noises: Mapping[int, float]) -> bool:
    """Whether the noise of the chains or the batches falls like the sampling error.

    It then changes the constant of the error, and not its rate.
    """
    scaled = [noise * n**0.5 for n, noise in noises.items()]
    return len(scaled) > 1 and max(scaled) <= STEADY_NOISE * min(scaled)
