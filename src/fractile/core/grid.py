"""Distributions known by their quantiles at a grid of levels."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from fractile.core.arrays import Floats, Indices, read_only
from fractile.core.distribution import Distribution, Rows
from fractile.core.jit import kernel
from fractile.core.levels import find_levels
from fractile.core.threads import row_blocks

# For models that work out a table of quantiles for each row: steps of 2.5%, and finer tails.
KNOTS = np.union1d(np.arange(1, 40) / 40, [0.005, 0.0125, 0.9875, 0.995])

_TAIL = 0.05  # a tail's scale is measured from the end of the grid to this level
_THINNEST_TAIL = 0.03  # as a share of the grid's range
_BLOCK_CELLS = 2_000_000


class GridDistribution(Distribution):
    """Quantiles at some levels, joined by lines, with exponential tails."""

    @abstractmethod
    def _knots(self) -> Floats:
        """The levels, in increasing order."""

    @abstractmethod
    def _values(self, rows: slice) -> Floats:
        """These rows' quantiles at the knots, in increasing order."""

    def _quantile(self, levels: Floats) -> Floats:
        knots, answers = self._knots(), np.empty((len(self), levels.shape[1]))
        for rows in row_blocks(len(self), 1 + _BLOCK_CELLS // (len(knots) + levels.shape[1])):
            values, asked = self._values(rows), levels[rows] if len(levels) > 1 else levels
            inner = np.clip(asked, knots[0], knots[-1], order="C")
            cell = (np.searchsorted(knots, inner, "right") - 1).clip(max=len(knots) - 2)
            share = (inner - knots[cell]) / (knots[cell + 1] - knots[cell])
            _interpolate(read_only(values), cell, share, answers[rows])
            if len(outer := np.flatnonzero((inner != asked).any(axis=0))):
                (lower_scale, upper_scale), asked = self._tail_scales(values), asked[:, outer]
                # Calibration may ask for exactly 0 or 1.
                below = np.log(np.clip(asked / knots[0], 1e-300, 1))
                above = np.log(np.clip((1 - asked) / (1 - knots[-1]), 1e-16, 1))
                answers[rows, outer] += lower_scale * below - upper_scale * above
        return answers

    def _cdf(self, values: Floats) -> Floats:
        knots, answers = self._knots(), np.empty((len(self), values.shape[1]))
        for rows in row_blocks(len(self), 1 + _BLOCK_CELLS // (len(knots) * values.shape[1])):
            grid, asked = self._values(rows), values[rows] if len(values) > 1 else values
            n_passed = (grid[:, None, :] <= asked[:, :, None]).sum(axis=2)
            cell = (n_passed - 1).clip(0, len(knots) - 2)
            low, high = (_pick(grid, cell + k) for k in (0, 1))
            lower_scale, upper_scale = self._tail_scales(grid)
            with np.errstate(all="ignore"):  # each formula is used only where it is defined
                inside = knots[cell] + (asked - low) / (high - low) * np.diff(knots)[cell]
                below = knots[0] * np.exp((asked - low) / lower_scale)
                above = 1 - (1 - knots[-1]) * np.nan_to_num(np.exp((high - asked) / upper_scale))
            answers[rows] = np.select(
                [n_passed == 0, n_passed == len(knots)], [below, above], inside
            )
        return answers

    def _tail_scales(self, values: Floats) -> tuple[Floats, Floats]:
        knots = self._knots()
        low, high = np.searchsorted(knots, [_TAIL - 1e-9, 1 - _TAIL - 1e-9])
        low, high = np.clip(low, 1, len(knots) - 1), np.clip(high, 0, len(knots) - 2)
        lower = (values[:, [low]] - values[:, :1]) / np.log(knots[low] / knots[0])
        upper = (values[:, -1:] - values[:, [high]]) / np.log((1 - knots[high]) / (1 - knots[-1]))
        return lower, upper


@dataclass(frozen=True, eq=False, repr=False)
class TableDistribution(GridDistribution):
    knots: Floats
    table: Floats  # (n_rows, n_knots), each row in increasing order
    n_outcomes: float = np.inf

    def __len__(self) -> int:
        return len(self.table)

    def _take(self, rows: Rows) -> "TableDistribution":
        return replace(self, table=self.table[rows])

    def _n_outcomes(self) -> float:
        return self.n_outcomes

    def _knots(self) -> Floats:
        return self.knots

    def _values(self, rows: slice) -> Floats:
        return self.table[rows]

    def _quantile(self, levels: Floats) -> Floats:
        if len(levels) == 1:
            positions, is_knot = find_levels(self.knots, levels[0])
            if is_knot.all():
                return self.table[:, positions]
        return super()._quantile(levels)

    def _tail_scales(self, values: Floats) -> tuple[Floats, Floats]:
        # A row that rests on a few outcomes has flat ends, and calibration must reach past them.
        thinnest = _THINNEST_TAIL * (values[:, -1:] - values[:, :1])
        lower, upper = super()._tail_scales(values)
        return np.maximum(lower, thinnest), np.maximum(upper, thinnest)


def table_of(predicted: Distribution) -> Floats:
    """Finite quantiles at `KNOTS`: the form in which one model uses another's answers."""
    return predicted._finite().quantile(KNOTS)


def at_knots(levels: Floats, table: Floats, knots: Floats) -> Floats:
    """Fill in a table of a few levels. Quantiles are nearly straight against normal scores."""
    if np.array_equal(levels, knots):
        return table
    position = np.interp(ndtri(knots), ndtri(levels), np.arange(len(levels)))
    cell = np.minimum(position.astype(np.int64), len(levels) - 2)
    low, high = table[:, cell], table[:, cell + 1]
    return np.asarray(np.minimum(low + (position - cell) * (high - low), high))


@kernel
def _interpolate(values: Floats, cells: Indices, shares: Floats, answers: Floats) -> None:
    for row in range(len(answers)):
        asked = row if len(cells) > 1 else 0
        for k in range(answers.shape[1]):
            low, high = values[row, cells[asked, k]], values[row, cells[asked, k] + 1]
            answers[row, k] = min(low + shares[asked, k] * (high - low), high)


def _pick(values: Floats, columns: Indices) -> Floats:
    return values[:, columns[0]] if len(columns) == 1 else np.take_along_axis(values, columns, 1)
