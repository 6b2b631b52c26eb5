"""Fit any model to censored times, by inverse probability of censoring weights."""

import functools
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from fractile.core.adapted import AdaptedDistribution
from fractile.core.arrays import Floats, is_sorted, require
from fractile.core.columns import Table
from fractile.core.distribution import Distribution, Rows
from fractile.core.estimator import QuantileModel
from fractile.core.transforms import Transform, TransformedDistribution
from fractile.core.wrappers import final_model, fit_keywords, forwarded, predict_distribution
from fractile.models.linear import LinearQuantileRegressor
from fractile.survival.base import SurvivalModel
from fractile.survival.forest import SurvivalForest
from fractile.survival.outcomes import (
    LEAST_OBSERVED,
    FollowUp,
    Outcomes,
    common_follow_up,
    read_outcomes,
    require_events,
)
from fractile.survival.planes import refit_within_follow_up

_JUST_AFTER = 1 + 1e-6


class CensoredQuantileRegressor(SurvivalModel):
    """Fit `estimator` on the rows whose fate is known, weighted to stand in for the rest.

    Follow-up ends where under a quarter of rows would still be observed. Rows that get past
    that count as having outlasted it, and a quantile beyond it is NaN.

    Parameters
    ----------
    estimator : a fractile model, a Pipeline that ends in one, or None
        By default `LinearQuantileRegressor()`.
    censoring : SurvivalForest or None
        A forest learns how censoring depends on the features. None assumes that it does not.
    log_time : bool
        Fit the logarithm of time, so that a linear model's effects are multiples of it.

    Attributes
    ----------
    estimator_ : the fitted copy of `estimator`
    horizon_ : the end of follow-up; infinite if it outlasted every row
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [BaseEstimator, None],
        "censoring": [SurvivalForest, None],
        "log_time": ["boolean"],
    }

    estimator_: QuantileModel
    censoring_: QuantileModel | None  # fitted on the rows' keys
    last_rank_: int  # of the horizon among them, or one past the end

    def __init__(
        self,
        estimator: Any = None,
        *,
        censoring: SurvivalForest | None = None,
        log_time: bool = True,
    ) -> None:
        self.estimator = estimator
        self.censoring = censoring
        self.log_time = log_time

    @property
    def horizon_(self) -> float:
        return float(np.append(self.times_, np.inf)[self.last_rank_])

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        event: ArrayLike | None = None,
    ) -> Self:
        """`y` is the times and `event` is false where they are censored, or `y` is both columns."""
        self._validate_params()
        self._own_levels()
        outcomes = read_outcomes(y, event, sample_weight, Table(X).n_rows)
        require_events(outcomes)
        if self.log_time and outcomes.weights[outcomes.event & (outcomes.time == 0)].any():
            raise ValueError(
                "An event at time 0 has no logarithm. Add half a unit to the times, or pass "
                "log_time=False."
            )
        self.__dict__.pop("_logarithm", None)
        follow_up, (self.times_, keys) = common_follow_up(outcomes), outcomes.keys()
        self.last_rank_, self.censoring_ = (
            int(np.searchsorted(self.times_, follow_up.horizons[0])),
            None,
        )
        if self.censoring is not None and outcomes.weights[~outcomes.event].any():
            follow_up = self._learn_follow_up(X, outcomes, keys)

        # Rows that outlast their horizon all go to the same place, out of reach of every quantile
        # that is reported.
        weights, horizons = follow_up.weights(outcomes), follow_up.horizons
        outlasts = np.where(outcomes.event, outcomes.time > horizons, outcomes.time >= horizons)
        end = min(self.horizon_, self.times_[-1]) * _JUST_AFTER
        targets = self._forward(np.where(outlasts | (weights == 0), end, outcomes.time))
        model = LinearQuantileRegressor() if self.estimator is None else clone(self.estimator)
        self.estimator_ = model.fit(X, targets, **fit_keywords(model, sample_weight=weights))
        if outlasts.any():
            refit_within_follow_up(
                model, X, targets, weights, self._forward(horizons * _JUST_AFTER)
            )
        return self

    def predict_distribution(self, X: Any) -> Distribution:
        """The distribution of the time for each row of `X`, unknown beyond the end of follow-up."""
        check_is_fitted(self)
        predicted = predict_distribution(self.estimator_, X)
        horizons = np.full(len(predicted), self.horizon_)
        if self.censoring_:
            horizons = self._horizons(self.censoring_.predict_distribution(X))
        if self.log_time:
            predicted = TransformedDistribution(predicted, self._logarithm)
        return _WithinFollowUp(predicted, horizons)

    def __getattr__(self, name: str) -> Any:
        return forwarded(self, "estimator_", name)

    @functools.cached_property
    def _logarithm(self) -> Transform:
        times = self.times_[self.times_ > 0]
        return Transform(np.log, np.exp, times, np.log(times))

    def _forward(self, times: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(times) if self.log_time else times

    def _learn_follow_up(self, X: Any, outcomes: Outcomes, keys: Floats) -> FollowUp:
        # With keys for times, a row that fails at some time escapes the censoring at that time.
        self.censoring_ = forest = clone(self.censoring).fit(
            X, keys, outcomes.weights, event=~outcomes.event
        )
        predicted, kept = forest.oob_distribution(), outcomes.weights > 0
        horizons, observed = np.full(len(keys), self.horizon_), np.ones(len(keys))
        horizons[kept] = self._horizons(predicted)
        reached = 2.0 * np.searchsorted(self.times_, np.minimum(outcomes.time, horizons)[kept])
        observed[kept] = 1 - predicted.cdf(reached[:, None])[:, 0]
        if np.isnan(observed).any():
            raise ValueError("The censoring forest needs more trees, or a lower max_samples.")
        return FollowUp(horizons, observed)

    def _horizons(self, censoring: Distribution) -> Floats:
        keys = censoring.quantile(1 - LEAST_OBSERVED)
        ranks = np.fmin(keys // 2, self.last_rank_).astype(np.int64)
        return np.append(self.times_, np.inf)[ranks]

    def _own_levels(self) -> Floats | None:
        return None if self.estimator is None else final_model(self.estimator)._own_levels()

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    def _validate_state(self) -> None:
        require(self.times_.ndim == 1 and is_sorted(self.times_) and self.times_[-1] > 0, "times")
        require(0 <= self.last_rank_ <= len(self.times_), "times")
        require(self.censoring_ is None or isinstance(self.censoring_, SurvivalForest), "censoring")


@dataclass(frozen=True, eq=False, repr=False)
class _WithinFollowUp(AdaptedDistribution):
    horizons: Floats

    def _take(self, rows: Rows) -> Self:
        return replace(self, inner=self.inner._take(rows), horizons=self.horizons[rows])

    def _quantile(self, levels: Floats) -> Floats:
        quantiles = self.inner._quantile(levels).clip(0)
        return np.where(quantiles <= self.horizons[:, None], quantiles, np.nan)

    def _cdf(self, values: Floats) -> Floats:
        return np.where(
            values <= self.horizons[:, None], self.inner._cdf(values) * (values >= 0), np.nan
        )
