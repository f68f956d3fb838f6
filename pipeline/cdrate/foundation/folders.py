"""Where cdrate keeps what it can always make or fetch again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("CDRATE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "cdrate"
