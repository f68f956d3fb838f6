"""Four spins in a row, each -1, 0 or 1."""

import cdrate


def phi(x):
    return [x.sum(), (x[:-1] * x[1:]).sum(), (x**2).sum()]


spin_chain = cdrate.Family(
    sites=4, values=[-1, 0, 1], phi=phi, names=["field", "coupling", "crystal"]
)
