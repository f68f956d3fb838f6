"""Joining the parts that a job array wrote: `merge`."""

import os
from collections.abc import Iterable

import xarray as xr

from cdrate.api.cautions import checked
from cdrate.experiments.registry import stored_kind
from cdrate.foundation.errors import InputError
from cdrate.foundation.folders import PathLike
from cdrate.store.location import locate, storage_errors
from cdrate.store.merging import joint_layout, merge_into
from cdrate.store.reader import load_if_small, open_cells, read_dataset
from cdrate.store.writer import hold


def merge(out: PathLike, parts: Iterable[PathLike]) -> xr.Dataset:
    """Join stores of one study, such as those of its shards. The parts are left as they are.

    A cell that several parts hold is taken once. Cells of a shard that is missing stay pending,
    and draw a warning.

    Args:
        out: The store to write. If it exists, it keeps its cells and gains those of the parts.
        parts: Stores that `run` wrote.

    Returns:
        The whole merged store.

    Raises:
        InputError: If the parts hold results of different settings.
    """
    folder = locate(out)
    addresses = [parts] if isinstance(parts, str | os.PathLike) else list(parts)
    if not addresses:
        raise InputError("there are no parts to merge; name the stores that the shards wrote")
    # A pattern such as results/*.zarr may take in the merged store itself.
    distinct = {str(locate(address)): address for address in addresses}
    stores = [open_cells(address) for address in distinct.values()]
    kind = stored_kind(joint_layout(stores).experiment)
    others = [store for store in stores if str(store.folder) != str(folder)]
    with hold(folder, lambda message: None) as writer, storage_errors(folder):
        merge_into(writer, others, kind.merged_theory)
        dataset = read_dataset(writer.store)
    return load_if_small(checked(dataset))
