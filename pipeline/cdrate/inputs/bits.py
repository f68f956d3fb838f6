"""A study's [data] table, and the bits that it leads to."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BeforeValidator, model_validator

from cdrate.foundation.arrays import Array
from cdrate.foundation.streams import stream
from cdrate.inputs.binarising import BINARISATIONS, binarise
from cdrate.inputs.downloads import PUBLIC, fetch
from cdrate.inputs.files import pick, read_file
from cdrate.inputs.settings import Section, SettingError, under
from cdrate.inputs.values import Flag, Listed, Seed, Text, one_of, whole

GENERATED = "bars-and-stripes"
Names = Annotated[tuple[Text, ...], Listed]

Columns = Annotated[
    tuple[Annotated[Text, BeforeValidator(lambda c: str(c) if type(c) is int else c)], ...], Listed
]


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
    columns: Columns | None = None
    header: Flag | None = None
    binarize: Annotated[str, one_of(*BINARISATIONS)] = "sample"
    seed: Seed = 0
    size: Annotated[int, whole(2, 64)] = 4
    rows: Annotated[int, whole(1, 10**6)] = 500

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.name is None) == (self.path is None):
            raise SettingError("", 'give either name = "mnist" or path = "file", and not both')
        for key in sorted(self.model_fields_set):
            if self.name and key in ("test_path", "train", "test", "columns", "header"):
                raise SettingError(key, "it goes with path, not with name; remove it")
            if self.name != GENERATED and key in ("size", "rows"):
                raise SettingError(key, f"it is for {GENERATED} only; remove it")
        return self

    def load(self, folder: Path) -> Bits:
        parts = self._raw(folder)
        if len({part.shape[1] for part in parts}) > 1:
            raise SettingError(
                self._key("test"),
                "its rows differ in width from the training data's; name matching data",
            )
        brightest, bits = max(np.nanmax(part) for part in parts), []
        for key, part in zip(("train", "test"), parts, strict=False):
            with under(self._key(key)):
                rng = stream("binarise", key, self.seed)
                bits.append(np.packbits(binarise(part, self.binarize, rng, brightest), axis=1))
        return Bits((bits[0], bits[1] if len(bits) > 1 else bits[0][:0]), parts[0].shape[1])

    def _raw(self, folder: Path) -> list[Array]:
        if self.name == GENERATED:
            return [
                bars_and_stripes(self.size, self.rows, key, self.seed) for key in ("train", "test")
            ]
        if self.name:
            with under("name"):
                return [pick(read_file(fetch(part)), part.arrays) for part in PUBLIC[self.name]]
        with under("path"):
            file = read_file(folder / Path(self.path or "").expanduser(), self.columns, self.header)
        with under("train" if len(file.arrays) > 1 else self._key("train")):
            parts = [pick(file, self.train)]
        if self.test_path:
            with under("test_path"):
                names, path = file.columns, folder / Path(self.test_path).expanduser()
                file = read_file(path, self.columns, self.header)
                if names and file.columns and file.columns != names:
                    file = read_file(
                        path, names, header=True
                    )  # by name, in the training data's order
        with under("test" if len(file.arrays) > 1 else self._key("test")):
            return [*parts, pick(file, self.test)] if self.test or self.test_path else parts

    def _key(self, part: str) -> str:
        """The key, as the user wrote it, that leads to the training or the test data."""
        choices = ("train", "path", "name") if part == "train" else ("test", "test_path", "name")
        return next((key for key in choices if getattr(self, key)), part)


def bars_and_stripes(size: int, rows: int, *key: object) -> Array:
    """Square images whose rows, or else whose columns, are each all on or all off."""
    rng = stream(GENERATED, *key)
    images = np.repeat(rng.integers(2, size=(rows, size, 1), dtype=np.uint8), size, axis=2)
    return np.where(rng.random((rows, 1, 1)) < 0.5, images, images.transpose(0, 2, 1)).reshape(
        rows, -1
    )
