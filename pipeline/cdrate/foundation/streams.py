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


class Multinomial:
    """NumPy gives the last category whatever is left, so the likeliest one takes that place."""

    def __init__(self, law: Floats) -> None:
        self.order = np.argsort(law, kind="stable")
        self.ascending = law[self.order]

    def draw(self, n: int, rng: Rng) -> Ints:
        counts = np.empty(len(self.order), dtype=np.int64)
        counts[self.order] = rng.multinomial(n, self.ascending)
        return counts
