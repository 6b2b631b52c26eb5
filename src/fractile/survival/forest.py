"""The random survival forest."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from fractile.calibration.level_map import MOST_JUDGED, LevelMap, score_outcomes
from fractile.core.adapted import AdaptedDistribution
from fractile.core.arrays import Flags, Floats, Indices, is_sorted, require
from fractile.core.columns import Table
from fractile.core.distribution import Distribution
from fractile.core.intake import TrainingData
from fractile.core.levels import SCORING_LEVELS, graded_levels
from fractile.core.schema import Features
from fractile.models.grown import ForestModel
from fractile.survival.base import SurvivalModel, read_times
from fractile.survival.metrics import pinball
from fractile.survival.outcomes import Outcomes, kaplan_meier, read_outcomes, require_events
from fractile.trees.criteria import LOG_RANK
from fractile.trees.forest import Forest
from fractile.trees.survival import KeyDistribution

_FEWEST_AT_RISK = 10  # scores beyond this few say too little to correct by


class SurvivalForest(SurvivalModel, ForestModel):
    """A forest split by the log-rank statistic, which predicts a survival curve for each row.

    The curve is Kaplan and Meier's, over the training rows in the row's leaves. A quantile that it
    does not reach is NaN. Censoring may depend on the features.

    Parameters
    ----------
    n_estimators, max_features, max_depth, max_samples, calibrate, quantiles, n_jobs, random_state
        As for `ForestQuantileRegressor`.
    min_samples_leaf : int or "auto"
        Fewest rows in a leaf, censored or not. "auto" picks the size by out-of-bag loss.

    Attributes
    ----------
    event_times_ : the distinct times at which the curves can step down
    """

    level_map_: LevelMap | None

    def __init__(
        self,
        n_estimators: int = 200,
        *,
        min_samples_leaf: int | Literal["auto"] = "auto",
        max_features: float | Literal["sqrt", "log2"] | None = 0.5,
        max_depth: int | None = None,
        max_samples: float = 0.632,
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
        self.calibrate = calibrate
        self.quantiles = quantiles
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def event_times_(self) -> Floats:
        keys = np.unique(self.forest_.rows.y).astype(np.int64)
        return np.asarray(self.times_[keys[keys % 2 == 0] // 2])

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        event: ArrayLike | None = None,
    ) -> Self:
        """`y` is the times and `event` is false where they are censored, or `y` is both columns."""
        outcomes = read_outcomes(y, event, sample_weight, Table(X).n_rows)
        require_events(outcomes)
        data = self._read(X, outcomes.time, sample_weight)
        times, keys = Outcomes(data.y, outcomes.event[data.is_kept], data.full_weights()).keys()
        self.times_ = times
        return self._fit_data(data._replace(y=keys))

    def predict_survival(self, X: Any, times: ArrayLike | None = None) -> Floats:
        """The chance of lasting beyond each time, by default `event_times_`. Shape (n, n_times)."""
        check_is_fitted(self)
        return super().predict_survival(X, self.event_times_ if times is None else times)

    def predict_cumulative_hazard(self, X: Any, times: ArrayLike | None = None) -> Floats:
        """Nelson and Aalen's, at each time, by default `event_times_`. Shape (n, n_times)."""
        predicted = self.predict_distribution(X)
        assert isinstance(predicted, _Curves)
        return predicted.cumulative_hazard(
            read_times(self.event_times_ if times is None else times)
        )

    def oob_distribution(self) -> Distribution:
        """Each training row's distribution, from only the trees that did not learn from it."""
        check_is_fitted(self)
        raw = KeyDistribution.out_of_bag(self.forest_, self.row_ranks_, self.n_jobs)
        return _Curves(raw, self.times_, self.level_map_)

    def _fit(self, data: TrainingData) -> None:
        self._grow(data, LOG_RANK, _out_of_bag_loss)
        self.level_map_ = _learn_level_map(self.forest_, self.n_jobs) if self.calibrate else None

    def _distribution(self, features: Features) -> Distribution:
        raw = KeyDistribution.for_new_rows(self.forest_, features.matrix, self.n_jobs)
        return _Curves(raw, self.times_, self.level_map_)

    def _validate_state(self) -> None:
        super()._validate_state()
        keys = self.forest_.rows.y
        require(self.times_.ndim == 1 and is_sorted(self.times_), "times")
        require(keys[0] >= 0 and keys[-1] < 2 * len(self.times_), "times")
        if self.level_map_:
            self.level_map_.validate()


@dataclass(frozen=True, eq=False, repr=False)
class _Curves(AdaptedDistribution):
    """From keys back to times, with any calibration."""

    inner: KeyDistribution
    times: Floats
    level_map: LevelMap | None

    def cumulative_hazard(self, times: Floats) -> Floats:
        hazards = self.inner.cumulative_hazard(self._keys(times))
        if self.level_map:
            hazards = -np.log1p(-self.level_map.inverse(-np.expm1(-hazards)))
        hazards[np.broadcast_to(times > self.times[-1], hazards.shape)] = np.nan
        return hazards

    def _quantile(self, levels: Floats) -> Floats:
        keys = self.inner._quantile(self.level_map(levels) if self.level_map else levels)
        return np.append(self.times, np.nan)[np.nan_to_num(keys // 2, nan=-1).astype(np.int64)]

    def _cdf(self, values: Floats) -> Floats:
        shares = self.inner._cdf(self._keys(values))
        shares = self.level_map.inverse(shares) if self.level_map else shares
        if (is_late := values > self.times[-1]).any():
            shares[is_late & (shares < 1)] = np.nan
        return shares

    def _keys(self, times: Floats) -> Floats:
        return 2.0 * np.searchsorted(self.times, times, "right") - 2


def _out_of_bag_loss(forest: Forest, ranks: Indices, n_jobs: int | None) -> float:
    """On the ranks of the times, which no long tail can dominate."""
    keys, weights = forest.rows.y[ranks], forest.rows.full_weights()[ranks]
    predicted = KeyDistribution.out_of_bag(forest, ranks, n_jobs).quantile(SCORING_LEVELS)
    return pinball(
        keys // 2, predicted // 2, SCORING_LEVELS, event=keys % 2 == 0, sample_weight=weights
    )


def _learn_level_map(forest: Forest, n_jobs: int | None) -> LevelMap | None:
    """A censored row's score is censored too, so the scores' law is Kaplan and Meier's."""
    ranks = forest.left_out(forest.rows.spread_ranks(MOST_JUDGED))
    keys, weights = forest.rows.y[ranks], forest.rows.full_weights()[ranks]
    if len(ranks) <= _FEWEST_AT_RISK:
        return None
    scores = score_outcomes(KeyDistribution.out_of_bag(forest, ranks, n_jobs), keys)
    steps, remaining = kaplan_meier(scores, keys % 2 == 0, weights)
    is_inside: Flags = (steps > 0) & (steps < min(np.sort(scores)[-_FEWEST_AT_RISK], 1))
    passed = 1 - (remaining + np.append(1, remaining[:-1])) / 2
    wanted = graded_levels(256)
    # Past the last score that tells, the hazard is left as it is: a straight line to (1, 1).
    asked = np.interp(wanted, [0, *passed[is_inside], 1], [0, *steps[is_inside], 1])
    asked[0] = 0
    return LevelMap(wanted, asked)
