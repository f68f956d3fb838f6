"""Streams for users' own functions: a few microseconds a cell, and the legacy generators too."""

import hashlib
import random
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from cdrate.foundation.arrays import Array, Rng
from cdrate.foundation.streams import digest

# A key has a part for each generator, so that the two Mersenne Twisters give different numbers.
OWN_PART = slice(0, 32)
NUMPY_PART = slice(32, 48)
PYTHON_PART = slice(48, 64)


def cell_keys(parts: Iterable[object], seeds: Iterable[int]) -> list[bytes]:
    """A key for each seed. `parts` are JSON values that say what else the cells are."""
    shared = digest(*parts)
    return [hashlib.blake2b(f"{shared} {seed}".encode()).digest() for seed in seeds]


def keyed_stream(key: bytes) -> Rng:
    return np.random.Generator(np.random.SFC64(HashedSeed(key[OWN_PART])))  # type: ignore[arg-type]


def seed_global_generators(key: bytes) -> None:
    """With 128 bits each: 32 would collide within a large study."""
    np.random.seed(np.frombuffer(key[NUMPY_PART], "<u4"))  # noqa: NPY002
    random.seed(int.from_bytes(key[PYTHON_PART], "little"))
    if torch := sys.modules.get("torch"):
        torch.manual_seed(int.from_bytes(hashlib.blake2b(key, digest_size=8).digest(), "little"))


class HashedSeed(ISpawnableSeedSequence):
    """A hash needs none of SeedSequence's mixing, which costs more than a small cell."""

    def __init__(self, entropy: bytes) -> None:
        self.entropy = entropy
        self.parent: np.random.SeedSequence | None = None

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        size = np.dtype(dtype).itemsize
        return np.frombuffer(hashlib.shake_128(self.entropy).digest(n_words * size), dtype)

    def spawn(self, n_children: int) -> list[Any]:
        if self.parent is None:
            self.parent = np.random.SeedSequence(int.from_bytes(self.entropy, "little"))
        return self.parent.spawn(n_children)
