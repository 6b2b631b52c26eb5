"""The base of the models that predict a centre first, and the spread around it second."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from fractile.calibration.folds import Folds
from fractile.calibration.held_out import HeldOut
from fractile.core.arrays import Floats, Indices, evenly_spaced
from fractile.core.blending import blend_weights
from fractile.core.grid import KNOTS
from fractile.core.intake import TrainingData
from fractile.core.schema import Features, Schema
from fractile.core.wrappers import final_model
from fractile.models.cross_fitted import CrossFittedModel
from fractile.models.forest import ForestQuantileRegressor
from fractile.models.inner import Inner, fit_and_judge

_TRUST_ROWS = 4_000

PredictHeldOut = Callable[[int, Indices], Floats]  # by the member of this split, for these rows


class CenteredModel(CrossFittedModel):
    """The spread is learned from out-of-fold residuals, with the centre as one more feature."""

    trust_: float  # the share of the spread's own median that is kept

    @abstractmethod
    def _learn_center(self, data: TrainingData, folds: Folds) -> PredictHeldOut: ...

    @abstractmethod
    def _center_of(self, features: Features) -> Floats: ...

    @abstractmethod
    def _learn_spread(self, residuals: TrainingData, folds: Folds) -> HeldOut: ...

    @abstractmethod
    def _spread_of(self, features: Features) -> Floats: ...

    def _learn(self, data: TrainingData, folds: Folds) -> HeldOut:
        predict = self._learn_center(data, folds)
        tested = folds.tested
        centers = folds.gather(predict, tested)
        known = data if len(tested) == len(data.y) else data.take(tested)
        schema = _with_center(data.schema)
        features = known.features.with_column(schema.features[-1].name, centers)
        residuals = known._replace(schema=schema, features=features, y=known.y - centers)
        later_folds, knots = folds.among_tested(), self._knots()
        spread = self._learn_spread(residuals, later_folds)
        self.trust_ = _trust(spread.table, knots, residuals, later_folds.judged)
        spread = HeldOut(*(_recentered(table, knots, self.trust_) for table in spread))
        return HeldOut(
            centers[np.searchsorted(tested, folds.judged), None] + spread.table,
            folds.gather(predict, folds.paired, second=True)[:, None] + spread.second,
        )

    def _table_of(self, features: Features) -> Floats:
        centers = self._center_of(features)
        name = _with_center(self.schema_).features[-1].name
        spread = self._spread_of(features.with_column(name, centers))
        return centers[:, None] + _recentered(spread, self.calibration_.knots, self.trust_)


class ResidualModel(CenteredModel):
    """One whose spread is a quantile model of its own."""

    spread: Any
    spread_: Inner

    def _learn_spread(self, residuals: TrainingData, folds: Folds) -> HeldOut:
        spread = _default_spread(len(residuals.y)) if self.spread is None else self.spread
        self.spread_, held_out = fit_and_judge(spread, residuals, folds)
        return held_out

    def _spread_of(self, features: Features) -> Floats:
        return self.spread_.distribution(features)._finite().quantile(KNOTS)

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.spread is not None and final_model(self.spread)._own_levels() is not None:
            raise ValueError(
                "The spread must answer any level. Set `quantiles` on the outer model."
            )

    def _validate_state(self) -> None:
        super()._validate_state()
        self.spread_.validate(_with_center(self.schema_))


def _with_center(schema: Schema) -> Schema:
    return schema.with_number("center")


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


def _default_spread(n_rows: int) -> ForestQuantileRegressor:
    """Residuals are mostly noise, so leaves are large."""
    leaf_size = round(np.clip(n_rows**0.5 / 3, min(15, 1 + n_rows // 4), 100))
    n_trees, share = int(np.clip(1_000_000 / n_rows, 64, 200)), min(0.55, 30_000 / n_rows)
    return ForestQuantileRegressor(
        n_trees, min_samples_leaf=leaf_size, max_features=0.4, max_samples=share, calibrate=False
    )
