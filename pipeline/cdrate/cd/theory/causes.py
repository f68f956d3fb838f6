"""Why runs fail to converge, and what to change where theory has nothing more exact to say."""

HORIZON = "horizon"
UNSTABLE = "unstable step"
FREEZES = "freezes"
NOISE = "noise"

REMEDIES = {
    HORIZON: "the horizon is too short for this schedule; raise steps and the burn-in, or use { auto = true }",
    UNSTABLE: "the step is unstable; lower eta0, raise the offset, or use { auto = true }",
    FREEZES: 'rule (11) freezes the runs near the edge of Theta; raise the radius, or use boundary = "project"',
    NOISE: "the steps' own noise is not averaged out; average over more steps, or use larger batches",
}
