"""Public data sets, fetched once from their official addresses."""

import hashlib
import http.client
import os
import urllib.request
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.folders import cache_folder


class Download(NamedTuple):
    address: str
    sha256: str
    arrays: tuple[str, ...] | None = None


_MNIST = "https://storage.googleapis.com/cvdf-datasets/mnist"
_CALTECH = Download(
    "https://people.cs.umass.edu/~marlin/data/caltech101_silhouettes_28_split1.mat",
    "eb6735e8d84b1850fabc5590124aab1755e90c9fd28123585324398405e1e42a",
)
# Training and test data. MNIST: LeCun, Cortes & Burges. Silhouettes: Marlin, Swersky, Chen & de Freitas (2010).
PUBLIC = {
    "mnist": (
        Download(
            f"{_MNIST}/train-images-idx3-ubyte.gz", "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
        ),
        Download(
            f"{_MNIST}/t10k-images-idx3-ubyte.gz", "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
        ),
    ),
    "caltech101": (_CALTECH._replace(arrays=("train_data", "val_data")), _CALTECH._replace(arrays=("test_data",))),
}


def fetch(download: Download) -> Path:
    path = cache_folder() / "data" / download.address.rpartition("/")[2]
    if path.exists():
        if hashlib.sha256(path.read_bytes()).hexdigest() != download.sha256:
            raise InputError(f"{path} fails its checksum; delete it, and it is downloaded again")
        return path
    scratch = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        content = _receive(download.address, path.name)
        if hashlib.sha256(content).hexdigest() != download.sha256:
            raise ValueError("what arrived fails its checksum")
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.write_bytes(content)
        return scratch.replace(path)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(
            f"cannot download {download.address} ({describe(error)}); fetch it elsewhere and put it at {path}"
        ) from None


def _receive(address: str, name: str) -> bytes:
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn()
    with (
        urllib.request.urlopen(address, timeout=30) as response,
        Progress(*columns, console=Console(stderr=True)) as bar,
    ):
        task, parts = bar.add_task(name, total=int(response.headers.get("Content-Length", 0)) or None), []
        while part := response.read(2**16):
            parts.append(part)
            bar.advance(task, len(part))
    return b"".join(parts)
