"""How far an outcome lies outside a model's band, and the bound that a given score allows.

A *table* has a row for each observation. It holds the quantiles at KNOTS, or for a model that has
only one band, three columns: its lower end, middle and upper end.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fractile.core.arrays import Floats
from fractile.core.grid import KNOTS, TableDistribution

Kind = Literal["joint", "tails", "scaled", "position"]


@dataclass(frozen=True)
class Score:
    """The rule for the bound at one level: an upper bound above 0.5, and a lower bound below."""

    kind: Kind
    level: float

    @property
    def sign(self) -> int:
        return 1 if self.level > 0.5 else -1

    @property
    def share(self) -> float:
        """How many outcomes the rule must hold for. A joint score answers for both tails."""
        tail = min(self.level, 1 - self.level)
        return 1 - (2 * tail if self.kind in ("joint", "scaled") else tail)

    def of(self, table: Floats, y: Floats) -> Floats:
        if self.kind == "position":
            return self.sign * position(table, y, ties_go_up=self.sign < 0)
        lower, upper = self.band(table)
        if self.kind == "tails":
            return y - upper if self.sign > 0 else lower - y
        miss = np.maximum(lower - y, y - upper)
        if self.kind == "joint":
            return miss
        with np.errstate(all="ignore"):  # a band of no width is either right or beyond help
            scaled = miss / np.abs(upper - lower)
        return np.where(upper != lower, scaled, np.where(miss > 0, np.inf, -0.5))

    def bound(self, table: Floats, scores: Floats) -> Floats:
        """The farthest outcome whose score is no higher."""
        finite = np.where(np.isfinite(scores), scores, 0)
        if self.kind == "position":
            bounds = _value_at(table, self.sign * finite)
        else:
            lower, upper = self.band(table)
            unit = np.abs(upper - lower) if self.kind == "scaled" else 1
            bounds = (upper if self.sign > 0 else lower) + self.sign * finite * unit
        return np.where(np.isfinite(scores), bounds, self.sign * np.inf)

    def band(self, table: Floats) -> tuple[Floats, Floats]:
        if table.shape[1] != len(KNOTS):
            return table[:, 0], table[:, -1]
        tail = round(min(self.level, 1 - self.level), 15)
        lower, upper = TableDistribution(KNOTS, table).quantile([tail, 1 - tail]).T
        return lower, upper


def middle(table: Floats) -> Floats:
    return table[:, table.shape[1] // 2]


def position(table: Floats, y: Floats, ties_go_up: bool) -> Floats:
    """Where each outcome falls in its row, in columns. It rises without end, unlike a CDF."""
    table, rows = _extended(table), np.arange(len(table))
    n_passed = ((table <= y[:, None]) if ties_go_up else (table < y[:, None])).sum(axis=1)
    cell = (n_passed - 1).clip(0, table.shape[1] - 2)
    low, high = table[rows, cell], table[rows, cell + 1]
    return np.asarray(cell + (y - low) / (high - low))


def _value_at(table: Floats, positions: Floats) -> Floats:
    table, rows = _extended(table), np.arange(len(table))
    cell = np.floor(positions).clip(0, table.shape[1] - 2).astype(np.int64)
    low, high = table[rows, cell], table[rows, cell + 1]
    return np.asarray(
        np.where(positions == cell + 1, high, low + (positions - cell) * (high - low))
    )


def _extended(table: Floats) -> Floats:
    """With a last cell on each side whose width is never zero, to carry on at that slope."""
    table = np.sort(table)
    span = table[:, -1:] - table[:, :1]
    step = np.where(span > 0, np.maximum(span, 1e-12 * np.abs(table[:, :1])), 0)
    step[step == 0] = np.maximum(1e-12 * np.abs(table[:, :1]), 1)[step == 0]
    return np.hstack([table[:, :1] - step, table, table[:, -1:] + step])
