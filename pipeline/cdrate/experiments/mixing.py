"""Whether datasets from long chains can be trusted."""

import numpy as np
import xarray as xr

from cdrate.foundation.wording import counted
from cdrate.store.layout import DONE, Variable

MIXING_Z = Variable(
    "mixing_z", "z-score between long chains from opposite starts; NaN for exact datasets"
)
MIXING_LIMIT = 4.0
TOLERATED_SHARE = 0.01


def mixing_cautions(dataset: xr.Dataset) -> list[str]:
    if MIXING_Z.name not in dataset or DONE.name not in dataset:
        return []
    unmixed = int(np.sum(dataset[MIXING_Z.name].values > MIXING_LIMIT))
    if unmixed <= TOLERATED_SHARE * int(dataset[DONE.name].sum()):
        return []
    return [
        f"{counted(unmixed, 'dataset')} failed the mixing check, so they may not follow the model"
    ]
