"""A study's [data] table, and the bits that it leads to."""

import hashlib
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, model_validator

from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream
from cdrate.inputs.data.binarising import BINARISATIONS, binarise, one_past_a_square
from cdrate.inputs.data.downloads import PUBLIC, fetch
from cdrate.inputs.data.files import Names, Rows, array_rows, table_rows
from cdrate.inputs.data.formats import Contents, load
from cdrate.inputs.settings import Flag, Section, Seed, SettingError, one_of, under, whole
from cdrate.inputs.settings.values import (
    Listed,
    Text,
    as_list,
    as_text,
    as_whole,
    in_range,
    is_list,
)

GENERATED = "bars-and-stripes"
SPLITS = ("train", "test", "validation")
KEYS_OF_FILES = ("test_path", "validation_path", "train", "test", "columns", "exclude", "header")
MOST_HELD_OUT = 10**9


def _as_column(given: object) -> str:
    """A name, or a position from 1."""
    is_position = isinstance(given, int | np.integer) and not isinstance(given, bool)
    return str(given) if is_position else as_text(given)


def _as_validation(given: Any) -> int | float | tuple[str, ...]:
    """A number of training rows, a share of them, or the names of arrays."""
    if isinstance(given, str) or is_list(given):
        return tuple(as_text(name) for name in as_list(given))
    if in_range(given, above=0) < 1:
        return float(given)
    return as_whole(given, 1, MOST_HELD_OUT)


ColumnNames = Annotated[tuple[Text, ...], Listed]
Column = Annotated[str, BeforeValidator(_as_column)]
Columns = Annotated[tuple[Column, ...], Listed]
Excluded = Annotated[
    tuple[Column, ...], BeforeValidator(lambda given: given if given == [] else as_list(given))
]
Validation = Annotated[int | float | tuple[str, ...], BeforeValidator(_as_validation)]


@dataclass(frozen=True, eq=False)
class Bits:
    packed: dict[str, Array]  # each of SPLITS, packed so that it is small to send
    width: int
    source: str  # for people: the name, and the columns that were left out

    def rows(self, split: str) -> int:
        return len(self.packed[split])

    def _unpacked(self, split: str) -> Array:
        return np.unpackbits(self.packed[split], axis=1, count=self.width)

    @property
    def train(self) -> Array:
        return self._unpacked("train")

    @property
    def test(self) -> Array:
        return self._unpacked("test")

    @property
    def validation(self) -> Array:
        return self._unpacked("validation")

    @property
    def summary(self) -> str:
        counts = [f"{self.rows(split):,} {split}" for split in SPLITS if self.rows(split)]
        return f"{self.source}: took {self.width:,} columns; rows: {', '.join(counts)}"

    def identity(self) -> dict[str, object]:
        content = b"".join(self.packed[split].tobytes() for split in SPLITS)
        identity: dict[str, object] = {
            "train_rows": self.rows("train"),
            "test_rows": self.rows("test"),
            "width": self.width,
            "hash": hashlib.sha256(content).hexdigest()[:16],
        }
        if self.rows("validation"):
            identity["validation_rows"] = self.rows("validation")
        return identity


class DataSection(Section):
    name: Annotated[str, one_of(*PUBLIC, GENERATED)] | None = None
    path: Text | None = None
    test_path: Text | None = None
    validation_path: Text | None = None
    train: ColumnNames | None = None
    test: ColumnNames | None = None
    validation: Validation | None = None
    columns: Columns | None = None
    exclude: Excluded | None = None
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
            if self.name and key in KEYS_OF_FILES:
                raise SettingError(key, "it goes with path, not with name; remove it")
            if self.name != GENERATED and key in ("size", "rows"):
                raise SettingError(key, f"it is for {GENERATED} only; remove it")
        if self.columns and self.exclude:
            raise SettingError("exclude", "give either columns or exclude, and not both")
        return self

    @model_validator(mode="after")
    def _has_one_validation_set(self) -> Self:
        names = self._arrays("validation")
        if self.name and names:
            raise SettingError("validation", "with name, give a number of rows, or a share as 0.1")
        if self.validation_path and self._held_out:
            raise SettingError("validation", "validation_path gives these data; remove this key")
        for split in ("train", "test"):
            same_file = self._file("validation") == self._file(split)
            if same_file and set(names or ()) & set(self._arrays(split) or ()):
                raise SettingError("validation", f"{split} names the same array; keep them apart")
        return self

    @property
    def _held_out(self) -> float:
        """The number or the share of training rows that become validation data."""
        return self.validation if isinstance(self.validation, int | float) else 0

    def _arrays(self, split: str) -> tuple[str, ...] | None:
        names = getattr(self, split)
        return names if isinstance(names, tuple) else None

    def _own_file(self, split: str) -> str | None:
        return self.path if split == "train" else getattr(self, f"{split}_path")

    def _file(self, split: str) -> str | None:
        return self._own_file(split) or self.path

    def _key(self, split: str) -> str:
        """The key, as the user wrote it, that leads to a split."""
        choices = (split, "path" if split == "train" else f"{split}_path", "name")
        return next((key for key in choices if getattr(self, key)), split)

    def load(self, folder: Path) -> Bits:
        parts = self._named() if self.name else self._from_files(folder)
        width = parts["train"].values.shape[1]
        brightest = max(np.nanmax(part.values) for part in parts.values())
        bits = dict.fromkeys(SPLITS, np.zeros((0, width), np.uint8))
        for split, part in parts.items():
            with under(self._key(split)):
                if part.values.shape[1] != width:
                    raise InputError(
                        "its rows differ in width from the training data's; name matching data"
                    )
                rng = stream("binarise", split, self.seed)
                bits[split] = binarise(part.values, self.binarize, rng, brightest, part.places)
        if self._held_out:
            bits["train"], bits["validation"] = self._divided(bits["train"])
        if one_past_a_square(width) and not self.columns and self.exclude is None:
            side = math.isqrt(width)
            raise InputError(
                f"{self._source()}: it has {width} columns, one more than a {side} x "
                f"{side} image has. If one is a label, drop it with exclude under [data]; "
                "if none is, write exclude = []"
            )
        packed = {split: np.packbits(rows, axis=1) for split, rows in bits.items()}
        return Bits(packed, width, self._source())

    def _source(self) -> str:
        name = self.name or Path(self.path or "").name
        return f"{name} without column {', '.join(self.exclude)}" if self.exclude else name

    def _divided(self, bits: Array) -> tuple[Array, Array]:
        """The rows held out are drawn at random, since a file may be sorted by class."""
        wanted = self._held_out
        count = int(wanted) if wanted >= 1 else max(1, round(wanted * len(bits)))
        if count >= len(bits):
            raise SettingError(
                "validation",
                f"it would leave none of the {len(bits):,} training rows; hold out fewer",
            )
        held_out = stream("validation", self.seed).permutation(len(bits)) < count
        return bits[~held_out], bits[held_out]

    def _named(self) -> dict[str, Rows]:
        splits = ("train", "test")
        if self.name == GENERATED:
            return {s: Rows(bars_and_stripes(self.size, self.rows, s, self.seed)) for s in splits}
        with under("name"):
            return {
                split: array_rows(load(fetch(download)), download.arrays)
                for split, download in zip(splits, PUBLIC[self.name or ""], strict=True)
            }

    def _from_files(self, folder: Path) -> dict[str, Rows]:
        files = {}
        parts: dict[str, Rows] = {}
        for split in SPLITS:
            if own := self._own_file(split):
                path = folder / Path(own).expanduser()
                with under("path" if split == "train" else f"{split}_path"):
                    if not os.path.exists(path):
                        raise InputError(
                            f"cannot read {path}, as there is no such file; paths start at the study file"
                        )
                    files[split] = load(path)
            if own or self._arrays(split):
                file = files.get(split, files["train"])
                has_arrays = len(file.parts) > 1 and not file.is_table
                with under(split if has_arrays else self._key(split)):
                    header = parts["train"].header if parts else None
                    parts[split] = self._rows(file, self._arrays(split), header)
        return parts

    def _rows(self, file: Contents, arrays: Names, first_header: Names) -> Rows:
        """Where two files have headers, the later one's columns are matched by name."""
        if not file.is_table:
            if self.header:
                raise InputError(
                    f"{file.source} is not a table of text, so it has no header; remove header"
                )
            return array_rows(file, arrays, self.columns, self.exclude)
        if arrays:
            raise InputError(f"{file.source} holds one table, and no arrays; remove this key")
        rows = table_rows(file, self.columns, self.exclude, self.header)
        if first_header and rows.header and rows.header != first_header:
            return table_rows(file, first_header, None, header=True)
        return rows


def bars_and_stripes(size: int, rows: int, *key: object) -> Array:
    """Square images whose rows, or else whose columns, are each all on or all off."""
    rng = stream(GENERATED, *key)
    stripes = np.repeat(rng.integers(2, size=(rows, size, 1), dtype=np.uint8), size, axis=2)
    images = np.where(rng.random((rows, 1, 1)) < 0.5, stripes, stripes.transpose(0, 2, 1))
    return images.reshape(rows, -1)
