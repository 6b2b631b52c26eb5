"""Turn any regressor into a quantile model."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import HasMethods

from fractile.calibration.folds import Folds, Split
from fractile.core.arrays import Floats
from fractile.core.intake import TrainingData
from fractile.core.scaling import without_outliers
from fractile.core.schema import Features
from fractile.models.centered import PredictHeldOut, ResidualModel
from fractile.models.inner import Inner
from fractile.models.least_squares import RidgeQuantileRegressor


class ResidualQuantileRegressor(ResidualModel):
    """Any regressor as the centre, and a quantile model on its out-of-fold residuals.

    With a linear centre it extrapolates. Coverage is right on average over rows like the held-out
    ones, without a finite-sample guarantee.

    Parameters
    ----------
    center : a scikit-learn regressor, or None
        Ridge regression by default. A Pipeline gets the table as you gave it. Other libraries'
        estimators get numbers: dummies for categories, and means for gaps unless they accept NaN.
    spread : a fractile model, a Pipeline that ends in one, or None
        Fitted on the residuals, with a last feature called "center". By default a small forest.
    cv : "auto", int, scikit-learn splitter, or a list of (train, test) rows
        A number of random folds keeps any `groups` whole. "auto" is five, or from 75,000 rows one
        held-out fifth. The centre is the mean of the folds' fits. If your own splits do not
        partition the rows, as with `TimeSeriesSplit`, it is refitted on all rows instead.
    calibrate : bool
        Correct the levels so that intervals cover what was asked.
    allow_negative : bool
        False keeps predictions at or above zero if all the training targets were.
    quantiles : float, list of float or None
        Levels for `score` and `predict_quantiles`, and for `predict` if there is only one. Any
        other level is answered too.
    n_jobs : int or None
        Threads; all usable cores by default. Results do not depend on it.
    random_state : int, RandomState or None
        Seed for the folds, and for inner models that have none.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = ResidualModel._parameter_constraints | {
        "center": [HasMethods(["fit", "predict"]), None],
        "spread": [BaseEstimator, None],
    }

    centers_: tuple[Inner, ...]

    def __init__(
        self,
        center: Any = None,
        spread: Any = None,
        *,
        cv: Any = "auto",
        calibrate: bool = True,
        allow_negative: bool = False,
        quantiles: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.center = center
        self.spread = spread
        self.cv = cv
        self.calibrate = calibrate
        self.allow_negative = allow_negative
        self.quantiles = quantiles
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn_center(self, data: TrainingData, folds: Folds) -> PredictHeldOut:
        center = self.center
        if center is None:
            center, data = RidgeQuantileRegressor(), data._replace(y=without_outliers(data.y))

        def learn(split: Split, like: Inner | None = None) -> Inner:
            return Inner.fit(center, data.take(split.train), split.seed, self.n_jobs)

        members = folds.fit(learn)
        self.centers_ = folds.final(members, learn)
        return lambda k, rows: members[k].predict(data.features.take(rows))

    def _centers_of(self, features: Features) -> Floats:
        return np.array([center.predict(features) for center in self.centers_])

    def _validate_state(self) -> None:
        super()._validate_state()
        self._validate_centered(len(self.centers_))
        for center in self.centers_:
            center.validate(self.schema_)
