"""Where cdrate keeps what it can always make or fetch again."""

import os
from pathlib import Path

import platformdirs

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    chosen = os.environ.get("CDRATE_CACHE")
    if chosen:
        return Path(chosen)
    # Linux's place was once used on every system, and may hold data that were put there by hand.
    former = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "cdrate"
    if os.path.isdir(former):
        return former
    return platformdirs.user_cache_path("cdrate", appauthor=False)
