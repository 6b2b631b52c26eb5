"""Conformal bounds as a `Distribution`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fractile.calibration.ranks import scores_needed
from fractile.conformal.bounds import Bounds, Calibration
from fractile.conformal.scores import Kind, Score
from fractile.core.adapted import BoundedDistribution
from fractile.core.arrays import Floats, Indices
from fractile.core.distribution import Distribution, IntervalKind, Rows
from fractile.core.grid import KNOTS, TableDistribution
from fractile.core.levels import check_levels, tail_levels
from fractile.core.regions import Builder


@dataclass(frozen=True, eq=False, repr=False)
class ConformalDistribution(Distribution):
    """The quantile at a level is the guaranteed bound, which is infinite if rows are too few.

    Where two bounds would cross, the one farther from the median gives way outwards, which keeps
    its guarantee.
    """

    bounds: Bounds
    groups: Floats
    seen: Calibration
    kind: Kind
    lowest: float
    name_group: Callable[[float], str]

    def __len__(self) -> int:
        return len(self.groups)

    def quantile(self, quantiles: ArrayLike) -> Floats:
        answers = super().quantile(quantiles)
        self._explain_infinities(check_levels(quantiles), answers)
        return answers

    def interval(self, coverage: float = 0.9, kind: IntervalKind = "equal-tailed") -> Floats:
        answers = super().interval(coverage, kind)
        self._explain_infinities(tail_levels(coverage), answers)
        return answers

    def _take(self, rows: Rows) -> "ConformalDistribution":
        return replace(self, bounds=self.bounds.take(rows), groups=self.groups[rows])

    def _quantile(self, levels: Floats) -> Floats:
        if len(levels) > 1:
            return self._finite()._quantile(levels)
        distinct, positions = np.unique(np.append(levels, 0.5), return_inverse=True)
        center, answers = positions[-1], np.empty((len(self), len(distinct)))
        for rows, bounds, seen in self._by_group():
            others = np.delete(distinct, center)
            found = bounds.at(others, seen) if len(others) else np.empty((len(rows), 0))
            answers[rows] = np.insert(found, center, bounds.median(seen), axis=1)
        np.maximum.accumulate(answers[:, center:], axis=1, out=answers[:, center:])
        np.minimum.accumulate(answers[:, center::-1], axis=1, out=answers[:, center::-1])
        return np.maximum(answers, self.lowest, out=answers, where=answers > -np.inf)[
            :, positions[:-1]
        ]

    def _cdf(self, values: Floats) -> Floats:
        answers = np.empty((len(self), values.shape[1]))
        for rows, bounds, seen in self._by_group():
            if (own := bounds.cdf(values[rows] if len(values) > 1 else values, seen)) is None:
                return self._finite()._cdf(values)
            answers[rows] = own
        return np.where(values < self.lowest, 0.0, answers)

    def _finite(self) -> Distribution:
        """The bounds at the knots, joined by lines. An infinite one repeats the last finite one."""
        table = self._quantile(KNOTS[None])
        finite = np.where(np.isfinite(table), table, np.nan)
        table = table.clip(np.fmin.reduce(finite, 1)[:, None], np.fmax.reduce(finite, 1)[:, None])
        return BoundedDistribution(TableDistribution(KNOTS, table), self.lowest)

    def _pieces(self, build: Builder, coverage: float) -> Floats:
        raise ValueError(
            "A conformal model guarantees equal-tailed intervals only. For other kinds, use the "
            "model inside it."
        )

    def _by_group(self) -> list[tuple[Indices, Bounds, Calibration]]:
        if not (self.groups.any() or self.seen.groups.any()):
            return [(np.arange(len(self)), self.bounds, self.seen)]
        members = [(np.flatnonzero(self.groups == g), g) for g in np.unique(self.groups)]
        return [(r, self.bounds.take(r), self.seen.take(self.seen.groups == g)) for r, g in members]

    def _explain_infinities(self, levels: Floats, answers: Floats) -> None:
        is_infinite = np.isinf(answers).reshape(len(self), len(levels))
        if not is_infinite.any():
            return
        row, column = np.argwhere(is_infinite)[0]
        needed = scores_needed(Score(self.kind, levels[column]).share)
        n_rows = np.count_nonzero(self.seen.groups == self.groups[row])
        cause = (
            f"it needs at least {needed:,} calibration rows, and has {n_rows:,}"
            if n_rows < needed
            else "the calibration rows weigh too little, or their bands have no width"
        )
        warnings.warn(
            f"{is_infinite.any(axis=1).sum():,} of {len(self):,} rows have an infinite bound. At "
            f"level {levels[column]:g}{self.name_group(self.groups[row])}, {cause}. Calibrate on "
            "more rows, or ask for less coverage.",
            stacklevel=3,
        )
