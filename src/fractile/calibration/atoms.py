"""Give tied targets their exact values back.

A model that adds a spread to a centre blurs an atom, such as all the zero claims, into a cluster
around it. Predictions in a window that holds the atom's share of probability are moved onto it.
"""

from dataclasses import dataclass

import numpy as np

from fractile.calibration.level_map import COARSE
from fractile.core.arrays import Floats, is_sorted, read_only, require
from fractile.core.distribution import Distribution
from fractile.core.jit import kernel
from fractile.core.levels import weighted_quantiles

_FEWEST_ROWS, _LEAST_SHARE = 3, 0.005
_SPIKE = 8  # times as common as the values next to it
_LEFT_OUTSIDE = 0.01  # of an atom's probability on each side, so that strays cannot stretch it
_LEVELS = (np.arange(50) + 0.5) / 50


@dataclass(frozen=True, eq=False)
class Atoms:
    windows: Floats  # (n_atoms, 3): the low end, the atom and the high end; in increasing order

    @property
    def values(self) -> Floats:
        return self.windows[:, 1]

    def snap(self, table: Floats) -> Floats:
        """Each row must be in increasing order."""
        if len(self.windows) == 0:
            return table
        snapped = np.array(table, order="C")
        _snap(read_only(self.windows), snapped)
        return snapped

    def validate(self) -> None:
        require(self.windows.shape[1:] == (3,) and is_sorted(self.windows.ravel()), "atoms")


@kernel
def _snap(windows: Floats, table: Floats) -> None:
    for row in range(len(table)):
        n_begun = 0
        for k in range(table.shape[1]):
            while n_begun < len(windows) and windows[n_begun, 0] <= table[row, k]:
                n_begun += 1
            if n_begun and table[row, k] <= windows[n_begun - 1, 2]:
                table[row, k] = windows[n_begun - 1, 1]


def learn_atoms(predicted: Distribution, outcomes: Floats, weights: Floats) -> Atoms:
    values, positions, counts = np.unique(outcomes, return_inverse=True, return_counts=True)
    # Finely rounded targets, such as ages, have no atoms: they are covered best as continuous.
    beside = np.pad(counts, 1, constant_values=1)
    is_spike = counts >= _SPIKE * np.maximum(beside[:-2], beside[2:])
    is_coarse = counts.max() >= COARSE * len(outcomes)
    is_common = counts >= max(_FEWEST_ROWS, _LEAST_SHARE * len(outcomes))
    atoms = np.flatnonzero(is_common & (is_spike | is_coarse))
    if len(atoms) == 0:
        return Atoms(np.empty((0, 3)))

    shares = np.bincount(positions, weights) / weights.sum()
    ends = np.cumsum(shares)[atoms] - np.outer([1 - _LEFT_OUTSIDE, _LEFT_OUTSIDE], shares[atoms])
    pooled = predicted.quantile(_LEVELS).ravel()
    lows, highs = weighted_quantiles(pooled, ends.clip(0, 1), np.repeat(weights, len(_LEVELS)))

    to_any, to_atom = _halfway(values, values[[0, -1]]), _halfway(values[atoms], [-np.inf, np.inf])
    lows = np.minimum(lows, to_any[atoms]).clip(min=to_atom[:-1])
    highs = np.maximum(highs, to_any[atoms + 1]).clip(max=to_atom[1:])
    return Atoms(np.column_stack([lows, values[atoms], highs]))


def _halfway(values: Floats, ends: Floats | list[float]) -> Floats:
    return np.concatenate([ends[:1], values[:-1] / 2 + values[1:] / 2, ends[1:]])
