"""Random streams keyed by what a run is, never by its position, batch or worker."""

import hashlib
import json

import numpy as np

from cdrate.foundation.arrays import Floats, Ints, Rng


def digest(*parts: object) -> str:
    """A 128-bit hash of JSON values, whatever the order of their keys."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def stream(*key: object) -> Rng:
    return np.random.Generator(np.random.SFC64(int(digest(*key), 16)))


def draw_rows(chances: Floats, rng: Rng) -> Ints:
    """One column for each row, which holds that row's probabilities."""
    below = np.cumsum(chances[:, :-1], axis=1)
    return (rng.random((len(chances), 1)) >= below).sum(axis=1)
