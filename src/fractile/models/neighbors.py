"""Quantiles of the nearest training rows."""

from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions

from fractile.calibration.folds import Folds, Split
from fractile.calibration.held_out import HeldOut
from fractile.core.arrays import Floats, Indices, evenly_spaced, require
from fractile.core.estimator import COUNT
from fractile.core.grid import KNOTS
from fractile.core.intake import TrainingData
from fractile.core.levels import SCORING_LEVELS
from fractile.core.loss import mean_pinball
from fractile.core.scaling import Coordinates
from fractile.core.schema import Features
from fractile.learners.neighborhoods import Neighborhoods
from fractile.models.cross_fitted import CrossFittedModel

_SIZES = [10, 15, 25, 40, 60, 100, 160, 250]
_SCORED_ROWS = 2_000


class NeighborsQuantileRegressor(CrossFittedModel):
    """The distribution of the targets of a row's nearest training rows.

    Numbers are standardised, with far values drawn in, and a gap sits at the median. Each of a
    column's 64 commonest categories is a flag; other and unseen ones have none. Every column counts
    alike, so irrelevant ones do harm.

    Parameters
    ----------
    n_neighbors : int or "auto"
        "auto" picks the number, from 10 to 250, with the lowest held-out pinball loss.
    cv, calibrate, allow_negative, quantiles, n_jobs, random_state
        As for `ResidualQuantileRegressor`. Predictions use all the training rows.

    Attributes
    ----------
    n_neighbors_ : the number used
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CrossFittedModel._parameter_constraints | {
        "n_neighbors": [COUNT, StrOptions({"auto"})]
    }

    coordinates_: Coordinates
    neighborhoods_: Neighborhoods
    n_neighbors_: int

    def __init__(
        self,
        n_neighbors: int | Literal["auto"] = "auto",
        *,
        cv: Any = 10,
        calibrate: bool = True,
        allow_negative: bool = False,
        quantiles: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.cv = cv
        self.calibrate = calibrate
        self.allow_negative = allow_negative
        self.quantiles = quantiles
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn(self, data: TrainingData, folds: Folds) -> HeldOut:
        self.coordinates_ = Coordinates.learn(data.schema, data.features.matrix)
        points, weights = self.coordinates_.of(data.features.matrix), data.full_weights()

        def learn(split: Split) -> Neighborhoods:
            return Neighborhoods.learn(*(part[split.train] for part in (points, data.y, weights)))

        members = folds.fit(learn)

        def held_out(rows: Indices, sizes: list[int], levels: Floats) -> Floats:
            def predict(k: int, test: Indices) -> Floats:
                return members[k].quantiles(points[test], sizes, levels).swapaxes(0, 1)

            return folds.gather(predict, rows).swapaxes(0, 1)

        if self.n_neighbors == "auto":
            rows = folds.judged[evenly_spaced(len(folds.judged), _SCORED_ROWS)]
            losses = [
                mean_pinball(data.y[rows], table, SCORING_LEVELS, weights[rows])
                for table in held_out(rows, _SIZES, SCORING_LEVELS)
            ]
            size = _SIZES[np.argmin(losses)]
        else:
            size = int(self.n_neighbors)
        self.neighborhoods_ = Neighborhoods.learn(points, data.y, weights)
        self.n_neighbors_ = min(size, len(data.y))
        return HeldOut.of_one(held_out(folds.judged, [size], KNOTS)[0], folds)

    def _table_of(self, features: Features) -> Floats:
        points = self.coordinates_.of(features.matrix)
        return np.asarray(self.neighborhoods_.quantiles(points, [self.n_neighbors_], KNOTS)[0])

    def _validate_state(self) -> None:
        super()._validate_state()
        self.coordinates_.validate(self.n_features_in_)
        self.neighborhoods_.validate(len(self.coordinates_))
        require(self.n_neighbors_ > 0, "number of neighbours")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # its test data has nine irrelevant columns in ten
        return tags
