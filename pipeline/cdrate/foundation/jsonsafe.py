"""Values as strict JSON allows them."""

import json
from typing import Any

from pydantic_core import to_json


def json_safe(value: Any) -> Any:
    """NumPy's types become Python's, and NaN and infinity become null."""
    return json.loads(to_json(value, inf_nan_mode="null", fallback=lambda array: array.tolist()))
