"""Where release 6f2031c had the objects that users can hold. Their pickles and hashes use those names."""

_BOLTZMANN = "cdrate.experiments.boltzmann"
# From the present name of a module or class to the released one.
RELEASED_NAMES = {
    "cdrate.Machine": f"{_BOLTZMANN}.trained.Machine",
    "cdrate.RBM": f"{_BOLTZMANN}.estimator.RBM",
    "cdrate.boltzmann.trained": f"{_BOLTZMANN}.trained",
    "cdrate.boltzmann.estimator": f"{_BOLTZMANN}.estimator",
    "cdrate.boltzmann.methods": f"{_BOLTZMANN}.training.methods",
    "cdrate.boltzmann.run": f"{_BOLTZMANN}.training.run",
    "cdrate.boltzmann.optimisers": f"{_BOLTZMANN}.optimisers",
    "cdrate.estimation": "cdrate.experiments.cd.estimation",
    "cdrate.api.estimate_picture": "cdrate.experiments.cd.estimation.picture",
}


def released_name(name: str) -> str:
    """Return the dotted name that an object had in the release."""
    for present, released in RELEASED_NAMES.items():
        if f"{name}.".startswith(f"{present}."):
            return released + name.removeprefix(present)
    return name
