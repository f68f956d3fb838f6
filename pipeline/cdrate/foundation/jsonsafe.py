"""Values as strict JSON allows them."""

import math
from typing import Any

import numpy as np


def json_safe(value: Any) -> Any:
    """NumPy's types become Python's, and NaN and infinity become null."""
    if isinstance(value, dict):
        return {key: json_safe(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return json_safe(value.tolist())
    if isinstance(value, list | tuple | range):
        return [json_safe(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
