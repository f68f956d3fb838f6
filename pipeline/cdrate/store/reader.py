"""A store as an xarray Dataset that is safe to read while a driver writes it."""

import os
import time
from dataclasses import dataclass

import numpy as np
import xarray as xr

from cdrate.foundation.errors import DamagedStoreError, InputError, RunError, warn
from cdrate.store.adapter import FolderStore, checksum_holds
from cdrate.store.attributes import ROOT
from cdrate.store.cells import CellStore
from cdrate.store.layout import DONE, NOT_REQUESTED, PENDING, STATUS
from cdrate.store.location import Folder, locate, storage_errors
from cdrate.store.staging import is_swapping

LOAD_UP_TO_BYTES = 2**28
SWAP_PATIENCE_SECONDS = 10.0


def open_cells(address: str | os.PathLike[str]) -> CellStore:
    folder = locate(address)
    deadline = time.monotonic() + SWAP_PATIENCE_SECONDS
    with storage_errors(folder, InputError):
        while (root := folder.read(ROOT)) is None and is_swapping(folder):
            if time.monotonic() > deadline:
                raise RunError(
                    f"{folder}: its last run stopped while growing it; run the study again to finish"
                )
            time.sleep(0.05)
        root = root or folder.read(ROOT)
    if root is None:
        hint = (
            "; this looks like a study file, so name its store"
            if folder.name.endswith(".toml")
            else ""
        )
        with storage_errors(folder, InputError):
            if folder.sibling(meant := f"{folder.name}.zarr").read(ROOT):
                raise InputError(
                    f"{os.fspath(address)}: no cdrate store here; did you mean {meant}, beside it?"
                )
        raise InputError(
            f"{os.fspath(address)}: no cdrate store here{hint}; `cdrate run STUDY` writes one"
        )
    return CellStore(folder, root)


@dataclass
class Guard:
    """Raises on a chunk that is damaged, or that belongs to a later shape of the store."""

    folder: Folder
    root: bytes
    generation: bytes
    optional: set[str]  # chunks of blocks with no committed cell need not exist

    def __call__(self, key: str, data: bytes | None) -> bytes | None:
        if key == ROOT:
            return self.root
        if "/c/" not in key:
            return data
        if self.generation not in (self.folder.read(ROOT) or b""):
            raise RunError(
                f"{self.folder} has grown or been replaced since it was opened; open it again"
            )
        if (key not in self.optional) if data is None else not checksum_holds(data):
            raise DamagedStoreError(
                f"{self.folder}: chunk {key} is {'missing' if data is None else 'damaged'}; "
                "run the study again to recompute its cells"
            )
        return data


def read_dataset(store: CellStore, load: bool) -> xr.Dataset:
    """`done` is read first and kept: values read later are never older than it says."""
    header, grid = store.header, store.grid
    guard = Guard(store.folder, store.root, header.generation.encode(), set())
    with storage_errors(store.folder, InputError):
        dataset = xr.open_zarr(
            FolderStore(store.folder, guard), chunks=None, consolidated=True, zarr_format=3
        )
        done, status = dataset[DONE.name].load(), dataset[STATUS.name].load()
        status.values[~done.values & (status.values != NOT_REQUESTED)] = PENDING
        committed = done.values.reshape(store.layout.shape)
        for block in grid.blocks():
            if not np.any(committed[grid.region(block)]):
                guard.optional.update(
                    grid.chunk_key(variable, block) for variable in store.layout.stored
                )
    dataset = dataset.drop_encoding()
    return load_if_small(dataset) if load else dataset


def load_if_small(dataset: xr.Dataset) -> xr.Dataset:
    """A Dataset in memory stays valid when its store grows. A damaged variable raises when it is used."""
    if dataset.nbytes <= LOAD_UP_TO_BYTES:
        for variable in dataset.data_vars.values():
            try:
                variable.variable.load()
            except DamagedStoreError as error:
                warn(str(error))
    return dataset
