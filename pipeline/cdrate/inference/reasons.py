"""Why an exact estimate has the value that it has, as a store's flags say it."""

# The position of a reason is its flag value in a store: add new ones at the end.
REASONS = {
    "not_computed": "not computed",
    "found": "found",
    "does_not_exist": "no finite value exists for the dataset",
    "undetermined": "the solver gave up without evidence either way",
    "too_many_states": "the model has too many states to enumerate",
    "method_has_none": "one-pass online CD has no t -> infinity limit",
    "outside_boundary": "the root lies outside Theta, where the run cannot follow it",
    "reference_only": "the schedule or the optimizer need not reach the root, which is only a reference",
    "no_formula": "the family, the kernel or the method offers no way to compute it",
    "on_boundary": "the limit is the projected flow's, on the edge of Theta",
    "other_basin": "the run ended in another basin than that of theta*",
}
