"""Measure how fast contrastive divergence and other stochastic estimators converge.

The names here are the public interface. They load on first use, so that the command line starts at once.
"""

import importlib
from typing import TYPE_CHECKING

from cdrate.foundation.version import __version__ as __version__

# Left out are `open`, which would hide the built-in from a star import, and `RBM`, which needs an extra.
__all__ = [
    "CdrateError",
    "CdrateWarning",
    "ContinuousFamily",
    "DamagedStoreError",
    "Family",
    "InputError",
    "Machine",
    "RunError",
    "Sample",
    "Study",
    "adagrad_solver",
    "bias",
    "compare_rates",
    "dataset",
    "estimate",
    "exceedance",
    "fit_rate",
    "gradient_solver",
    "load_machine",
    "merge",
    "plan",
    "plot_compensated",
    "plot_couplings",
    "plot_exceedance",
    "plot_rate",
    "plot_trajectories",
    "proof_slack",
    "rate_curve",
    "replay",
    "report",
    "run",
    "spd",
    "split_error",
    "status",
    "theory",
    "training_tables",
]

_MODULES = {
    "api.analysis": [
        "bias",
        "compare_rates",
        "exceedance",
        "fit_rate",
        "proof_slack",
        "rate_curve",
        "split_error",
    ],
    "api.data": ["dataset"],
    "api.inspecting": ["status"],
    "api.merging": ["merge"],
    "api.outputs": ["open", "report"],
    "api.planning": ["plan", "theory"],
    "api.plotting": ["plot_compensated", "plot_exceedance", "plot_rate", "plot_trajectories"],
    "api.replaying": ["replay"],
    "api.running": ["run"],
    "api.trained": ["load_machine", "training_tables"],
    "boltzmann.estimator": ["RBM"],
    "boltzmann.optimisers.dc": ["spd"],
    "boltzmann.optimisers.inner": ["adagrad_solver", "gradient_solver"],
    "boltzmann.trained": ["Machine"],
    "estimation.estimate": ["estimate"],
    "api.estimate_picture": ["plot_couplings"],
    "experiments.study": ["Study"],
    "families.custom": ["Family"],
    "families.custom_continuous": ["ContinuousFamily"],
    "families.sample": ["Sample"],
    "foundation.errors": [
        "CdrateError",
        "CdrateWarning",
        "DamagedStoreError",
        "InputError",
        "RunError",
    ],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if TYPE_CHECKING:
    from cdrate.api.analysis import (
        bias,
        compare_rates,
        exceedance,
        fit_rate,
        proof_slack,
        rate_curve,
        split_error,
    )
    from cdrate.api.data import dataset
    from cdrate.api.estimate_picture import plot_couplings
    from cdrate.api.inspecting import status
    from cdrate.api.merging import merge
    from cdrate.api.outputs import open as open
    from cdrate.api.outputs import report
    from cdrate.api.planning import plan, theory
    from cdrate.api.plotting import plot_compensated, plot_exceedance, plot_rate, plot_trajectories
    from cdrate.api.replaying import replay
    from cdrate.api.running import run
    from cdrate.api.trained import load_machine, training_tables
    from cdrate.boltzmann.estimator import RBM as RBM
    from cdrate.boltzmann.optimisers.dc import spd
    from cdrate.boltzmann.optimisers.inner import adagrad_solver, gradient_solver
    from cdrate.boltzmann.trained import Machine
    from cdrate.estimation.estimate import estimate
    from cdrate.experiments.study import Study
    from cdrate.families.custom import Family
    from cdrate.families.custom_continuous import ContinuousFamily
    from cdrate.families.sample import Sample
    from cdrate.foundation.errors import (
        CdrateError,
        CdrateWarning,
        DamagedStoreError,
        InputError,
        RunError,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'cdrate' has no attribute {name!r}")
        return getattr(importlib.import_module(f"cdrate.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "open", "__version__"]
