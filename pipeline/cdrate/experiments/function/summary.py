"""Each variable of a function study over its seeds, with Monte Carlo errors."""

import math
import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cdrate.experiments.function.names import RESERVED, WARNING, is_a_timing
from cdrate.foundation.arrays import Floats, Mask
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted
from cdrate.inputs.settings.values import suggestion
from cdrate.rates.bootstrap import share_interval
from cdrate.rates.frames import reference_of, stacked
from cdrate.rates.groups import entry_names
from cdrate.rates.performance import Mean
from cdrate.rates.statistics import is_a_share
from cdrate.rates.uncrossed import STACK, further_settings
from cdrate.store.layout import DONE, FAILED, STATUS

MOST_ENTRIES = 64  # of an array that is summarised entry by entry
SEEDS_COMPARED = 20
FEWEST_COMPARED = 5
DOMINANT_SHARE = 0.5  # of the variance, in one run
FEWEST_FOR_TAILS = 30  # among fewer, that happens to normal data too
COLUMNS = (
    *("variable", "runs", "mean", "se", "low", "high", "sd", "median", "min", "max"),
    *("missing", "infinite", "heavy_tail", "against", "difference"),
)


def column_for(dimension: str) -> str:
    return f"{dimension}_" if dimension in COLUMNS else dimension


class Summary:
    def __init__(self, dataset: xr.Dataset, of: list[str] | None = None) -> None:
        if "seed" not in dataset.dims and "seed" in dataset.coords:
            dataset = dataset.expand_dims("seed")
        self.dataset = dataset
        self.names = [
            str(name)
            for name, array in dataset.items()
            if name not in RESERVED and "seed" in array.dims and array.dtype.kind in "biuf"
        ]
        for name in of or ():
            if name not in self.names:
                raise InputError(f"there is no variable {name!r}; {suggestion(name, self.names)}")
        self.names = of or self.names

    @cached_property
    def dims(self) -> list[str]:
        """Those that tell groups of runs apart."""
        return [str(dim) for dim in self.dataset[STATUS.name].dims if dim != "seed"]

    @cached_property
    def has_result(self) -> Mask:
        sound = (self.dataset[DONE.name] == 1) & (self.dataset[STATUS.name] != FAILED)
        return sound.transpose(*self.dims, "seed").values

    def entry_count(self, name: str) -> int:
        sizes = self.dataset[name].sizes
        return math.prod(size for dim, size in sizes.items() if dim not in (*self.dims, "seed"))

    def entries(self) -> Iterator[tuple[str, Floats]]:
        """Each number of a cell, such as theta[0], over (*dims, seed)."""
        for name in self.names:
            if self.entry_count(name) > MOST_ENTRIES:
                continue
            array = self.dataset[name].broadcast_like(self.dataset[STATUS.name])
            array = array.transpose(..., *self.dims, "seed")
            values = array.values
            inner = [self._entry_labels(str(dim)) for dim in array.dims[: -self.has_result.ndim]]
            for index in np.ndindex(*map(len, inner)):
                labels = ", ".join(str(each[at]) for each, at in zip(inner, index, strict=True))
                yield (
                    f"{name}[{labels}]" if index else name,
                    np.where(self.has_result, values[index], np.nan),
                )

    def _entry_labels(self, dim: str) -> list[Any]:
        names = entry_names(self.dataset, dim)
        return list(range(self.dataset.sizes[dim])) if names is None else names.values.tolist()

    @cached_property
    def settings(self) -> list[str]:
        """The names of a group's labels. A table's may be coordinates."""
        further = further_settings(self.dataset[STATUS.name])
        return [name for name in (*further, *self.dims) if name != STACK]

    def _labels(self) -> dict[str, Any]:
        """A row for each group."""
        sizes = {dim: self.dataset.sizes[dim] for dim in self.dims}
        spread = {
            name: self.dataset[name].variable.to_base_variable().set_dims(sizes)
            for name in self.settings
        }
        return {
            column_for(name): each.transpose(*sizes).values.ravel() for name, each in spread.items()
        }

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row for each entry and group. Groups that have no result yet are left out."""
        has_result = self.has_result.reshape(-1, self.has_result.shape[-1])
        frames = []
        for label, cube in self.entries():
            values = cube.reshape(has_result.shape)
            mean = Mean.of(values)
            counts_hits = is_a_share(values)
            if counts_hits:
                low, high = share_interval(np.nansum(values, axis=1), mean.runs)
                mean = mean._replace(low=low, high=high)
            with warnings.catch_warnings(action="ignore"):
                spread = {
                    "median": np.nanmedian(values, axis=1),
                    "min": np.nanmin(values, axis=1),
                    "max": np.nanmax(values, axis=1),
                }
                furthest = np.maximum(spread["max"] - mean.mean, mean.mean - spread["min"])
                dominated = furthest**2 > DOMINANT_SHARE * (mean.runs - 1) * mean.sd**2
            counts = {
                "missing": has_result.sum(axis=1) - mean.runs,
                "infinite": np.isinf(values).sum(axis=1),
                "heavy_tail": dominated & (mean.runs >= FEWEST_FOR_TAILS) & (not counts_hits),
            }
            columns = {"variable": label} | self._labels() | mean._asdict()
            frames.append(pd.DataFrame(columns | spread | counts)[has_result.any(axis=1)])
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=COLUMNS)

    def differences(self, dim: str, reference: object = None) -> pd.DataFrame:
        """Each label of a dimension less one of them, by default the first, seed by seed."""
        labels = self._labels()
        every = self.dataset[dim].values.tolist()
        first = reference_of(reference, dim, every)
        frames = []
        for label, cube in self.entries():
            with np.errstate(invalid="ignore"):
                gaps = cube - cube.take([every.index(first)], axis=self.dims.index(dim))
            mean = Mean.of(gaps.reshape(-1, gaps.shape[-1]))
            columns = {"variable": label, **labels, "against": first, "runs": mean.runs}
            columns |= {"difference": mean.mean, "se": mean.se, "low": mean.low, "high": mean.high}
            is_a_pair = (labels[column_for(dim)] != first) & (mean.runs > 0)
            frames.append(pd.DataFrame(columns)[is_a_pair])
        return stacked(frames)

    @cached_property
    def warnings(self) -> pd.DataFrame:
        """Each text, the commonest first, with its number of cells and one of them."""
        rows = []
        if WARNING.name in self.dataset:
            array = self.dataset[WARNING.name]
            texts = array.values.ravel()
            places = np.flatnonzero(pd.notna(texts) & (texts != ""))
            for text, cells in pd.Series(places).groupby(texts[places]):
                index = np.unravel_index(cells.iloc[0], array.shape)
                labels = zip(array.dims, index, strict=True)
                example = " ".join(f"{dim}={array[dim].values[at]}" for dim, at in labels)
                rows.append((text, len(cells), example))
        frame = pd.DataFrame(rows, columns=["warning", "cells", "example"])
        return frame.sort_values("cells", ascending=False, kind="stable", ignore_index=True)

    def cautions(self) -> list[str]:
        found = []
        if len(self.warnings):
            commonest = self.warnings.iloc[0]
            cells = counted(int(self.warnings["cells"].sum()), "cell")
            found.append(
                f"{cells} gave warnings, which the variable `warning` keeps; "
                f"at {commonest['example']}, {commonest['warning']}"
            )
        if self._ignores_its_seed():
            found.append(
                "the function gave the same results for each of its first seeds, so errors over "
                "seeds are zero; if it is random, draw from its first argument, and set no seed inside"
            )
        return found

    def _ignores_its_seed(self) -> bool:
        """Whole numbers alone are no sign, as they may count a rare event."""
        if self.dataset.sizes.get("seed", 0) < FEWEST_COMPARED:
            return False
        has_fractions = False
        for name in self.names:
            if is_a_timing(name):
                continue
            first_seeds = self.dataset[name].isel(seed=slice(SEEDS_COMPARED))
            values = first_seeds.transpose(..., "seed").values
            rows = values[np.isfinite(values).all(axis=-1)]
            if (rows != rows[:, :1]).any():
                return False
            has_fractions = has_fractions or bool((rows % 1).any())
        return has_fractions
