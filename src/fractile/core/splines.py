"""Cubic B-splines in one variable."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.interpolate import BSpline

from fractile.core.arrays import Flags, Floats, is_sorted, require

Candidate = TypeVar("Candidate")

_DEGREE = 3


@dataclass(frozen=True, eq=False)
class Spline:
    breaks: Floats  # the lowest value, the interior knots, and the highest
    degree: int

    @classmethod
    def at_quantiles(cls, values: Floats, n_knots: int) -> "Spline":
        """With fewer knots, and then a lower degree, if there are few distinct values."""
        n_distinct = len(np.unique(values))
        n_knots = max(min(n_knots, n_distinct - _DEGREE - 1), 0)
        breaks = np.unique(np.quantile(values, np.linspace(0, 1, n_knots + 2)))
        return cls(breaks, min(_DEGREE, n_distinct - 1))

    @property
    def size(self) -> int:
        return len(self.breaks) - 1 + self.degree

    def covers(self, values: Floats) -> Flags:
        return np.asarray((values >= self.breaks[0]) & (values <= self.breaks[-1]))

    def basis(self, values: Floats) -> Floats:
        """(n, size), for values that it covers. Each row sums to one."""
        knots = np.pad(self.breaks, self.degree, "edge")
        return np.asarray(BSpline(knots, np.eye(self.size), self.degree)(values))

    def validate(self) -> None:
        require(self.breaks.ndim == 1 and len(self.breaks) > 1 and is_sorted(self.breaks), "knots")
        require(1 <= self.degree <= _DEGREE, "knots")


def least_schwarz(
    candidates: Iterable[Candidate], fit: Callable[[Candidate], tuple[Floats, int]], n_rows: float
) -> Candidate:
    """By Schwarz's criterion, from each candidate's loss at each level and number of terms."""

    def criterion(candidate: Candidate) -> float:
        losses, n_terms = fit(candidate)
        return float(np.log(losses + 1e-300).mean() + n_terms * np.log(n_rows) / (2 * n_rows))

    return min(candidates, key=criterion)
