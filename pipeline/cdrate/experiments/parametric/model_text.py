"""A study's model in words, for a paragraph on its methods."""

import json

from cdrate.store.attributes import Json

MOST_LISTED = 10  # entries of theta


def model_text(model: Json) -> str:
    details = [
        f"{key} = {value}"
        for key, value in model.items()
        if key not in ("family", "theta", "values")
    ]
    if 0 < len(model.get("theta", [])) <= MOST_LISTED:
        details.append(f"theta* = {json.dumps(model['theta'])}")
    return f"the {model['family']} family" + (f" ({', '.join(details)})" if details else "")
