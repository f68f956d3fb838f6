"""Public data sets, fetched once from their official addresses."""

from pathlib import Path
from typing import NamedTuple

from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.folders import cache_folder

TIMEOUT_SECONDS = 30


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
            f"{_MNIST}/train-images-idx3-ubyte.gz",
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        ),
        Download(
            f"{_MNIST}/t10k-images-idx3-ubyte.gz",
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        ),
    ),
    "caltech101": (
        _CALTECH._replace(arrays=("train_data", "val_data")),
        _CALTECH._replace(arrays=("test_data",)),
    ),
}


def fetch(download: Download) -> Path:
    """The file in the cache, downloaded if it is absent or fails its checksum."""
    import pooch

    path = cache_folder() / "data" / download.address.rpartition("/")[2]
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    try:
        pooch.retrieve(
            download.address, download.sha256, path.name, path.parent, downloader=downloader
        )
    except (OSError, ValueError) as error:  # pooch reports a wrong checksum as a ValueError
        cause = describe(error) if isinstance(error, OSError) else "what arrived fails its checksum"
        unsound = f"{path} fails its checksum, and " if path.exists() else ""
        raise InputError(
            f"{unsound}cannot download {download.address} ({cause}); "
            f"fetch it elsewhere and put it at {path}"
        ) from None
    return path
