"""The ways to turn calibration rows into bounds for new rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fractile.calibration.ranks import expected_quantiles, guaranteed_quantile, guaranteed_rank
from fractile.conformal.scores import Kind, Score, middle, position
from fractile.conformal.selection import select_from_shifted
from fractile.core.arrays import Flags, Floats, Indices, require
from fractile.core.distribution import Rows


@dataclass(frozen=True, eq=False)
class Calibration:
    """Rows that the model judging each of them did not train on."""

    table: Floats
    y: Floats
    weights: Floats
    groups: Floats  # -inf for a gap
    judges: Indices  # the fold whose model made the row's table, or the row's rank in a forest

    def take(self, rows: Flags) -> "Calibration":
        return Calibration(*(part[rows] for part in vars(self).values()))

    def validate(self, n_judges: int) -> None:
        shapes = {part.shape for part in (self.y, self.weights, self.groups, self.judges)}
        require(self.table.ndim == 2 and shapes == {self.table.shape[:1]}, "calibration rows")
        require(((self.judges >= 0) & (self.judges < n_judges)).all(), "calibration rows")
        require(np.isfinite(self.table).all() and np.isfinite(self.y).all(), "calibration rows")


class Bounds(ABC):
    """What a model predicts for some new rows."""

    @abstractmethod
    def take(self, rows: Rows) -> Self: ...

    @abstractmethod
    def median(self, seen: Calibration) -> Floats: ...

    @abstractmethod
    def at(self, levels: Floats, seen: Calibration) -> Floats:
        """Shape (n_rows, n_levels). No level is 0.5."""

    def cdf(self, values: Floats, seen: Calibration) -> Floats | None:
        """If the method has one of its own."""
        return None


@dataclass(frozen=True, eq=False)
class SplitBounds(Bounds):
    kind: Kind
    table: Floats
    weights: Floats

    def take(self, rows: Rows) -> Self:
        return replace(self, table=self.table[rows], weights=self.weights[rows])

    def median(self, seen: Calibration) -> Floats:
        """Bounds that move apart can leave the model's middle, which must then follow them."""
        if self.kind in ("joint", "scaled") or len(seen.y) == 0:
            return middle(self.table)
        if self.kind == "tails":
            errors = seen.y - middle(seen.table)
            return middle(self.table) + expected_quantiles(errors, seen.weights, np.array([0.5]))
        score = Score("position", 0.5)
        typical = expected_quantiles(score.of(seen.table, seen.y), seen.weights, np.array([0.5]))
        return score.bound(self.table, typical.repeat(len(self.table)))

    def at(self, levels: Floats, seen: Calibration) -> Floats:
        def bound(score: Score) -> Floats:
            scores = score.of(seen.table, seen.y)
            allowed = guaranteed_quantile(scores, seen.weights, score.share, self.weights)
            return score.bound(self.table, allowed)

        return np.column_stack([bound(Score(self.kind, level)) for level in levels])

    def cdf(self, values: Floats, seen: Calibration) -> Floats | None:
        """A conformal predictive system's (Vovk et al. 2020), halfway between its two limits."""
        if self.kind != "position":
            return None
        scores = position(seen.table, seen.y, ties_go_up=True)
        order = np.argsort(scores)
        passed = np.append(0, np.cumsum(seen.weights[order]))
        asked = np.broadcast_to(values, (len(self.table), values.shape[1])).T
        ranks = [
            np.searchsorted(scores[order], position(self.table, y, True), "right") for y in asked
        ]
        shares = (passed[np.array(ranks)] + self.weights / 2) / (passed[-1] + self.weights)
        return np.where(np.isinf(asked), asked > 0, shares).T


@dataclass(frozen=True, eq=False)
class CrossBounds(Bounds):
    """CV+ (Barber et al. 2021): each calibration row's score is added to its own fold's band."""

    tables: Floats  # (n_folds, n_rows, n_columns)

    def take(self, rows: Rows) -> Self:
        return replace(self, tables=self.tables[:, rows])

    def median(self, seen: Calibration) -> Floats:
        return np.asarray(np.mean([middle(table) for table in self.tables], axis=0))

    def at(self, levels: Floats, seen: Calibration) -> Floats:
        def bound(score: Score) -> Floats:
            ends = np.column_stack([score.bound(table, np.zeros(1)) for table in self.tables])
            rank = guaranteed_rank(score.share, len(seen.y))
            scores = score.of(seen.table, seen.y)
            return score.sign * select_from_shifted(scores, seen.judges, score.sign * ends, rank)

        return np.column_stack([bound(Score("joint", level)) for level in levels])
