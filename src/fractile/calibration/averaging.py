"""Carry a level map over from single members to the mean of them all.

The mean errs less than the one member that judges a training row, so its 90% intervals would cover
up to 94%. The members' own noise goes as 1 / sqrt(members), so comparing one with the mean of two
shows where the mean of all ends up.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from fractile.calibration.level_map import LevelMap
from fractile.core.arrays import Floats

# In normal scores. The few rows that have two judges tell nothing finer or farther out.
_SMOOTHING, _GRID = 0.3, np.linspace(-2, 2, 21)


def for_the_mean(level_map: LevelMap, scores: Floats, weights: Floats, n_members: int) -> LevelMap:
    """`scores` has three rows: by one member, by another, and by the mean of the two."""
    normal = ndtri(level_map.inverse(scores).clip(1e-3, 1 - 1e-3))
    shares = ndtr((_GRID[:, None, None] - normal) / _SMOOTHING) @ (weights / weights.sum())
    # A little is added on each side, or a tail that has no rows would decide everything.
    shares = (shares * len(weights) + 0.2) / (len(weights) + 0.4)
    change = ndtri(shares[:, 2]) - ndtri(shares[:, :2].mean(axis=1))
    change *= np.hypot(1, _SMOOTHING) ** 3  # what smoothing took off a change of scale
    change *= (1 - n_members**-0.5) / (1 - 2**-0.5)
    before = ndtri(level_map.wanted)
    return LevelMap(np.sort(ndtr(before + np.interp(before, _GRID, change))), level_map.asked)
