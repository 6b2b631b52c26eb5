"""A forest for far more features than rows."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval

from fractile.calibration.folds import Folds, Split
from fractile.calibration.held_out import HeldOut
from fractile.core.arrays import Floats, Indices, require
from fractile.core.estimator import COUNT
from fractile.core.grid import KNOTS
from fractile.core.importance import loss_rises
from fractile.core.intake import TrainingData
from fractile.core.schema import Features
from fractile.learners import screening
from fractile.models.cross_fitted import CrossFittedModel
from fractile.models.forest import ForestQuantileRegressor
from fractile.models.inner import Inner
from fractile.trees.distribution import ForestDistribution

_FEWEST_SELECTED, _MOST_SCREENED, _SCORED_ROWS = 5, 200, 1_000
_LEVELS = np.array([0.1, 0.5, 0.9])


@dataclass(frozen=True, eq=False)
class Member:
    columns: Indices
    forest: Inner

    def table(self, features: Features) -> Floats:
        return self.forest.distribution(features.take_columns(self.columns)).quantile(KNOTS)


class ScreenedForestQuantileRegressor(CrossFittedModel):
    """Screen the features, select among those by permutation importance, and fit a forest.

    All three steps are repeated in each fold, so the rows that calibrate the model took no part in
    choosing its features. It predicts with the mean of the folds' forests.

    Parameters
    ----------
    n_screened : int or None
        Features that pass `QuantileScreen`; by default n / log(n) for n rows, and at most 200.
    importance_cutoff : float
        Select those whose importance exceeds so many standard deviations of all the importances,
        and at least five.
    n_estimators : int
        Trees in each forest.
    cv, calibrate, allow_negative, quantiles, n_jobs, random_state
        As for `ResidualQuantileRegressor`.

    Attributes
    ----------
    selection_ : for each feature that was selected, the share of the folds that did so
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CrossFittedModel._parameter_constraints | {
        "n_screened": [COUNT, None],
        "importance_cutoff": [Interval(Real, 0, None, closed="left")],
        "n_estimators": [COUNT],
    }

    members_: tuple[Member, ...]

    def __init__(
        self,
        n_screened: int | None = None,
        *,
        importance_cutoff: float = 2.0,
        n_estimators: int = 100,
        cv: Any = "auto",
        calibrate: bool = True,
        allow_negative: bool = False,
        quantiles: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_screened = n_screened
        self.importance_cutoff = importance_cutoff
        self.n_estimators = n_estimators
        self.cv = cv
        self.calibrate = calibrate
        self.allow_negative = allow_negative
        self.quantiles = quantiles
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def selection_(self) -> pd.Series:
        chosen = np.concatenate([member.columns for member in self.members_])
        names = pd.Series([self.schema_.features[j].name for j in chosen], name="feature")
        return (names.value_counts() / len(self.members_)).rename("share")

    def _learn(self, data: TrainingData, folds: Folds) -> HeldOut:
        def learn(split: Split, like: Member | None = None) -> Member:
            own = data.take(split.train)
            columns = self._screen(own)
            columns = columns[self._select(own.take_columns(columns), split.seed)]
            forest = ForestQuantileRegressor(self.n_estimators, calibrate=False)
            return Member(
                columns, Inner.fit(forest, own.take_columns(columns), split.seed, self.n_jobs)
            )

        members = folds.fit(learn)
        self.members_ = folds.final(members, learn)
        return HeldOut.of_mean(lambda k, rows: members[k].table(data.features.take(rows)), folds)

    def _screen(self, data: TrainingData) -> Indices:
        usual = np.clip(screening.usual_count(len(data.y)), _FEWEST_SELECTED, _MOST_SCREENED)
        if (n_columns := len(data.schema.features)) <= (n_kept := self.n_screened or usual):
            return np.arange(n_columns)
        scores = screening.screening_scores(data, np.array(screening.LEVELS), None, self.n_jobs)
        return screening.survivors(scores, n_kept)

    def _select(self, data: TrainingData, seed: int) -> Indices:
        if (n_columns := len(data.schema.features)) <= _FEWEST_SELECTED or len(data.y) < 3:
            return np.arange(n_columns)
        model = ForestQuantileRegressor(
            self.n_estimators,
            min_samples_leaf=5,
            calibrate=False,
            n_jobs=self.n_jobs,
            random_state=seed,
        )
        forest = model._fit_data(data).forest_
        ranks = forest.left_out(forest.rows.spread_ranks(_SCORED_ROWS))

        def predict(column: int | None, order: Indices) -> Floats:
            codes = forest.rows.codes[ranks]
            if column is not None:
                codes[:, column] = codes[order, column]
            return ForestDistribution(forest, codes, ranks, self.n_jobs).quantile(_LEVELS)

        y, weights, rng = (
            forest.rows.y[ranks],
            forest.rows.full_weights()[ranks],
            np.random.default_rng(seed),
        )
        importances = loss_rises(predict, n_columns, y, _LEVELS, weights, rng).sum(axis=0)
        n_selected = np.count_nonzero(importances > self.importance_cutoff * importances.std())
        return np.sort(np.argsort(-importances, kind="stable")[: max(n_selected, _FEWEST_SELECTED)])

    def _table_of(self, features: Features) -> Floats:
        return np.asarray(np.mean([member.table(features) for member in self.members_], axis=0))

    def _validate_state(self) -> None:
        super()._validate_state()
        require(len(self.members_) > 0, "forests")
        for member in self.members_:
            require(np.isin(member.columns, range(self.n_features_in_)).all(), "columns")
            member.forest.validate(self.schema_.take(member.columns))
