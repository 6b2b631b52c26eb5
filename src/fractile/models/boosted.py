"""A boosted centre with a forest for the spread."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval

from fractile.calibration.folds import Folds
from fractile.core.arrays import Floats
from fractile.core.estimator import COUNT
from fractile.core.intake import TrainingData
from fractile.core.schema import Features
from fractile.learners.boosted_center import BoostedCenter, BoostSettings, learn_center
from fractile.models.centered import PredictHeldOut, ResidualModel


class BoostedQuantileRegressor(ResidualModel):
    """Gradient boosting for the centre, and a forest on its out-of-fold residuals for the spread.

    One fit answers any level. Features may be numbers, categories or dates, with gaps; an unseen
    category counts as a gap. Coverage is right on average over rows like the training rows, without
    a finite-sample guarantee.

    Parameters
    ----------
    n_estimators : int
        Most trees in each LightGBM model. Each stops early, on its fold's held-out rows.
    learning_rate : float
    max_leaf_nodes : int
        Most leaves in a tree.
    min_samples_leaf : int
        Fewest rows in a plain leaf. Linear and median leaves take a few times as many.
    spread : a fractile model, or None
        Fitted on the residuals, with the centre as one more feature. By default a small forest.
    cv, calibrate, allow_negative, quantiles, n_jobs, random_state
        As for `ResidualQuantileRegressor`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = ResidualModel._parameter_constraints | {
        "n_estimators": [COUNT],
        "learning_rate": [Interval(Real, 0, 1, closed="right")],
        "max_leaf_nodes": [Interval(Integral, 2, 2**17, closed="both")],
        "min_samples_leaf": [COUNT],
        "spread": [BaseEstimator, None],
    }

    _may_compress = True

    center_: BoostedCenter

    def __init__(
        self,
        n_estimators: int = 2000,
        *,
        learning_rate: float = 0.1,
        max_leaf_nodes: int = 31,
        min_samples_leaf: int = 5,
        spread: Any = None,
        cv: Any = "auto",
        calibrate: bool = True,
        allow_negative: bool = False,
        quantiles: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.spread = spread
        self.cv = cv
        self.calibrate = calibrate
        self.allow_negative = allow_negative
        self.quantiles = quantiles
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn_center(self, data: TrainingData, folds: Folds) -> PredictHeldOut:
        self.center_, by_fold = learn_center(data, folds, self._settings())
        return lambda k, rows: by_fold[k].predict(data.features.matrix[rows])[0]

    def _settings(self) -> BoostSettings:
        return BoostSettings(
            self.n_estimators, self.learning_rate, self.max_leaf_nodes, self.min_samples_leaf
        )

    def _centers_of(self, features: Features) -> Floats:
        return self.center_.predict(features.matrix)

    def _validate_state(self) -> None:
        super()._validate_state()
        self._validate_centered(len(self.center_.members))
        self.center_.validate(self.n_features_in_)
