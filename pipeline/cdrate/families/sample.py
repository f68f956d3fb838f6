"""A dataset as users and their estimators see it."""

from dataclasses import dataclass

import numpy as np

from cdrate.families.contract import FamilyModel
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Array, Floats, Ints, States
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted
from cdrate.inputs.settings.values import as_array


@dataclass(frozen=True, eq=False)
class Sample:
    """n independent data, with equal ones taken together where the model is small.

    Attributes:
        states: One row of site values for each datum, or for each state that occurs.
        counts: How often each row occurs. They sum to n.
    """

    states: Array
    counts: Ints

    @property
    def n(self) -> int:
        """The number of data."""
        return int(self.counts.sum())

    def expanded(self) -> Array:
        """Return one row for each datum.

        Returns:
            One row for each datum. Equal states stand together, so the order is not random.
        """
        return np.repeat(self.states, self.counts, axis=0)


def as_sample(model: FamilyModel, dataset: Dataset) -> Sample:
    seen = dataset.occupied()
    return Sample(site_values(model, seen.states), seen.counts)


def site_values(model: FamilyModel, states: States) -> Array:
    """Return states as users see them, in an array of their own."""
    return model.finite.values(states) if model.finite else np.array(states)


def as_states(model: FamilyModel, given: object) -> States:
    """Return a user's site values as states, or raise an InputError that says what is wrong."""
    values = as_array(given)
    if values.ndim == 1 and model.site_count == 1:
        values = values[:, None]
    if values.ndim != 2 or values.shape[1] != model.site_count or not len(values):
        raise InputError(
            f"the shape is {values.shape}; give one row for each datum, of "
            f"{counted(model.site_count, 'site value')}"
        )
    if model.finite:
        states, known = model.finite.levels_of(values)
    else:
        assert model.continuous is not None
        states = values.astype(float)
        low, high = model.continuous.bounds
        known = (states >= low) & (states <= high)
    if not known.all():
        row, site = np.argwhere(~known)[0]
        allowed = (
            f"one of {model.finite.site_values[site]}"
            if model.finite
            else f"from {low:g} to {high:g}"
        )
        raise InputError(
            f"row {row}, site {site} holds {values[row, site]:g}, which is not {allowed}"
        )
    return states


def tallied(model: FamilyModel, states: States, counts: Floats | None = None) -> Dataset:
    """Return each distinct row once, so that neither the rows' order nor the use of counts can matter."""
    if model.tables.enumerable:
        distinct = model.tables.states.states
        group = model.tables.states.index(states)
    else:
        states = np.ascontiguousarray(states)
        keys = states.view(f"V{states[0].nbytes}").ravel()
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        distinct = states[first]
    return Dataset(distinct, np.bincount(group, counts, len(distinct)).astype(np.int64))
