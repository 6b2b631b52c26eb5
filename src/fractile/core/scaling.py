"""Put features and targets on a common scale, so that no result depends on their units."""

import math
from dataclasses import dataclass

import numpy as np

from fractile.core.arrays import Floats, Indices, evenly_spaced, read_only, require
from fractile.core.jit import kernel
from fractile.core.schema import Schema

_SAMPLE_ROWS = 20_000
_LINEAR_RANGE = 4.0  # standard units; beyond it a feature grows as a logarithm
_FENCE = 4  # times the distance from the median of all but the few farthest targets
_MOST_OUTLIERS = 4  # more may be a small group that a model can learn
_SKEWED = 6  # times as long an upper tail as lower; an exponential's is 5
_MOST_DUMMIES = 64  # for each column


@dataclass(frozen=True, eq=False)
class Standard:
    """A median and a mean absolute deviation: of the target, or of each column of a matrix."""

    center: Floats
    spread: Floats  # 0 for a constant

    @classmethod
    def learn(cls, values: Floats) -> "Standard":
        values = values.reshape(len(values), -1)
        sample = np.sort(values[evenly_spaced(len(values), _SAMPLE_ROWS)], axis=0)
        n_present = np.count_nonzero(~np.isnan(sample), axis=0)
        center = np.nan_to_num(np.take_along_axis(sample, n_present[None] // 2, axis=0)[0])
        distances = np.sort(np.nan_to_num(np.abs(sample - center), nan=-1), axis=0)
        # A few wild values must not squeeze all others into a point.
        usual = distances[-1 - len(sample) // 100]
        spread = (distances.clip(0, np.where(usual > 0, usual, np.inf)) / n_present.clip(1)).sum(0)
        for j in np.flatnonzero(spread == 0):  # the sample may have missed a rare value
            spread[j] = np.nan_to_num(np.abs(values[:, j] - center[j])).max()
        return cls(center, spread)

    def apply(self, values: Floats) -> Floats:
        return (values - self.center) / np.where(self.spread > 0, self.spread, np.inf)

    def undo(self, values: Floats) -> Floats:
        return values * self.spread + self.center

    def tame(self, values: Floats) -> Floats:
        """Standard units, with far values drawn in. Order and gaps are kept."""
        units = np.empty(values.shape)
        _tame(read_only(values), self.center, np.where(self.spread > 0, self.spread, np.inf), units)
        return units

    def validate(self, n_columns: int) -> None:
        require(self.center.shape == self.spread.shape == (n_columns,), "scales")
        require(np.isfinite(self.center).all() and np.isfinite(self.spread).all(), "scales")


@kernel
def _tame(values: Floats, center: Floats, spread: Floats, units: Floats) -> None:
    for row in range(len(values)):
        is_far = False
        for j in range(len(center)):
            units[row, j] = (values[row, j] - center[j]) / spread[j]
            is_far |= abs(units[row, j]) > _LINEAR_RANGE
        for j in range(len(center) if is_far else 0):
            if abs(units[row, j]) > _LINEAR_RANGE:
                beyond = math.log1p(min(abs(units[row, j]), 1e300) - _LINEAR_RANGE)
                units[row, j] = math.copysign(_LINEAR_RANGE + beyond, units[row, j])


def without_outliers(y: Floats) -> Floats:
    """Draw in the odd value, such as a 9999 for "unknown", that lies far beyond all the others."""
    median = np.median(y)
    distances = np.abs(y - median)
    rank = len(y) - 1 - min(1 + len(y) // 200, _MOST_OUTLIERS)
    reach = _FENCE * np.partition(distances, rank)[rank] if len(y) >= 20 else 0
    return y.clip(median - reach, median + reach) if reach else y


@dataclass(frozen=True)
class Compression:
    """A logarithm for targets that span orders of magnitude, which ignores units and offset."""

    origin: float
    unit: float

    @classmethod
    def learn(cls, y: Floats) -> "Compression | None":
        lowest, low, tenth, median, high = np.quantile(y, [0, 0.02, 0.1, 0.5, 0.98]).tolist()
        is_skewed = high - median > _SKEWED * (median - low) and tenth > low
        return cls(lowest - (tenth - lowest), median - lowest) if is_skewed else None

    def apply(self, y: Floats) -> Floats:
        return np.log((y - self.origin) / self.unit)

    def undo(self, values: Floats) -> Floats:
        return np.asarray(self.origin + self.unit * np.exp(values.clip(max=100)))


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Rows as points, for models that measure distances or multiply matrices.

    A number is in tamed standard units, and a gap is at the median, with a flag if the column had
    gaps in training. A column's commonest categories each get a flag; others, and gaps, get none.
    """

    standard: Standard
    numbers: Indices  # the columns that are
    flagged: Indices  # those of them that had gaps
    dummies: Indices  # (n_dummies, 2): a column and one of its categories

    @classmethod
    def learn(cls, schema: Schema, matrix: Floats) -> "Coordinates":
        numbers = np.flatnonzero(np.logical_not(schema.is_category()))
        dummies = [
            (column, code)
            for column, feature in enumerate(schema.features)
            for code in range(min(len(feature.categories), _MOST_DUMMIES))
        ]
        flagged = np.intersect1d(numbers, np.flatnonzero(np.isnan(matrix).any(axis=0)))
        return cls(Standard.learn(matrix), numbers, flagged, np.array(dummies, int).reshape(-1, 2))

    def __len__(self) -> int:
        return len(self.numbers) + len(self.flagged) + len(self.dummies)

    def of(self, matrix: Floats) -> Floats:
        numbers = np.nan_to_num(self.standard.tame(matrix)[:, self.numbers], copy=False)
        columns, codes = self.dummies.T
        return np.hstack([numbers, np.isnan(matrix[:, self.flagged]), matrix[:, columns] == codes])

    def validate(self, n_columns: int) -> None:
        self.standard.validate(n_columns)
        require(self.dummies.shape[1:] == (2,), "columns")
        for columns in (self.numbers, self.flagged, self.dummies[:, 0]):
            require(columns.ndim == 1 and np.isin(columns, range(n_columns)).all(), "columns")
