"""Distributions made from quantiles that were fitted level by level."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fractile.core.arrays import Floats, Indices, fitted_values, is_sorted, require
from fractile.core.distribution import Distribution, Rows
from fractile.core.threads import row_blocks

# Every percentile, and the ends of the 95% and 99% intervals.
GRID = np.union1d(np.arange(1, 100) / 100, [0.005, 0.025, 0.975, 0.995])

_TAIL_STRETCH = 6  # the tails' scale is measured from the end of the grid to this level of it
_BLOCK_CELLS = 2_000_000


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


@dataclass(frozen=True, eq=False, repr=False)
class GridDistribution(Distribution):
    """Fitted quantiles, sorted so as not to cross, joined by lines, with exponential tails."""

    planes: Planes
    X: Any

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def _take(self, rows: Rows) -> "GridDistribution":
        return replace(self, X=self.X[rows])

    def _only_levels(self) -> Floats | None:
        return self.planes.levels if len(self.planes.anchors) == len(self.planes.levels) else None

    def _quantile(self, levels: Floats) -> Floats:
        knots, anchors = self.planes.levels, self.planes.anchors
        positions = np.searchsorted(knots[anchors], levels - 1e-12).clip(max=len(anchors) - 1)
        is_anchor = np.abs(knots[anchors][positions] - levels) <= 1e-12
        if len(levels) == 1 and is_anchor.all():
            return self._anchor_values(slice(None))[:, positions[0]]
        self._need_grid(f"level {levels[~is_anchor][0]:g}" if len(levels) == 1 else "draws")

        answers = np.empty((len(self), levels.shape[1]))
        for rows in row_blocks(len(self), 1 + _BLOCK_CELLS // (len(knots) + levels.shape[1])):
            values, asked = self._values(rows), levels[rows] if len(levels) > 1 else levels
            inner = asked.clip(knots[0], knots[-1])
            cell = (np.searchsorted(knots, inner, "right") - 1).clip(max=len(knots) - 2)
            low, high = (np.take_along_axis(values, cell + k, axis=1) for k in (0, 1))
            share = (inner - knots[cell]) / (knots[cell + 1] - knots[cell])
            lower_scale, upper_scale = self._tail_scales(values)
            answers[rows] = (
                np.minimum(low + share * (high - low), high)
                + lower_scale * np.log(np.minimum(asked / knots[0], 1))
                - upper_scale * np.log(np.minimum((1 - asked) / (1 - knots[-1]), 1))
            )
        return answers

    def _cdf(self, values: Floats) -> Floats:
        self._need_grid("probabilities")
        knots, answers = self.planes.levels, np.empty((len(self), values.shape[1]))
        for rows in row_blocks(len(self), 1 + _BLOCK_CELLS // (len(knots) * values.shape[1])):
            grid, asked = self._values(rows), values[rows] if len(values) > 1 else values
            n_passed = (grid[:, None, :] <= asked[:, :, None]).sum(axis=2)
            cell = (n_passed - 1).clip(0, len(knots) - 2)
            low, high = (np.take_along_axis(grid, cell + k, axis=1) for k in (0, 1))
            lower_scale, upper_scale = self._tail_scales(grid)
            with np.errstate(all="ignore"):  # each formula is used only where it is defined
                inside = knots[cell] + (asked - low) / (high - low) * np.diff(knots)[cell]
                below = knots[0] * np.exp((asked - low) / lower_scale)
                above = 1 - (1 - knots[-1]) * np.nan_to_num(np.exp((high - asked) / upper_scale))
            answers[rows] = np.select(
                [n_passed == 0, n_passed == len(knots)], [below, above], inside
            )
        return answers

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

    def _tail_scales(self, values: Floats) -> tuple[Floats, Floats]:
        knots, inner = self.planes.levels, _TAIL_STRETCH
        lower = (values[:, [inner]] - values[:, :1]) / np.log(knots[inner] / knots[0])
        upper_span = np.log((1 - knots[-1 - inner]) / (1 - knots[-1]))
        return lower, (values[:, -1:] - values[:, [-1 - inner]]) / upper_span

    def _need_grid(self, wanted: str) -> None:
        if (levels := self._only_levels()) is not None:
            raise ValueError(
                f"This model was fitted at quantiles={levels.tolist()} only, so it cannot give "
                f"{wanted}. Add the levels you need, or fit with quantiles=None to get any."
            )
