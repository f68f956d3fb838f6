"""The root's attributes: the only code that writes or reads the store's JSON.

Every key is spelled out, so that renaming a field in Python cannot change the format.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cdrate.foundation.errors import InputError
from cdrate.store.chunks import Envelope
from cdrate.store.comparing import Unrepeatable
from cdrate.store.grid import ChunkGrid
from cdrate.store.layout import Axis, Layout, Variable

FORMAT_VERSION = 2
ROOT = "zarr.json"
# Releases that know only slashes refuse a store without "chunks". Else they would take its chunks for lost.
CHUNKS_KEYS = {"/": "chunks", ".": "dotted_chunks"}
FIELDS: dict[type, tuple[str, ...]] = {
    Layout: (
        *("experiment", "numerics", "fixed", "axes", "inner"),
        *("variables", "spelled_out", "progress"),
    ),
    Axis: ("name", "long_name", "labels", "shown", "definitions", "indexed"),
    Variable: ("name", "long_name", "dims", "dtype", "flags", "repeatable"),
}
LATER_FIELDS = ("stream_code", "choices", "coordinate")  # written only where they are set
CODE_NAMES = "code_names"  # in the theory: the names of the user's functions, by their keys
Json = dict[str, Any]
Environment = dict[str, str]
Selection = dict[str, list[Any]]  # the cells that have one of these labels of each setting


@dataclass(frozen=True)
class Header:
    """The store's truth. Coordinates and the arrays' metadata can be written again from it."""

    layout: Layout
    study: Json  # the latest study's tables
    versions: list[Environment]  # every environment that has added cells
    theory: Json  # in a form that the kind of experiment defines
    complete: bool = False
    corrections: tuple[str, ...] = ()  # the faults for which its cells have been checked
    added: tuple[str, ...] = ()  # the variables that its oldest cells lack
    shard: str | None = None  # "K/N", if the latest run was one share of its study
    shard_grid: tuple[Axis, ...] = ()  # that study's labels
    defaults: Json = field(default_factory=dict)  # of settings, which a part of its study may lack
    redo: Selection | None = None  # the labels that an unfinished run is computing again
    is_overwriting: bool = False  # an unfinished run with --overwrite has made it
    shard_overlaps: bool = False  # it also holds the cells that all shards of its study do
    unrepeatable: frozenset[Unrepeatable] = frozenset()  # as the spot checks found them
    # The rest is settled when a generation is built: see generations.py.
    format: int = FORMAT_VERSION
    generation: str = ""
    chunks: tuple[int, ...] = ()
    checksums: int = 1  # at the end of each chunk
    text_width: int = 0  # of the cells' text; 0 where it has any length
    separator: str = "/"  # within the keys of the cells' chunks
    earlier_chunk_cells: tuple[int, ...] = ()  # the sizes that its chunks have had

    @property
    def grid(self) -> ChunkGrid:
        return ChunkGrid(self.layout, self.chunks, self.separator)

    @property
    def envelope(self) -> Envelope:
        return Envelope(self.checksums, has_gzip=self.format > 1)

    def attributes(self) -> Json:
        """Nested values are JSON text, which xarray can carry into any other format."""
        layout = _as_json(self.layout) | {CHUNKS_KEYS[self.separator]: self.chunks}
        if self.earlier_chunk_cells:
            layout["earlier_chunk_cells"] = self.earlier_chunk_cells
        if self.format > 1:
            layout |= {"checksums": self.checksums, "text_width": self.text_width}
        history: Json = {"corrections": self.corrections, "added": self.added}
        optional = {
            "shard": self.shard,
            "shard_grid": self.shard_grid,
            "shard_overlaps": self.shard_overlaps,
            "defaults": self.defaults,
            "redo": self.redo,
            "overwrite": self.is_overwriting,
            "unrepeatable": sorted(self.unrepeatable),
        }
        history |= {key: value for key, value in optional.items() if value}
        return {
            "cdrate_format": self.format,
            "name": self.study["name"],
            "state": "complete" if self.complete else "partial",  # for readers without cdrate
            "experiment": self.layout.experiment,
            "numerics": self.layout.numerics,
            "generation": self.generation,
            "study": json_text(self.study),
            "versions": json_text(self.versions),
            "theory": json_text(self.theory),
            "layout": json_text(layout),
            "history": json_text(history),
        }

    @classmethod
    def from_attributes(cls, attributes: Json, where: object) -> "Header":
        check_format(attributes, where)
        try:
            layout = json.loads(attributes["layout"])
            history = json.loads(attributes.get("history", "{}"))
            separator = "." if CHUNKS_KEYS["."] in layout else "/"
            return cls(
                layout=_read_layout(layout),
                study=json.loads(attributes["study"]),
                versions=json.loads(attributes["versions"]),
                theory=json.loads(attributes["theory"]),
                complete=attributes.get("state") == "complete",
                corrections=tuple(history.get("corrections", ())),
                added=tuple(history.get("added", ())),
                shard=history.get("shard"),
                shard_grid=tuple(map(_read_axis, history.get("shard_grid", ()))),
                defaults=history.get("defaults", {}),
                redo=history.get("redo"),
                is_overwriting=history.get("overwrite", False),
                shard_overlaps=history.get("shard_overlaps", False),
                unrepeatable=frozenset(map(tuple, history.get("unrepeatable", ()))),
                format=attributes["cdrate_format"],
                generation=attributes["generation"],
                chunks=tuple(layout[CHUNKS_KEYS[separator]]),
                separator=separator,
                earlier_chunk_cells=tuple(layout.get("earlier_chunk_cells", ())),
                checksums=layout.get("checksums", 1),
                text_width=layout.get("text_width", 0),
            )
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"{where}: the attributes in its {ROOT} are damaged; restore that file"
            ) from None


def check_format(attributes: Json, where: object) -> None:
    if attributes["cdrate_format"] not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{where}: the store has format {attributes['cdrate_format']}, from a newer cdrate; "
            f"this one reads up to format {FORMAT_VERSION}: upgrade cdrate"
        )


@dataclass(frozen=True)
class Description:
    """What a Dataset's attributes say of its origin. xarray may have dropped any of them."""

    name: str | None = None
    experiment: str | None = None
    format: int | None = None
    numerics: int | None = None
    layout: Layout | None = None
    study: Json = field(default_factory=dict)
    versions: list[Environment] = field(default_factory=list)
    theory: Json = field(default_factory=dict)
    corrections: tuple[str, ...] = ()

    @classmethod
    def of(cls, attributes: Mapping[Any, Any]) -> "Description":
        is_ours = "cdrate_format" in attributes  # a user's own "study" may have another form

        def nested(key: str, absent: Any) -> Any:
            return json.loads(attributes[key]) if is_ours and key in attributes else absent

        layout = nested("layout", None)
        return cls(
            name=attributes.get("name"),
            experiment=attributes.get("experiment"),
            format=attributes.get("cdrate_format"),
            numerics=attributes.get("numerics"),
            layout=_read_layout(layout) if layout else None,
            study=nested("study", {}),
            versions=nested("versions", []),
            theory=nested("theory", {}),
            corrections=tuple(nested("history", {}).get("corrections", ())),
        )

    @property
    def fixed(self) -> Json:
        return self.layout.fixed if self.layout else {}

    def setting(self, name: str) -> Any:
        """The label of a setting that has no dimension; None for any other name."""
        axes = self.layout.axes if self.layout else ()
        return next((axis.labels[0] for axis in axes if axis.name == name and not axis.shown), None)


def json_text(value: object) -> str:
    """Return a value as the attributes hold it. It may contain a layout, or parts of one."""
    return json.dumps(value, sort_keys=True, default=_as_json)


def _as_json(record: Any) -> Json:
    if isinstance(record, range):  # of labels
        return {"count": len(record)}
    later = [key for key in LATER_FIELDS if getattr(record, key, None)]
    return {key: getattr(record, key) for key in (*FIELDS[type(record)], *later)}


def _from_json(kind: type, data: Json, **converted: object) -> Any:
    """Pass over any key that a newer release has added."""
    later = [key for key in LATER_FIELDS if key in data]
    return kind(**{key: data[key] for key in (*FIELDS[kind], *later)} | converted)


def _read_layout(data: Json) -> Layout:
    return _from_json(
        Layout,
        data,
        axes=tuple(map(_read_axis, data["axes"])),
        inner=tuple(map(_read_axis, data["inner"])),
        variables=tuple(map(_read_variable, data["variables"])),
        spelled_out={name: _read_variable(entry) for name, entry in data["spelled_out"].items()},
    )


def _read_axis(data: Json) -> Axis:
    labels = data["labels"]
    return _from_json(
        Axis, data, labels=range(labels["count"]) if isinstance(labels, dict) else labels
    )


def _read_variable(data: Json) -> Variable:
    return _from_json(Variable, data, dims=tuple(data["dims"]), flags=tuple(data["flags"]))
