"""Forecast a series with any of our models, and keep the intervals calibrated as time passes."""

from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from fractile.calibration.copies import expecting_repeats
from fractile.core.adapted import BoundedDistribution
from fractile.core.arrays import Flags, Floats, require
from fractile.core.distribution import Distribution
from fractile.core.estimator import COUNT, N_JOBS, QuantileModel
from fractile.core.grid import KNOTS, TableDistribution
from fractile.core.progress import show_progress
from fractile.core.schema import Schema
from fractile.core.text import name_of
from fractile.core.threads import run_tasks, serial_blas
from fractile.core.wrappers import prepared, was_given_levels
from fractile.models.residual import ResidualQuantileRegressor
from fractile.timeseries.backtest import Backtest, forecast_table
from fractile.timeseries.clock import Clock
from fractile.timeseries.design import Design
from fractile.timeseries.ensemble import FEWEST_ROWS, Outlook, fit_ensemble
from fractile.timeseries.past import Past
from fractile.timeseries.series import Series, read_future, read_series
from fractile.timeseries.tracking import METHODS, Tracker

_MOST_STEPS_AHEAD = 1_000


class QuantileForecaster(BaseEstimator):
    """Forecasts for each of the next steps, with intervals that adapt to the errors seen.

    Each step ahead has its own ensemble, whose members each leave out one block of the series. The
    errors on later blocks calibrate it, and `update` replaces the oldest of them with new ones.
    Coverage is right in the long run, without a finite-sample guarantee.

    Parameters
    ----------
    estimator : a fractile model, a Pipeline that ends in one, or None
        By default `ResidualQuantileRegressor`, whose linear centre can follow a trend.
    lags : "auto", int or list of int
        The known values to forecast from, where 1 is the latest. "auto" takes the last seven, their
        recent mean and volatility, and the same point of the last day, week or year.
    horizon : int
        How many steps to forecast.
    calibration : {"encqr", "aci", "pid"}
        "encqr" corrects each level by the recent errors. Adaptive conformal inference and conformal
        PID also react to each miss, which keeps coverage closer after a sudden change.
    window : int or "auto"
        How many recent errors to keep for each step ahead.
    n_blocks : int
        Members of each ensemble.
    freq : str or None
        The step, as a pandas frequency such as "h" or "MS". By default it is inferred.
    allow_negative, n_jobs, random_state
        As for `ResidualQuantileRegressor`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [BaseEstimator, None],
        "lags": [StrOptions({"auto"}), Interval(Integral, 0, None, closed="left"), "array-like"],
        "horizon": [Interval(Integral, 1, _MOST_STEPS_AHEAD, closed="both")],
        "calibration": [StrOptions(set(METHODS))],
        "window": [StrOptions({"auto"}), COUNT],
        "n_blocks": [Interval(Integral, 2, None, closed="left")],
        "freq": [str, None],
        "allow_negative": ["boolean"],
        "n_jobs": N_JOBS,
        "random_state": ["random_state"],
    }

    design_: Design
    exogenous_: Schema | None
    ensembles_: tuple[tuple[QuantileModel, ...], ...]
    trackers_: tuple[Tracker, ...]
    past_: Past
    clock_: Clock  # starts at the next step
    is_non_negative_: bool

    def __init__(
        self,
        estimator: Any = None,
        lags: Literal["auto"] | int | ArrayLike = "auto",
        horizon: int = 1,
        calibration: str = "encqr",
        *,
        window: int | Literal["auto"] = "auto",
        n_blocks: int = 3,
        freq: str | None = None,
        allow_negative: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.lags = lags
        self.horizon = horizon
        self.calibration = calibration
        self.window = window
        self.n_blocks = n_blocks
        self.freq = freq
        self.allow_negative = allow_negative
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, y: Any, X: Any = None, *, time: ArrayLike | None = None) -> Self:
        """Learn from the outcomes `y`, whose times are `time`, or its pandas index, or its order.

        `X` has a row for each outcome, of features that are known before it is: a planned price, a
        holiday, a weather forecast. Rows are put in order of time. A gap is an unknown outcome.
        """
        self._check()
        return self._fit(read_series(y, X, time, self.freq))

    def update(self, y: Any, X: Any = None, *, time: ArrayLike | None = None) -> Self:
        """Move on past the next outcomes, and recalibrate on them. No model is refitted."""
        check_is_fitted(self)
        self._advance(read_series(y, X, time, continuing=(self.clock_, self.exogenous_)))
        return self

    def predict_distribution(self, X: Any = None) -> Distribution:
        """A row for each of the next `horizon` steps, whose features `X` has, if `fit` had any."""
        check_is_fitted(self)
        future = read_future(X, self.clock_, self.exogenous_, len(self.ensembles_))
        table, start = [], len(self.past_)
        for k, (ensemble, tracker) in enumerate(zip(self.ensembles_, self.trackers_, strict=True)):
            step, outlook = np.array([k]), Outlook(self.design_, self.past_, future, start, k + 1)
            table.append(tracker.hedge(outlook.table(ensemble, step) + tracker.issued[-1], step)[0])
        return self._distribution(np.array(table))

    def forecast(
        self, X: Any = None, quantiles: ArrayLike = (0.1, 0.5, 0.9), coverage: float = 0.9
    ) -> pd.DataFrame:
        """The next steps by time: their `horizon`, quantiles `q0.1`, ..., `lower` and `upper`."""
        predicted, steps = self.predict_distribution(X), np.arange(len(self.ensembles_))
        return forecast_table(
            predicted, self.clock_.times(len(steps)), steps + 1, quantiles, coverage
        )

    def backtest(
        self,
        y: Any,
        X: Any = None,
        *,
        time: ArrayLike | None = None,
        test_size: float = 0.3,
        quantiles: ArrayLike = (0.1, 0.5, 0.9),
        coverage: float = 0.9,
    ) -> Backtest:
        """Fit a copy on the start of a series, and forecast from every later step in turn.

        This gives what `forecast` and `update` would have, step by step. `test_size` is the share
        or number of steps to forecast.
        """
        self._check()
        series = read_series(y, X, time, self.freq)
        n_test = test_size if isinstance(test_size, Integral) else round(test_size * len(series.y))
        if not self.horizon <= n_test < len(series.y):
            raise ValueError(
                f"test_size={test_size} gives {n_test:,} of {len(series.y):,} steps. It must "
                f"cover the horizon of {self.horizon}, and leave some to fit on."
            )
        start, rest = series.split(len(series.y) - int(n_test))
        model, times = clone(self)._fit(start), rest.clock.times(len(rest.y))
        parts = []
        for k, (table, is_floored) in enumerate(model._advance(rest)):
            # Earlier steps would be forecast from inside the training period.
            steps = k + np.flatnonzero(~np.isnan(rest.y[k:]))
            predicted = model._distribution(table[steps], is_floored[steps])
            part = forecast_table(predicted, times[steps], k + 1, quantiles, coverage)
            parts.append(part.assign(outcome=rest.y[steps]))
        return Backtest(pd.concat(parts), float(coverage), name_of(y))

    def _check(self) -> None:
        self._validate_params()
        lags = np.asarray([1] if np.ndim(self.lags) == 0 else self.lags)
        if lags.ndim != 1 or (lags.size and (lags.dtype.kind not in "iu" or lags.min() < 1)):
            raise ValueError(f"lags must be whole numbers from 1, the latest, not {self.lags!r}.")
        if was_given_levels(self.estimator):
            raise ValueError("The estimator must answer any level. Leave its `quantiles` as None.")

    def _fit(self, series: Series) -> Self:
        design = Design.choose(self.lags, series.clock, len(series.y), self.horizon)
        known = np.flatnonzero(~np.isnan(series.y))
        needed = design.reach + self.horizon - 1
        n_rows = max(FEWEST_ROWS, self.n_blocks)
        if len(known) == 0 or np.sum(known >= known[0] + needed) < n_rows:
            raise ValueError(
                f"These lags and horizon need at least {needed + n_rows:,} outcomes, and the "
                f"series has {len(known):,}. Use fewer lags, a shorter horizon, or the grey model."
            )
        self.__dict__.pop("clock_", None)
        self.design_, self.exogenous_ = design, series.schema
        estimator = ResidualQuantileRegressor() if self.estimator is None else self.estimator
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        estimator, past = prepared(estimator, seed, self.n_jobs), Past.of(series.y)

        def fit_ahead(ahead: int) -> tuple[tuple[QuantileModel, ...], Tracker]:
            steps = known[known >= known[0] + design.reach + ahead - 1]
            outlook, window = Outlook(design, past, series, 0, ahead), self._window(ahead)
            models, errors = fit_ensemble(estimator, outlook, steps, self.n_blocks, window)
            return models, Tracker.start(errors, ahead, window)

        with serial_blas(), expecting_repeats():
            fitted = run_tasks(fit_ahead, range(1, self.horizon + 1), self.n_jobs)
            self.ensembles_, self.trackers_ = zip(
                *show_progress(fitted, self.horizon, "Fitting"), strict=True
            )
        self.is_non_negative_ = bool(series.y[known].min() >= 0) and not self.allow_negative
        self.past_, self.clock_ = past.latest(needed), series.clock.after(len(past))
        return self

    def _advance(self, series: Series) -> list[tuple[Floats, Flags]]:
        """For each step ahead, the tables that these steps had been forecast with."""
        past, steps = self.past_.then(series.y), np.arange(len(series.y))
        is_negative = np.logical_or.accumulate(np.pad(series.y < 0, (len(self.trackers_), 0)))

        def advance(k: int) -> tuple[tuple[Floats, Flags], Tracker]:
            outlook = Outlook(self.design_, past, series, len(self.past_), k + 1)
            table, tracker = outlook.table(self.ensembles_[k], steps), self.trackers_[k]
            errors, window = series.y[:, None] - table, self._window(k + 1)
            corrections, moved = tracker.advance(errors, self.calibration, window)
            # A negative outcome lifts the floor only for the forecasts made after it.
            is_floored = self.is_non_negative_ & ~is_negative[len(self.trackers_) - k - 1 :]
            return (tracker.hedge(table + corrections, steps), is_floored[: len(steps)]), moved

        issued, self.trackers_ = zip(
            *run_tasks(advance, range(len(self.trackers_)), self.n_jobs), strict=True
        )
        self.past_, self.clock_ = past.latest(len(self.past_)), self.clock_.after(len(steps))
        self.is_non_negative_ &= not is_negative[-1]
        return list(issued)

    def _distribution(self, table: Floats, is_floored: Flags | None = None) -> Distribution:
        is_floored = (
            np.full(len(table), self.is_non_negative_) if is_floored is None else is_floored
        )
        n_errors = min(len(tracker.recent) for tracker in self.trackers_)
        table = np.sort(np.where(is_floored[:, None], table.clip(0), table))
        predicted = TableDistribution(KNOTS, table, n_errors)
        return BoundedDistribution(predicted, 0.0) if is_floored.all() else predicted

    def _window(self, ahead: int) -> int:
        """Errors further ahead overlap more, so it takes more of them to tell as much."""
        return 150 + 5 * ahead if self.window == "auto" else int(self.window)

    def _validate_state(self) -> None:
        require(len(self.ensembles_) == len(self.trackers_) == self.horizon, "horizon")
        require(
            all(self.ensembles_) and min(self.design_.lags + self.design_.seasons, default=1) > 0,
            "models",
        )
        self.past_.validate(self.design_.reach + self.horizon - 1)
        self.clock_.times(2)
        for k, tracker in enumerate(self.trackers_):
            tracker.validate(k + 1, self._window(k + 1))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "clock_")
