"""Where no estimate exists theta is +inf. Older releases stored NaN, which sums in xarray skip."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cdrate.store.layout import Layout

CORRECTION = "infinite_estimates"  # what a store records once it holds them
# By kind, the error behind each estimate.
ERRORS = {
    "cd": {
        "theta_bar": "delta",
        "theta_last": "delta",
        "theta_limit": "delta_limit",
        "theta_mle": "delta_mle",
        "theta_mple": "delta_mple",
    },
    "estimators": {"theta_hat": "delta"},
}


def errors_behind(layout: Layout) -> dict[str, str]:
    return ERRORS.get(layout.experiment, {})


def is_to_be_infinite(layout: Layout, name: str, values_of: Callable[[str], Any]) -> Any:
    """Find the entries of an estimate that an older release left NaN. Padding has no true value, and stays."""
    is_missing = np.isnan(values_of(name)) & np.isinf(values_of(errors_behind(layout)[name]))
    if layout.has_variable("theta_true"):
        return is_missing & ~np.isnan(values_of("theta_true"))
    return is_missing
