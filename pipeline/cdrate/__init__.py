"""Measure how fast contrastive divergence and other stochastic estimators converge.

The names here are the public interface. They load on first use, so that the command line starts at once.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "api.running": ["run"],
    "api.outputs": ["open", "report"],
    "api.planning": ["plan", "theory"],
    "api.inspecting": ["replay", "status"],
    "experiments.study": ["Study"],
    "families.custom": ["Family"],
    "experiments.cd.estimation.estimate": ["estimate"],
    "rates.fit": ["fit_rate", "rate_curve"],
    "experiments.cd.results.inference": ["compare_rates", "exceedance", "split_error"],
    "experiments.cd.results.slack": ["proof_slack"],
    "reporting.rate_plots": ["plot_compensated", "plot_exceedance", "plot_rate", "plot_trajectories"],
    "api.trained": ["Machine", "load_machine"],
    "experiments.boltzmann.optimisers.dc": ["spd"],
    "experiments.boltzmann.optimisers.inner": ["adagrad_solver", "gradient_solver"],
    "foundation.errors": ["CdrateError", "CdrateWarning", "DamagedStoreError", "InputError", "RunError"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
# `open` is left out, so that a star import does not hide the built-in.
__all__ = sorted(set(_HOMES) - {"open"})


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cdrate' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cdrate.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
