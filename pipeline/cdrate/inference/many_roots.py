"""The roots of many datasets' drifts at once, where Newton's method finds them without trouble.

Any sign of trouble gives None, and the dataset is left to the careful solvers: only they may say that
a root does not exist. A dataset's result does not depend on the others.
"""

from collections.abc import Sequence

import numpy as np

from cdrate.families import ClassTable, Dataset, Scan
from cdrate.foundation.arrays import Floats, Mask
from cdrate.kernels.chain import chain_of
from cdrate.kernels.lane_moves import LaneDrift

# Too few for the steps of an escaping flow, which never shrink, to vanish in rounding.
MOST_STEPS = 16
# Relative to the size of phi.
DIFFERENCE_WIDTH = 1e-7
LEAST_RATE = 1e-7
LEAST_RATE_RATIO = 1e-5
# Relative to a full stride.
FINAL_STEP = 1e-10
SHORT_STEP = 1e-4  # after which the last Jacobian still serves


def plain_roots(
    table: ClassTable, scan: Scan, m: int, datasets: Sequence[Dataset], starts: Floats
) -> list[Floats | None]:
    """Find each dataset's root by Newton's method, or None. Each is stable, and every step slowed the drift."""
    standard, units = table.standard
    drifts = LaneDrift(chain_of(scan, standard), m)
    counts = np.array([table.gather(dataset).counts for dataset in datasets], dtype=float)
    frequencies = counts / counts.sum(axis=1, keepdims=True)
    scale = float(np.abs(standard.possible_phi).max())
    stride = 1 / np.sqrt(scale)
    width = DIFFERENCE_WIDTH / scale
    theta = starts * units
    count, dimension = theta.shape
    shifts = width * np.eye(dimension)
    jacobian = np.zeros((count, dimension, dimension))
    speed = np.full(count, np.inf)
    length = np.full(count, np.inf)
    going = np.isfinite(theta).all(axis=1)
    arrived = np.zeros(count, dtype=bool)
    velocity = np.zeros(theta.shape)
    with np.errstate(all="ignore"):
        for turn in range(MOST_STEPS):
            velocity[going] = drifts(frequencies[going], theta[going, None])[:, 0]
            earlier_speed = speed
            speed = np.sqrt((velocity * velocity).sum(axis=1))
            going &= speed < earlier_speed
            stale = going & (length > SHORT_STEP * stride)
            if stale.any():
                nearby = drifts(frequencies[stale], theta[stale, None] + shifts)
                jacobian[stale] = (velocity[stale, None] - nearby).transpose(0, 2, 1) / width
                going[stale] = np.isfinite(nearby).all(axis=(1, 2))
                stale &= going
                if turn == 0:
                    going[stale] = _is_stable(jacobian[stale], scale)
                else:
                    going[stale] = np.linalg.slogdet(jacobian[stale])[0] > 0
            step = np.linalg.solve(jacobian[going], velocity[going, :, None])[..., 0]
            length[going] = np.sqrt((step * step).sum(axis=1))
            theta[going] += step * np.minimum(1, stride / length[going, None])
            arrived |= going & (length < FINAL_STEP * stride)
            going &= ~arrived
            if not going.any():
                break
    arrived[arrived] = _is_stable(jacobian[arrived], scale)
    return [root if found else None for root, found in zip(theta / units, arrived, strict=True)]


def _is_stable(jacobians: Floats, scale: float) -> Mask:
    """Return whether each J is stable, by a margin that the errors of the differences cannot explain."""
    rates = np.linalg.eigvals(jacobians).real
    least = np.maximum(LEAST_RATE * scale**2, LEAST_RATE_RATIO * rates.max(axis=1))
    return rates.min(axis=1) > least
