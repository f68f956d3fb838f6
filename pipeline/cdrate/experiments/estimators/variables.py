"""The variables of a cell of rival estimators."""

from cdrate.store.layout import Variable

# The position of a reason is its flag value in a store: add new ones at the end.
OUTCOMES = {
    "found": "found",
    "does_not_exist": "no finite value exists for the dataset",
    "undetermined": "the solver gave up without evidence either way",
    "too_many_states": "the problem is too large to hold in memory",
    "no_formula": "the family, the kernel or the method offers no way to compute it",
    "diverged": "the run diverged",
    "other_basin": "the run ended in another basin than that of theta*",
}
ESTIMATE = (
    Variable("delta", "distance of the estimate from theta*"),
    Variable("theta_hat", "the estimate", ("param",)),
    Variable("seconds", "CPU time of the fit alone", repeatable=False),
    Variable("estimate_status", "how to read delta", dtype="int8", flags=tuple(OUTCOMES)),
)
OF_RUNS = (
    Variable("unfinished", "distance of a run's average from its t -> infinity limit"),
    Variable(
        "movement", "distance that a run's average moved over the second half of its averaging"
    ),
    Variable("site_updates", "cost of a run, in updates of one site of one chain"),
)
