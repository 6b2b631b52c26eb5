"""The quantile regression forest."""

import warnings
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from fractile.calibration.out_of_bag import OutOfBagCalibration, calibrate_out_of_bag
from fractile.core.arrays import Indices
from fractile.core.distribution import Distribution
from fractile.core.intake import TrainingData
from fractile.core.schema import Features
from fractile.models.grown import ForestModel
from fractile.trees.criteria import CRITERIA
from fractile.trees.distribution import ForestDistribution
from fractile.trees.leaf_size import out_of_bag_pinball


class ForestQuantileRegressor(ForestModel):
    """A random forest that predicts whole distributions, calibrated on its out-of-bag rows.

    A row's distribution pools the training targets in its leaves (Meinshausen 2006). Features may
    be numbers, categories or dates, with gaps; an unseen category counts as a gap. Predictions stay
    within the range of the training targets. Coverage is right on average over rows like the
    training rows, without a finite-sample guarantee.

    Parameters
    ----------
    n_estimators : int
        Number of trees.
    min_samples_leaf : int or "auto"
        Fewest rows in a leaf. "auto" picks the size with the lowest out-of-bag pinball loss.
    max_features : int, float, "sqrt", "log2" or None
        Features tried at each split: a count, a share (rounded up), or None for all.
    max_depth : int or None
        Most splits from the root to a leaf.
    max_samples : int or float
        Rows drawn for each tree, without replacement: a count or a share.
    criterion : {"mean_and_spread", "squared_error", "l1", "shortest"}
        What a split tells apart: means and spreads; means alone; whole distribution functions; or
        whatever shortens the children's 90% intervals. The last two are several times slower.
    calibrate : bool
        Correct the levels so that intervals cover what was asked. False gives the textbook forest.
    quantiles : float, list of float or None
        Levels for `score` and `predict_quantiles`, and for `predict` if there is only one. A forest
        answers any other level too.
    n_jobs : int or None
        Threads; all usable cores by default. Results do not depend on it.
    random_state : int, RandomState or None
        Seed for the draws of rows and features.

    Attributes
    ----------
    min_samples_leaf_ : int
        The leaf size used.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = ForestModel._parameter_constraints | {
        "criterion": [StrOptions(set(CRITERIA))]
    }

    calibration_: OutOfBagCalibration | None

    def __init__(
        self,
        n_estimators: int = 200,
        *,
        min_samples_leaf: int | Literal["auto"] = "auto",
        max_features: float | Literal["sqrt", "log2"] | None = 0.5,
        max_depth: int | None = None,
        max_samples: float = 0.632,
        criterion: str = "mean_and_spread",
        calibrate: bool = True,
        quantiles: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_depth = max_depth
        self.max_samples = max_samples
        self.criterion = criterion
        self.calibrate = calibrate
        self.quantiles = quantiles
        self.n_jobs = n_jobs
        self.random_state = random_state

    def oob_distribution(self) -> Distribution:
        """Each training row's distribution, from only the trees that did not learn from it.

        Rows come in their training order, less any of weight 0.
        """
        check_is_fitted(self)
        if n_unjudged := np.count_nonzero(self.forest_.count_out_of_bag(self.row_ranks_) == 0):
            warnings.warn(
                f"Every tree learned from {n_unjudged:,} of the rows, so their answers are NaN. "
                "Raise n_estimators or lower max_samples.",
                stacklevel=2,
            )
        raw = ForestDistribution.out_of_bag(self.forest_, self.row_ranks_, self.n_jobs)
        return self._finished(raw)

    def _out_of_bag(self, rows: Indices) -> Distribution | None:
        """For these training rows, unless every tree learned from one of them."""
        ranks = self.row_ranks_[rows]
        if not self.forest_.count_out_of_bag(ranks).all():
            return None
        return self._finished(ForestDistribution.out_of_bag(self.forest_, ranks, self.n_jobs))

    def _fit(self, data: TrainingData) -> None:
        self._grow(data, CRITERIA[self.criterion], out_of_bag_pinball)
        self.calibration_ = (
            calibrate_out_of_bag(self.forest_, self.n_jobs) if self.calibrate else None
        )

    def _distribution(self, features: Features) -> Distribution:
        return self._finished(
            ForestDistribution.for_new_rows(self.forest_, features.matrix, self.n_jobs)
        )

    def _finished(self, raw: ForestDistribution) -> Distribution:
        return self.calibration_.apply(raw) if self.calibration_ else raw

    def _validate_state(self) -> None:
        super()._validate_state()
        if self.calibration_:
            self.calibration_.level_map.validate()
