"""The base of the models that predict a centre first, and the spread around it second."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from fractile.calibration.acquaintance import Acquaintance
from fractile.calibration.folds import Folds
from fractile.calibration.held_out import HeldOut
from fractile.core.arrays import Floats, Indices, evenly_spaced, require
from fractile.core.blending import blend_weights
from fractile.core.deadlines import seconds_left, time_limit
from fractile.core.grid import table_of
from fractile.core.intake import TrainingData
from fractile.core.scaling import Compression, without_outliers
from fractile.core.schema import Features, Schema
from fractile.core.wrappers import was_given_levels
from fractile.models.cross_fitted import CrossFittedModel
from fractile.models.inner import Inner, fit_and_judge
from fractile.models.spread_forest import SpreadForest

_TRUST_ROWS = 4_000
_MANY = 5  # rows of one fold

PredictHeldOut = Callable[[int, Indices], Floats]  # by the member of this split, for these rows


class CenteredModel(CrossFittedModel):
    """The spread is learned from out-of-fold residuals, with the centre as one more feature."""

    _may_compress: ClassVar[bool] = False  # a logarithm would spoil a centre that extrapolates

    compression_: Compression | None
    acquaintance_: Acquaintance
    trust_: float  # the share of the spread's own median that is kept

    @abstractmethod
    def _learn_center(self, data: TrainingData, folds: Folds) -> PredictHeldOut: ...

    @abstractmethod
    def _centers_of(self, features: Features) -> Floats:
        """Each member's, with shape (n_members, n_rows)."""

    @abstractmethod
    def _learn_spread(self, residuals: TrainingData, folds: Folds) -> HeldOut: ...

    @abstractmethod
    def _spread_of(self, features: Features) -> Floats: ...

    def _learn(self, data: TrainingData, folds: Folds) -> HeldOut:
        self.compression_ = Compression.learn(data.y) if self._may_compress else None
        if self.compression_:
            data = data._replace(y=self.compression_.apply(data.y))
        self.acquaintance_ = Acquaintance.learn(data, folds)
        with time_limit(0.7 * seconds_left()):
            predict = self._learn_center(data, folds)

        tested, later_folds, knots = folds.tested, folds.among_tested(), self._knots()
        centers = folds.gather(predict, tested)
        known = data if len(tested) == len(data.y) else data.take(tested)
        feature = self._as_feature(centers, known) if folds.are_random else centers
        residuals = known._replace(
            schema=_with_center(data.schema),
            features=known.features.with_column(_center_name(data.schema), feature),
            y=without_outliers(known.y - centers),
        )
        spread = self._learn_spread(residuals, later_folds)
        self.trust_ = _trust(spread.table, knots, residuals, later_folds.judged)
        return HeldOut(
            self._combine(centers[later_folds.judged], spread.table, knots),
            self._combine(self._second_centers(predict, data, folds), spread.second, knots),
        )

    def _table_of(self, features: Features) -> Floats:
        centers = self._center_of(features)
        spread = self._spread_of(features.with_column(_center_name(self.schema_), centers))
        return self._combine(centers, spread, self.calibration_.knots)

    def _center_of(self, features: Features) -> Floats:
        return self.acquaintance_.mean(self._centers_of(features), features.matrix)

    def _second_centers(self, predict: PredictHeldOut, data: TrainingData, folds: Folds) -> Floats:
        """A member that lacks a row's category is not averaged in, so it gains nothing."""
        first, second = (folds.gather(predict, folds.paired, which) for which in (False, True))
        is_known = self.acquaintance_.count_new(data.features.matrix[folds.paired]) == 0
        return np.where(is_known.all(axis=0), second, first)

    def _as_feature(self, centers: Floats, known: TrainingData) -> Floats:
        """Rows that share a centre get the one that new rows will, or it would name their fold.

        They are so many that none of their targets shows through it.
        """
        _, positions, counts = np.unique(centers, return_inverse=True, return_counts=True)
        if len(shared := np.flatnonzero(counts[positions] >= _MANY)):
            centers = centers.copy()
            centers[shared] = self._center_of(known.features.take(shared))
        return centers

    def _combine(self, centers: Floats, spread: Floats, knots: Floats) -> Floats:
        return self._expand(centers[:, None] + _recentered(spread, knots, self.trust_))

    def _expand(self, table: Floats) -> Floats:
        return self.compression_.undo(table) if self.compression_ else table

    def _validate_centered(self, n_members: int) -> None:
        self.acquaintance_.validate(n_members, self.schema_.n_categories())
        require(0 <= self.trust_ <= 1, "trust")


class ResidualModel(CenteredModel):
    """One whose spread is a quantile model of its own."""

    spread: Any
    spread_: Inner

    def _learn_spread(self, residuals: TrainingData, folds: Folds) -> HeldOut:
        spread = SpreadForest.for_rows(len(residuals.y)) if self.spread is None else self.spread
        self.spread_, held_out = fit_and_judge(spread, residuals, folds)
        return held_out

    def _spread_of(self, features: Features) -> Floats:
        return table_of(self.spread_.distribution(features))

    def _validate_params(self) -> None:
        super()._validate_params()
        if was_given_levels(self.spread):
            raise ValueError(
                "The spread must answer any level. Set `quantiles` on the outer model."
            )

    def _validate_state(self) -> None:
        super()._validate_state()
        self.spread_.validate(_with_center(self.schema_))


def _with_center(schema: Schema) -> Schema:
    return schema.with_number("center")


def _center_name(schema: Schema) -> str:
    return _with_center(schema).features[-1].name


def _recentered(table: Floats, knots: Floats, trust: float) -> Floats:
    return table - (1 - trust) * table[:, knots == 0.5] if 0.5 in knots else table


def _trust(table: Floats, knots: Floats, residuals: TrainingData, rows: Indices) -> float:
    """How far the spread may move the centre.

    Near neighbours pull each other's centres, so their residuals are opposed. A spread that follows
    them does worse on held-out rows than on new ones, and intervals would come out too wide.
    """
    some = evenly_spaced(len(rows), _TRUST_ROWS)
    rows, table = rows[some], table[some]
    scored = evenly_spaced(len(knots), 11)
    errors = [residuals.y[rows, None] - _recentered(table, knots, t)[:, scored] for t in (1, 0)]
    return float(
        blend_weights(np.array(errors), knots[scored], residuals.full_weights()[rows], 0)[0]
    )
