"""Keeping the variables that users added to a store, aligned by label, when it is built anew."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from cdrate.foundation.errors import warn
from cdrate.inputs.settings import show
from cdrate.store.adapter import FolderStore
from cdrate.store.attributes import ROOT, Header, Json
from cdrate.store.cells import CellStore
from cdrate.store.compatibility import changed_dims, origins
from cdrate.store.format import (
    ALIASES,
    arrays_metadata,
    compressors,
    json_bytes,
    json_in,
    metadata_key,
)
from cdrate.store.layout import Layout
from cdrate.store.location import Folder
from cdrate.store.root import Additions

RENAMED_SUFFIX = "_own"
UNKNOWN_ORDER_SUFFIX = "_unknown_order"


def discard(old: CellStore, header: Header) -> Additions:
    """For --overwrite: a variable over the store's dimensions goes with the results that it came from."""
    additions = Additions.of(old.folder, old.header)
    taken = {*arrays_metadata(old.header), *arrays_metadata(header)}
    doomed = [name for name, dims in additions.variables.items() if {name, *dims} & taken]
    if doomed:
        warn(f"{old.folder}: your own {', '.join(doomed)} went with the discarded results")
    kept = {name: each for name, each in additions.members.items() if name not in doomed}
    return replace(additions, members=kept)


def over(store: CellStore, dims: Collection[str]) -> list[str]:
    """Return the users' variables that run over any of these dimensions."""
    variables = Additions.of(store.folder, store.header).variables
    return [name for name, own in variables.items() if own & set(dims)]


def carry(
    old: CellStore, header: Header, staged: Folder, overwritten: dict[str, list[Any]]
) -> Additions:
    """Write into `staged` those of the users' variables that must change."""
    additions = Additions.of(old.folder, old.header)
    ours = arrays_metadata(header)
    changed = changed_dims(old.layout, header.layout) | set(overwritten)
    for name, dims in additions.variables.items():
        gains_dims = bool(dims & set(old.layout.dims)) and old.layout.dims != header.layout.dims
        if not (name in ours or gains_dims or dims & changed):
            continue
        metadata = additions.members.pop(name)
        if name in ours and name in ALIASES.values():  # it was written back from cdrate.open
            continue
        new_name = name
        while new_name in ours or (new_name != name and new_name in additions.members):
            new_name += RENAMED_SUFFIX
        if new_name != name:
            warn(f"{old.folder}: cdrate now has a variable {name}, so yours is kept as {new_name}")
        variable = _read(old.folder, name, metadata)
        chunks = variable.encoding.get("preferred_chunks", {})
        for dim in dims & set(overwritten):
            variable = _reordered(variable, name, old, dim, overwritten[dim])
        variable = _aligned(variable, old.layout, header.layout)
        additions.members[new_name] = _write(variable, chunks, new_name, header, staged)
    return additions


def _reordered(
    variable: xr.Variable, name: str, store: CellStore, dim: str, order: list[Any]
) -> xr.Variable:
    """Put a variable that was appended with its labels in another order into the store's order."""
    labels = store.layout.axis(dim).array().tolist()
    if over(store, [dim]) == [name] and set(order) == set(labels):
        return variable.isel({dim: [order.index(label) for label in labels]})
    apart = f"{dim}{UNKNOWN_ORDER_SUFFIX}"
    warn(
        f"{store.folder}: some of your variables were added with {dim} in the order {show(order)}, and "
        f"nothing shows whether {name} was; it now runs over {apart}: add it again in the store's order"
    )
    dims = [apart if each == dim else each for each in variable.dims]
    return xr.Variable(dims, variable.values, variable.attrs)


def _read(folder: Folder, name: str, metadata: Json) -> xr.Variable:
    consolidated = {"kind": "inline", "must_understand": False, "metadata": {name: metadata}}
    root = {"zarr_format": 3, "node_type": "group", "consolidated_metadata": consolidated}
    alone = FolderStore(folder, lambda key, data: json_bytes(root) if key == ROOT else data)
    dataset = xr.open_zarr(alone, chunks=None, consolidated=True, decode_coords=False)
    return dataset.variables[name].to_base_variable().load()


def _aligned(variable: xr.Variable, old: Layout, new: Layout) -> xr.Variable:
    """A setting that has become a dimension had one value, to which the variable then belongs."""
    sources = {name: at for name, at in origins(new, old).items() if name in new.dims}
    for axis in old.inner:
        sources[axis.name] = axis.positions(new.axis(axis.name))
    if set(variable.dims) & set(old.dims):
        gained = [dim for dim in new.dims if dim not in old.dims]
        variable = variable.set_dims([*gained, *variable.dims])
    for dim in sources.keys() & variable.dims:
        variable = _reindexed(variable, dim, sources[dim])
    return variable


def _reindexed(variable: xr.Variable, dim: str, sources: np.ndarray) -> xr.Variable:
    """New labels get NaN, which makes whole numbers and truth values floats; or empty text."""
    taken = variable.isel({dim: np.maximum(sources, 0)})
    if (sources >= 0).all():
        return taken
    known = xr.Variable(dim, sources >= 0)
    if variable.dtype.kind in "OSTU":
        result = taken.astype(object).where(known, b"" if variable.dtype.kind == "S" else "")
    else:
        result = (taken.astype(float) if variable.dtype.kind in "biu" else taken).where(known)
    result.attrs = variable.attrs
    return result


def _write(variable: xr.Variable, chunks: dict, name: str, header: Header, staged: Folder) -> Json:
    """With the old chunks, and the store's checksums and keys, so that it too is never misread."""
    variable.encoding = {
        "chunks": tuple(chunks.get(dim, 1) for dim in variable.dims),
        "compressors": compressors(header.envelope),
        "chunk_key_encoding": {"name": "default", "separator": header.separator},
        "write_empty_chunks": True,  # or their old keys would be retired
    }
    files: dict = {}
    with warnings.catch_warnings(action="ignore"):  # of the user's own choice of type
        xr.Dataset({name: variable}).to_zarr(files, consolidated=False, zarr_format=3)
    staged.write_all((key, file.to_bytes()) for key, file in files.items() if key != ROOT)
    return json_in(files[metadata_key(name)].to_bytes()) or {}
