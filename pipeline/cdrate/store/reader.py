"""A store as an xarray Dataset that is safe to read while a driver writes it."""

import contextlib
import json
import os
import time
import warnings

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Array, Mask
from cdrate.foundation.errors import DamagedStoreError, InputError, RunError, warn
from cdrate.foundation.folders import PathLike, as_input
from cdrate.store.adapter import FolderStore
from cdrate.store.attributes import ROOT
from cdrate.store.cells import CellStore, damage_message, settled_status
from cdrate.store.damage import Promise, holds
from cdrate.store.format import aliases, array_attributes, constants, json_bytes, json_in
from cdrate.store.grid import Block
from cdrate.store.layout import DONE, FAILED, NOT_REQUESTED, REASON, SKIPPED, STATUS, Variable
from cdrate.store.location import Folder, LocalFolder, locate, storage_errors
from cdrate.store.lock import holder
from cdrate.store.restoring import restored
from cdrate.store.root import Additions, SavedCopyError, find_header, group_metadata
from cdrate.store.staging import is_swapping

LOAD_UP_TO_BYTES = 2**28
SWAP_PATIENCE_SECONDS = 10.0
LIVE_SWAP_PATIENCE_SECONDS = 120.0


def open_dataset(address: PathLike, load: bool) -> xr.Dataset:
    """A store, or a copy of its results that xarray saved."""
    try:
        dataset = read_dataset(open_cells(address))
    except SavedCopyError:
        dataset = _read_copy(locate(address))
    return load_if_small(dataset) if load else dataset


def open_cells(address: PathLike) -> CellStore:
    folder = locate(address)
    if isinstance(folder, LocalFolder):
        as_input(folder.path)
    with storage_errors(folder, InputError):
        header = find_header(folder, _settled_root(folder))
        if header is None:
            raise InputError(f"{os.fspath(address)}: no cdrate store here{_hint(folder)}")
    return CellStore(folder, header)


def _settled_root(folder: Folder) -> bytes | None:
    """A swap takes moments on a disk, but on S3 it copies every chunk."""
    started = time.monotonic()
    while folder.read(ROOT) is None and is_swapping(folder):
        waited = time.monotonic() - started
        driver = holder(folder)
        if driver is None and waited > SWAP_PATIENCE_SECONDS:
            raise RunError(
                f"{folder}: its last run stopped while growing it; run the study again to finish"
            )
        if driver is not None and waited > LIVE_SWAP_PATIENCE_SECONDS:
            raise RunError(f"{folder} is being grown, by {driver}; open it when that is done")
        time.sleep(min(0.05 + waited / 10, 1))
    return folder.read(ROOT)


def _hint(folder: Folder) -> str:
    meant = f"{folder.name}.zarr"
    if folder.sibling(meant).read(ROOT):
        return f"; did you mean {meant}, beside it?"
    if folder.name.endswith(".toml"):
        return "; this looks like a study file, so name its store; `cdrate run STUDY` writes one"
    return "; `cdrate run STUDY` writes one"


class Guard:
    """Raises on a chunk that is damaged or stale, or that belongs to a later shape of the store."""

    def __init__(self, store: CellStore) -> None:
        self.store = store
        self.stored_root = store.folder.read(ROOT)
        additions = Additions.of(store.folder, store.header)
        self.root = json_bytes(group_metadata(store.header, additions))
        self.constants = {constant.key: constant for constant in constants(store.header)}
        self.promises: dict[Block, Promise] = {}

    def __call__(self, key: str, data: bytes | None) -> bytes | None:
        if key == ROOT:
            return self.root
        store = self.store
        name, _, rest = key.partition("/")
        if key in self.constants:
            is_sound = holds(self.constants[key], data, store.header.envelope)
        elif store.layout.has_variable(name) and rest.startswith("c"):
            chunk = store.codec.opened(key, data)
            is_corrupt = data is not None and chunk is None
            promise = self.promises[store.grid.block_of(key)]
            is_sound = not is_corrupt and not promise.broken_by(chunk)
            if is_sound and chunk and chunk.stamp:
                return data
        else:  # a user's own
            is_sound = True
        self.check_generation()
        if not is_sound:
            problem = "missing" if data is None else "damaged, or older than `done` says"
            raise DamagedStoreError(damage_message(store.folder, key, problem))
        return data

    def check_generation(self) -> None:
        folder = self.store.folder
        root = folder.read(ROOT)
        if root is not None and root == self.stored_root:
            return
        header = None if root is None and is_swapping(folder) else find_header(folder, root)
        if header is None or header.generation != self.store.header.generation:
            raise RunError(
                f"{folder} has grown, moved or been replaced since it was opened; open it again"
            )
        self.stored_root = root

    def read_done(self) -> Array:
        """Read first and kept: values that are read later are never older than it says."""
        store = self.store
        done = store.layout.blank(DONE, store.layout.shape)
        for block in store.grid.blocks():
            key = store.grid.chunk_key(DONE, block)
            data = store.folder.read(key)
            chunk = store.codec.opened(key, data)
            if chunk is None:
                self.check_generation()
                problem = "missing" if data is None else "damaged"
                raise DamagedStoreError(damage_message(store.folder, key, problem))
            self.promises[block] = Promise.of(store, block, chunk)
            done[store.grid.region(block)] = self.promises[block].done
        return done


def read_dataset(store: CellStore) -> xr.Dataset:
    with storage_errors(store.folder, InputError):
        guard = Guard(store)
        done = guard.read_done()
        source = FolderStore(store.folder, guard)
        dataset = xr.open_zarr(source, chunks=None, consolidated=True, zarr_format=3)
        done = done.reshape(dataset[DONE.name].shape)
        status = dataset[STATUS.name].values
        status = settled_status(status, done, status != NOT_REQUESTED)
        dataset[DONE.name] = dataset[DONE.name].variable.copy(data=done)
        dataset[STATUS.name] = dataset[STATUS.name].variable.copy(data=status)
        has_reason = done & np.isin(status, (FAILED, SKIPPED))
        _read_text(guard, dataset, REASON, has_reason)
        for variable in store.layout.variables:
            if variable.dtype == "str" and not variable.dims:
                with contextlib.suppress(DamagedStoreError):  # it raises when it is used
                    _read_text(guard, dataset, variable, np.ones_like(done))
    for variable, labels in aliases(store.layout):
        if variable.name not in dataset.data_vars:  # format 1 lacks it
            dataset.coords[variable.name] = (variable.dims, labels, array_attributes(variable))
    return _with_plain_text(dataset.drop_encoding())


def _read_text(guard: Guard, dataset: xr.Dataset, variable: Variable, wanted: Mask) -> None:
    """Read the blocks that hold wanted cells, as objects: a fixed width would cost 800 bytes a cell."""
    store = guard.store
    wanted = wanted.reshape(store.layout.shape)
    empty = np.broadcast_to(np.array("", dtype=object), wanted.shape)
    texts = empty.copy() if wanted.any() else empty
    for block in store.grid.blocks():
        region = store.grid.region(block)
        if wanted[region].any():
            key = store.grid.chunk_key(variable, block)
            chunk = store.codec.opened(key, guard(key, store.folder.read(key)))
            texts[region] = store.codec.values(variable, block, chunk)
    stored = dataset[variable.name].variable
    dataset[variable.name] = stored.copy(data=texts.reshape(stored.shape))


def _with_plain_text(dataset: xr.Dataset) -> xr.Dataset:
    """Labels as objects, which xarray aligns and saves without an error or a warning."""
    labels = {
        name: coordinate.variable.to_base_variable().astype(object)
        for name, coordinate in dataset.coords.items()
        if coordinate.dtype.kind in "TU"
    }
    text = {
        name: array.variable.astype(object)
        for name, array in dataset.data_vars.items()
        if array.dtype.kind == "T"
    }
    return dataset.assign_coords(labels).assign(text)


def _read_copy(folder: Folder) -> xr.Dataset:
    with storage_errors(folder, InputError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at")  # a file of the user's among the arrays
        source = FolderStore(folder, lambda key, data: _without_pickles(folder, data, key))
        dataset = xr.open_zarr(source, chunks=None, consolidated=False)
        return restored(_with_plain_text(dataset.drop_encoding()))


def _without_pickles(folder: Folder, data: bytes | None, key: str) -> bytes | None:
    """Zarr 2 has a codec that unpickles its chunks, and so runs whatever they hold."""
    if key.endswith(".zarray") and '"id": "pickle"' in json.dumps(json_in(data)):
        raise InputError(f"{folder}: {key} asks for pickles, which can run code; it is not read")
    return data


def load_if_small(dataset: xr.Dataset) -> xr.Dataset:
    """A Dataset in memory stays valid when its store grows. A damaged variable raises when it is used."""
    if dataset.nbytes <= LOAD_UP_TO_BYTES:
        for variable in dataset.data_vars.values():
            try:
                variable.variable.load()
            except DamagedStoreError as error:
                warn(str(error))
    return dataset
