"""The distributions that linear fits at several levels predict."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fractile.core.adapted import FixedLevels
from fractile.core.arrays import Floats, Indices, fitted_values, is_sorted, require
from fractile.core.distribution import Distribution, Rows
from fractile.core.grid import GridDistribution
from fractile.core.levels import find_levels

# Every percentile, and the ends of the 95% and 99% intervals.
GRID = np.union1d(np.arange(1, 100) / 100, [0.005, 0.025, 0.975, 0.995])


@dataclass(frozen=True, eq=False)
class Planes:
    """A linear function of the features for each of several levels."""

    levels: Floats  # increasing
    coefficients: Floats  # (n_levels, 1 + n_columns), the intercept first
    # Positions of the levels that are sorted among themselves alone. The others are kept between
    # them, so these stay the exact classical fits. If all are anchors, no other level is answered.
    anchors: Indices

    def validate(self, n_columns: int) -> None:
        levels, anchors = self.levels, self.anchors
        require(
            levels.ndim == 1 and is_sorted(levels) and 0 < levels[0] <= levels[-1] < 1, "levels"
        )
        require(self.coefficients.shape == (len(levels), 1 + n_columns), "coefficients")
        require(np.isfinite(self.coefficients).all(), "coefficients")
        require(anchors.ndim == 1 and is_sorted(anchors), "levels")
        require(0 <= anchors[0] <= anchors[-1] < len(levels), "levels")
        require(len(anchors) == len(levels) or len(levels) >= len(GRID), "levels")

    def predict(self, X: Any) -> Distribution:
        predicted = _PlanesDistribution(self, X)
        is_fixed = len(self.anchors) == len(self.levels)
        return FixedLevels(predicted, self.levels) if is_fixed else predicted


@dataclass(frozen=True, eq=False, repr=False)
class _PlanesDistribution(GridDistribution):
    """Fitted quantiles, sorted so as not to cross."""

    planes: Planes
    X: Any

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def _take(self, rows: Rows) -> "_PlanesDistribution":
        return replace(self, X=self.X[rows])

    def _knots(self) -> Floats:
        return self.planes.levels

    def _quantile(self, levels: Floats) -> Floats:
        if len(levels) == 1:
            positions, is_anchor = find_levels(self.planes.levels[self.planes.anchors], levels[0])
            if is_anchor.all():
                return self._anchor_values(slice(None))[:, positions]
        return super()._quantile(levels)

    def _anchor_values(self, rows: slice) -> Floats:
        values = fitted_values(self.X[rows], self.planes.coefficients[self.planes.anchors])
        return np.sort(values) if values.shape[1] > 1 else values

    def _values(self, rows: slice) -> Floats:
        values, anchors = fitted_values(self.X[rows], self.planes.coefficients), self.planes.anchors
        walls = np.pad(
            self._anchor_values(rows), [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf)
        )
        values[:, anchors] = walls[:, 1:-1]
        between = np.searchsorted(anchors, np.arange(values.shape[1]))
        return np.sort(np.clip(values, walls[:, between], walls[:, between + 1], out=values))
