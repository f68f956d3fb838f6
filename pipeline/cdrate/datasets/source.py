"""A study's [data] table, and the bits that it leads to."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from cdrate.arrays import Array
from cdrate.datasets.downloads import PUBLIC, fetch
from cdrate.datasets.files import BINARISATIONS, binarise, pick, read_arrays
from cdrate.fields import Listed, Section, Seed, SettingError, Text, one_of, under, whole
from cdrate.streams import stream

GENERATED = "bars-and-stripes"
Names = Annotated[tuple[Text, ...], Listed]


@dataclass(frozen=True, eq=False)
class Bits:
    """Packed, so that they are small to send."""

    packed: tuple[Array, Array]
    width: int

    @property
    def train(self) -> Array:
        return np.unpackbits(self.packed[0], axis=1, count=self.width)

    @property
    def test(self) -> Array:
        return np.unpackbits(self.packed[1], axis=1, count=self.width)

    def identity(self) -> dict[str, object]:
        digest = hashlib.sha256(b"".join(part.tobytes() for part in self.packed)).hexdigest()[:16]
        return {
            "train_rows": len(self.packed[0]),
            "test_rows": len(self.packed[1]),
            "width": self.width,
            "hash": digest,
        }


class DataSection(Section):
    name: Annotated[str, one_of(*PUBLIC, GENERATED)] | None = None
    path: Text | None = None
    test_path: Text | None = None
    train: Names | None = None
    test: Names | None = None
    binarize: Annotated[str, one_of(*BINARISATIONS)] = "sample"
    seed: Seed = 0
    size: Annotated[int, whole(2, 64)] = 4
    rows: Annotated[int, whole(1, 10**6)] = 500

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.name is None) == (self.path is None):
            raise SettingError("", 'give either name = "mnist" or path = "file", and not both')
        for key in sorted(self.model_fields_set):
            if self.name and key in ("test_path", "train", "test"):
                raise SettingError(key, "it goes with path, not with name; remove it")
            if self.name != GENERATED and key in ("size", "rows"):
                raise SettingError(key, f"it is for {GENERATED} only; remove it")
        return self

    def load(self, folder: Path) -> Bits:
        parts = self._raw(folder)
        if len({part.shape[1] for part in parts}) > 1:
            raise SettingError("test", "its rows differ in width from the training data's; name matching data")
        # A stray 2 among bits, such as a column of labels, must not turn the whole file into faint grey.
        grey, bits = max(np.nanmax(part) for part in parts) > 127, []
        for key, part in zip(("train", "test"), parts, strict=False):
            with under(key):
                bits.append(
                    np.packbits(binarise(part, self.binarize, stream("binarise", key, self.seed), grey), axis=1)
                )
        return Bits((bits[0], bits[1] if len(bits) > 1 else bits[0][:0]), parts[0].shape[1])

    def _raw(self, folder: Path) -> list[Array]:
        if self.name == GENERATED:
            return [bars_and_stripes(self.size, self.rows, key, self.seed) for key in ("train", "test")]
        if self.name:
            with under("name"):
                return [pick(read_arrays(path := fetch(part)), part.arrays, path) for part in PUBLIC[self.name]]
        with under("path"):
            arrays = read_arrays(path := folder / Path(self.path or "").expanduser())
        with under("train"):
            parts = [pick(arrays, self.train, path)]
        if self.test_path:
            with under("test_path"):
                arrays = read_arrays(path := folder / Path(self.test_path).expanduser())
        with under("test"):
            return [*parts, pick(arrays, self.test, path)] if self.test or self.test_path else parts


def bars_and_stripes(size: int, rows: int, *key: object) -> Array:
    """Square images whose rows, or else whose columns, are each all on or all off."""
    rng = stream(GENERATED, *key)
    images = np.repeat(rng.integers(2, size=(rows, size, 1), dtype=np.uint8), size, axis=2)
    return np.where(rng.random((rows, 1, 1)) < 0.5, images, images.transpose(0, 2, 1)).reshape(rows, -1)
