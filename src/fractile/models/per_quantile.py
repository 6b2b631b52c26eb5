"""Classic pinball boosting: one model for each level."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from fractile.calibration.folds import Folds, Split
from fractile.calibration.held_out import HeldOut
from fractile.core.arrays import Floats, Indices, evenly_spaced, require
from fractile.core.grid import at_knots
from fractile.core.importance import loss_rises
from fractile.core.intake import TrainingData
from fractile.core.scaling import Standard, without_outliers
from fractile.core.schema import Features
from fractile.learners.boosted_center import fold_examples
from fractile.learners.pinball_boosting import boost_level, fit_foreign
from fractile.learners.tree_inputs import TreeInputs
from fractile.models.centered import CenteredModel, PredictHeldOut
from fractile.trees.boosted import BoostedTrees

_LEVELS = np.array([0.005, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.975, 0.995])
_MOST_ROUNDS = 1000
_IMPORTANCE_ROWS, _IMPORTANCE_CELLS = 2_000, 50_000


@dataclass(frozen=True, eq=False)
class Boosters:
    """One fold's models of one target."""

    inputs: TreeInputs
    target: Standard
    models: tuple[BoostedTrees, ...]  # if they are anything else, saving is refused

    def predict(self, matrix: Floats) -> Floats:
        X = self.inputs.of(matrix)
        table = np.column_stack([model.predict(X) for model in self.models]).astype(np.float64)
        return self.target.undo(np.sort(table))

    def validate(self, n_columns: int, n_models: int) -> None:
        self.inputs.validate(n_columns)
        self.target.validate(1)
        require(len(self.models) == n_models, "number of levels")
        for model in self.models:
            model.validate(n_columns)


class PerQuantileRegressor(CenteredModel):
    """A booster for each level, trained on pinball loss, sorted and calibrated.

    The levels start from an out-of-fold estimate of the mean, on a standardised target. So they do
    not stall at extreme levels or on ties, and do not depend on units. Features are as in
    `BoostedQuantileRegressor`, which is usually faster and sharper.

    Parameters
    ----------
    estimator : a booster, or None
        An `LGBMRegressor`, `XGBRegressor`, `HistGradientBoostingRegressor` or
        `GradientBoostingRegressor`, whose loss is set for you. None is LightGBM with early
        stopping, and is the one choice that `fractile.save` can hold.
    quantiles : float, list of float or None
        The only levels to answer. None fits 13 levels and answers any.
    cv, calibrate, allow_negative, n_jobs, random_state
        As for `ResidualQuantileRegressor`.

    Attributes
    ----------
    quantiles_ : the levels fitted. To calibrate a list of them, 0.1, 0.5 and 0.9 are added.
    feature_importances_ : (n_levels, n_features)
        The rise in held-out pinball loss at each of those levels when a feature is shuffled.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CenteredModel._parameter_constraints | {
        "estimator": [BaseEstimator, None]
    }
    _fits_each_level = _may_compress = True

    centers_: tuple[Boosters, ...]
    spreads_: tuple[Boosters, ...]
    feature_importances_: Floats

    def __init__(
        self,
        estimator: Any = None,
        *,
        quantiles: ArrayLike | None = None,
        cv: Any = "auto",
        calibrate: bool = True,
        allow_negative: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.quantiles = quantiles
        self.cv = cv
        self.calibrate = calibrate
        self.allow_negative = allow_negative
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def quantiles_(self) -> Floats:
        return _LEVELS if self.quantiles is None else self._knots()

    def _learn(self, data: TrainingData, folds: Folds) -> HeldOut:
        held_out = super()._learn(data, folds)
        self.feature_importances_ = self._importances(data, folds.splits[-1])
        return held_out

    def _learn_center(self, data: TrainingData, folds: Folds) -> PredictHeldOut:
        members, self.centers_ = self._boost([None], data, folds)
        return lambda k, rows: members[k].predict(data.features.matrix[rows])[:, 0]

    def _learn_spread(self, residuals: TrainingData, folds: Folds) -> HeldOut:
        members, self.spreads_ = self._boost(self.quantiles_.tolist(), residuals, folds)

        def table(k: int, rows: Indices) -> Floats:
            return self._filled(members[k].predict(residuals.features.matrix[rows]))

        return HeldOut.of_mean(table, folds)

    def _boost(
        self, levels: list[float | None], data: TrainingData, folds: Folds
    ) -> tuple[list[Boosters], tuple[Boosters, ...]]:
        """Each split's boosters, and the ones to predict with."""
        target = Standard.learn(data.y)
        # On a tie the pinball gradient cannot tell the two sides apart, so ties are broken.
        y = target.apply(without_outliers(data.y)) + 1e-5 * np.sin(np.arange(len(data.y)))

        def learn(split: Split, like: Boosters | None = None) -> Boosters:
            if self.estimator is None and len(levels) > 1 and like is None:
                # Stopping each level on the rows that judge it would flatter the intervals.
                split = folds.within(split)
            inputs, train, stop = fold_examples(data, y, split)

            def fit(k: int) -> Any:
                if self.estimator is not None:
                    return fit_foreign(self.estimator, levels[k], train, split.seed)
                rounds = len(like.models[k].roots) if like else _MOST_ROUNDS
                return boost_level(levels[k], train, stop, rounds, split.seed)

            return Boosters(inputs, target, tuple(map(fit, range(len(levels)))))

        members = folds.fit(learn)
        return members, folds.final(members, learn)

    def _centers_of(self, features: Features) -> Floats:
        return np.array([center.predict(features.matrix)[:, 0] for center in self.centers_])

    def _spread_of(self, features: Features) -> Floats:
        return self._filled(np.mean([s.predict(features.matrix) for s in self.spreads_], axis=0))

    def _filled(self, table: Floats) -> Floats:
        return at_knots(self.quantiles_, table, self._knots())

    def _importances(self, data: TrainingData, last: Split) -> Floats:
        n_columns = len(data.schema.features)
        n_rows = int(np.clip(_IMPORTANCE_CELLS // n_columns, 100, _IMPORTANCE_ROWS))
        rows = last.test[evenly_spaced(len(last.test), n_rows)]

        def predict(column: int | None, order: Indices) -> Floats:
            matrix = data.features.matrix[rows]
            if column is not None:
                matrix[:, column] = matrix[order, column]
            centers = self.centers_[-1].predict(matrix)
            spread = self.spreads_[-1].predict(np.hstack([matrix, centers]))
            return self._expand(centers + spread)

        y, weights, rng = data.y[rows], data.full_weights()[rows], np.random.default_rng(last.seed)
        return loss_rises(predict, n_columns, y, self.quantiles_, weights, rng)

    def _validate_state(self) -> None:
        super()._validate_state()
        self._validate_centered(len(self.centers_))
        require(len(self.spreads_) > 0, "members")
        for center in self.centers_:
            center.validate(self.n_features_in_, 1)
        for spread in self.spreads_:
            spread.validate(self.n_features_in_ + 1, len(self.quantiles_))
