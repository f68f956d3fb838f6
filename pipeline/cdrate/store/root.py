"""A store's root: finding its header, and keeping what users have added beside it.

`to_zarr(store, mode="a")` replaces the root's attributes, so the header has a second copy.
"""

import contextlib
from dataclasses import dataclass, field

from cdrate.foundation.errors import InputError
from cdrate.store.attributes import ROOT, Header, Json, check_format
from cdrate.store.format import arrays_metadata, json_bytes, json_in, metadata_key, same_structure
from cdrate.store.layout import DONE
from cdrate.store.location import Folder

SECOND_COPY = f"{DONE.name}/cdrate.json"  # within an array, where Zarr takes no notice of it
ZARR_2_ATTRIBUTES = ".zattrs"


class SavedCopyError(InputError):
    """The folder holds a Dataset that xarray saved: it can be read, but is no store."""

    def __init__(self, folder: object) -> None:
        super().__init__(
            f"{folder} is a copy that xarray saved, not a cdrate store: it opens, fits, plots and "
            "reports, but for anything else name the store that `cdrate run` wrote"
        )


def find_header(folder: Folder, root: bytes | None) -> Header | None:
    """None if the folder holds no store of ours. `root` is the content of its zarr.json."""
    group = json_in(root) or {}
    first = _ours(group.get("attributes"))
    second = _ours(json_in(folder.read(SECOND_COPY)))
    if first is not None:
        check_format(first, folder)
    if second is not None:
        agree = first is not None and first.get("generation") == second.get("generation")
        if first is not None and agree and set(second) <= set(first):
            with contextlib.suppress(InputError):
                return Header.from_attributes(first, folder)
        return Header.from_attributes(second, folder)
    if first is None:
        if root is None and _ours(json_in(folder.read(ZARR_2_ATTRIBUTES))):
            raise SavedCopyError(folder)
        return None
    if "layout" not in first:
        raise SavedCopyError(folder)
    header = Header.from_attributes(first, folder)
    if not _has_our_arrays(folder, group, header):
        raise SavedCopyError(folder)
    return header


def _ours(attributes: object) -> Json | None:
    return attributes if isinstance(attributes, dict) and "cdrate_format" in attributes else None


def _has_our_arrays(folder: Folder, group: Json, header: Header) -> bool:
    """A copy may even have our chunks, but xarray marks the arrays that it creates."""
    members = _consolidated(group)
    for name, expected in arrays_metadata(header).items():
        stored = members.get(name) or json_in(folder.read(metadata_key(name))) or {}
        if not same_structure(stored, expected) or "_FillValue" in stored.get("attributes", {}):
            return False
    return True


def _consolidated(group: Json) -> dict[str, Json]:
    return (group.get("consolidated_metadata") or {}).get("metadata", {})


@dataclass
class Additions:
    """What users have put into a store."""

    attributes: Json = field(default_factory=dict)  # of the root
    members: dict[str, Json] = field(default_factory=dict)  # the metadata of arrays and groups
    notes: dict[str, Json] = field(default_factory=dict)  # attributes of our own arrays

    @property
    def variables(self) -> dict[str, set[str]]:
        """The dimensions of each array in the root."""
        return {
            name: set(metadata.get("dimension_names") or ())
            for name, metadata in self.members.items()
            if metadata["node_type"] == "array" and "/" not in name
        }

    @classmethod
    def of(cls, folder: Folder, header: Header) -> "Additions":
        group = json_in(folder.read(ROOT)) or {}
        ours = arrays_metadata(header)
        found = cls(_without(group.get("attributes", {}), header.attributes()))
        for name, stored in _consolidated(group).items():
            if name in ours:
                found.notes[name] = _without(stored.get("attributes", {}), ours[name]["attributes"])
        for name in folder.entries():
            if name not in ours:
                found.members |= _nodes(folder, name)
        return found


def _without(attributes: Json, keys: Json | tuple[str, ...]) -> Json:
    return {key: value for key, value in attributes.items() if key not in keys}


def _nodes(folder: Folder, path: str) -> dict[str, Json]:
    """The array at this path, or the group and all within it."""
    metadata = json_in(folder.read(metadata_key(path)))
    if metadata is None or "node_type" not in metadata:
        return {}
    nodes = {path: _without(metadata, ("consolidated_metadata",))}
    if metadata["node_type"] == "group":
        for name in folder.child(path).entries():
            nodes |= _nodes(folder, f"{path}/{name}")
    return nodes


def group_metadata(header: Header, additions: Additions) -> Json:
    """The root's zarr.json. Without consolidated metadata, xarray warns."""
    members = arrays_metadata(header)
    for name, metadata in members.items():
        metadata["attributes"] = additions.notes.get(name, {}) | metadata["attributes"]
    return {
        "attributes": additions.attributes | header.attributes(),
        "zarr_format": 3,
        "consolidated_metadata": {
            "kind": "inline",
            "must_understand": False,
            "metadata": dict(sorted((members | additions.members).items())),
        },
        "node_type": "group",
    }


def write_header(folder: Folder, header: Header) -> None:
    """Bring both copies up to date. One that is right already is left alone."""
    group = group_metadata(header, Additions.of(folder, header))
    for key, content in ((SECOND_COPY, header.attributes()), (ROOT, group)):
        if json_in(folder.read(key)) != content:
            folder.write(key, json_bytes(content))
