"""Intervals with guaranteed coverage, around any model."""

import functools
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from fractile.calibration.folds import Split
from fractile.calibration.ranks import typical_weight
from fractile.calibration.splitting import make_folds
from fractile.conformal.bounds import Bounds, Calibration, CrossBounds, SplitBounds
from fractile.conformal.distribution import ConformalDistribution
from fractile.conformal.jackknife import JackknifeBounds, own_moments
from fractile.conformal.scores import Kind
from fractile.core.arrays import Floats, Indices, require
from fractile.core.distribution import Distribution
from fractile.core.estimator import COUNT, LEVELS, N_JOBS, TableModel
from fractile.core.grid import KNOTS, table_of
from fractile.core.intake import TrainingData
from fractile.core.schema import Feature, Features, Schema, locate_columns
from fractile.core.wrappers import is_quantile_model
from fractile.models.boosted import BoostedQuantileRegressor
from fractile.models.cross_fitted import CV
from fractile.models.forest import ForestQuantileRegressor
from fractile.models.inner import Inner
from fractile.trees.distribution import ForestDistribution

_SCORES: dict[str, Kind] = {
    "cqr": "joint",
    "cqr-tails": "tails",
    "scaled": "scaled",
    "cps": "position",
    "cv+": "joint",
    "oob": "joint",
}
_MOST_JACKKNIFE_ROWS = 5_000  # each one is a model to be asked about every new row
_FEWEST_FOR_A_FLOOR = 100  # fewer positive outcomes are no sign that all will be

Band = tuple[Inner, ...]  # one model; or one for each end, with perhaps a median between


class ConformalQuantileRegressor(TableModel):
    """Widen or narrow any model's intervals until held-out rows guarantee their coverage.

    The guarantee holds for any number of rows and any model, on average over new rows that are
    exchangeable with the calibration rows. One calibration serves every coverage. If the rows are
    too few for a bound, it is infinite, and a warning says how many are needed.

    Parameters
    ----------
    estimator : a model, a tuple of them, or None
        A fractile model or a Pipeline that ends in one; anybody's quantile models, as
        (lower, upper) or (lower, median, upper); or a plain regressor. By default
        `BoostedQuantileRegressor`, or for "oob" a forest.
    method : {"cqr", "cqr-tails", "scaled", "cps", "cv+", "oob"}
        "cqr" moves both ends by one amount, "cqr-tails" each by its own, and "scaled" both in
        proportion to the width. "cps" calibrates the whole distribution function. These split the
        rows. "cv+" and, for forests, "oob" use all rows twice over; they guarantee 80% when asked
        for 90%, and give about 90%.
    calibration_size : float or int
        The share or number of rows that `fit` holds out, for the methods that split.
    cv : int, scikit-learn splitter, or a list of (train, test) rows
        Folds for "cv+".
    by : column name or position, or None
        Guarantee coverage within each value of this column.
    likelihood_ratio : function or None
        Takes a table, and returns how many times likelier each row's features are among the new
        rows than among the calibration rows. Only for the methods that split.
    allow_negative, quantiles, n_jobs, random_state
        As for `ResidualQuantileRegressor`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["predict"]), tuple, list, None],
        "method": [StrOptions(set(_SCORES))],
        "calibration_size": [COUNT, Interval(Real, 0, 1, closed="neither")],
        "cv": CV,
        "by": [str, Interval(Integral, 0, None, closed="left"), None],
        "likelihood_ratio": [callable, None],
        "allow_negative": ["boolean"],
        "quantiles": LEVELS,
        "n_jobs": N_JOBS,
        "random_state": ["random_state"],
    }

    bands_: tuple[Band, ...]  # one for each fold of "cv+"
    calibration_: Calibration
    is_non_negative_: bool

    def __init__(
        self,
        estimator: Any = None,
        method: str = "cqr",
        *,
        calibration_size: float = 0.25,
        cv: Any = 10,
        by: str | int | None = None,
        likelihood_ratio: Callable[[Any], ArrayLike] | None = None,
        allow_negative: bool = False,
        quantiles: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.calibration_size = calibration_size
        self.cv = cv
        self.by = by
        self.likelihood_ratio = likelihood_ratio
        self.allow_negative = allow_negative
        self.quantiles = quantiles
        self.n_jobs = n_jobs
        self.random_state = random_state

    def calibrate(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Calibrate `estimator`, which is already fitted, on rows that it did not train on.

        After `fit`, this calibrates the model that `fit` made instead.
        """
        if self.method in ("cv+", "oob"):
            raise ValueError(f"method={self.method!r} fits its own models. Call fit, or use 'cqr'.")
        data = self._read(X, y, sample_weight)
        if self.__sklearn_is_fitted__() and self.bands_[0][0].is_own_copy:
            features = self.schema_.encode(
                data.features.find_table(), type(self).__name__, self.n_jobs
            )
            data = data._replace(schema=self.schema_, features=features)
            never_negative = self.is_non_negative_
        else:
            self.bands_ = (tuple(Inner.given(model, data.schema) for model in self._estimators()),)
            never_negative = not self.allow_negative and len(data.y) >= _FEWEST_FOR_A_FLOOR
        self._calibrate(
            data, _table(self.bands_[0], data.features), np.zeros(len(data.y), np.int64)
        )
        self.schema_, self.is_non_negative_ = (
            data.schema,
            never_negative and data.is_never_negative(),
        )
        return self

    def _fit(self, data: TrainingData) -> None:
        random, n_rows = check_random_state(self.random_state), len(data.y)
        order, seed = random.permutation(n_rows), random.randint(2**31 - 1)
        estimators = self._estimators()
        self._groups(data.schema, data.features)  # a wrong name should fail before the work

        def fit_band(split: Split) -> Band:
            rows = data.take(split.train)
            return tuple(Inner.fit(model, rows, split.seed, self.n_jobs) for model in estimators)

        if self.method == "cv+":
            folds = make_folds(self.cv, data.y, data.is_kept, None, random, self.n_jobs, False)
            self.bands_, rows = tuple(folds.fit(fit_band)), folds.tested
            table = folds.gather(
                lambda k, test: _table(self.bands_[k], data.features.take(test)), rows
            )
            judges = folds.judge[rows]
        elif self.method == "oob":
            self.bands_ = (fit_band(Split(np.arange(n_rows), order[:0], seed)),)
            forest, rows = self._forest(), order[:_MOST_JACKKNIFE_ROWS]
            rows = rows[forest.forest_.count_out_of_bag(forest.row_ranks_[rows]) > 0]
            judges = forest.row_ranks_[rows]
            table = own_moments(forest.forest_, judges)
        else:
            rows, train = np.split(order, [self._n_held_out(n_rows)])
            self.bands_ = (fit_band(Split(np.sort(train), rows, seed)),)
            table, judges = _table(self.bands_[0], data.features.take(rows)), np.zeros_like(rows)
        self._calibrate(data.take(rows), table, judges)
        self.is_non_negative_ = data.is_never_negative() and not self.allow_negative

    def _calibrate(self, data: TrainingData, table: Floats, judges: Indices) -> None:
        if (
            self.method == "scaled"
            and len(table)
            and (table[:, 0] == table[:, -1]).all()
            and np.ptp(data.y)
        ):
            raise ValueError(
                "method='scaled' needs a model with a width. Wrap a plain regressor in "
                "ResidualQuantileRegressor, or use method='cqr'."
            )
        weights = data.full_weights() * self._ratios(data.features)
        groups = self._groups(data.schema, data.features)
        self.calibration_ = Calibration(table, data.y, weights, groups, judges)

    def _distribution(self, features: Features) -> Distribution:
        kind, seen = _SCORES[self.method], self.calibration_
        bounds: Bounds
        if self.method == "cv+":
            bounds = CrossBounds(np.array([_table(band, features) for band in self.bands_]))
        elif self.method == "oob":
            forest = self._forest().forest_
            bounds = JackknifeBounds(
                ForestDistribution.for_new_rows(forest, features.matrix, self.n_jobs)
            )
        else:
            own = 1.0 if self.likelihood_ratio else typical_weight(seen.weights)
            bounds = SplitBounds(
                kind, _table(self.bands_[0], features), own * self._ratios(features)
            )
        groups, lowest = (
            self._groups(self.schema_, features),
            0 if self.is_non_negative_ else -np.inf,
        )
        column = None if self.by is None else self.schema_.features[self._column(self.schema_)]
        return ConformalDistribution(
            bounds, groups, seen, kind, lowest, functools.partial(_name_group, column)
        )

    def _estimators(self) -> list[Any]:
        if self.likelihood_ratio and self.method in ("cv+", "oob"):
            raise ValueError(f"method={self.method!r} has no weighted guarantee. Use 'cqr'.")
        if self.method == "oob" and not isinstance(self.estimator, ForestQuantileRegressor | None):
            raise TypeError("method='oob' needs a ForestQuantileRegressor. Use 'cv+' for others.")
        if self.estimator is None:
            default = ForestQuantileRegressor if self.method == "oob" else BoostedQuantileRegressor
            return [default(calibrate=self.method != "oob")]
        if not isinstance(self.estimator, tuple | list):
            return [self.estimator]
        if len(self.estimator) not in (2, 3):
            raise ValueError(
                "estimator must be one model, (lower, upper) or (lower, median, upper)."
            )
        return list(self.estimator)

    def _forest(self) -> ForestQuantileRegressor:
        forest = self.bands_[0][0].model
        require(isinstance(forest, ForestQuantileRegressor), "method and model")
        return cast(ForestQuantileRegressor, forest)

    def _n_held_out(self, n_rows: int) -> int:
        if not isinstance(self.calibration_size, Integral):
            return min(max(round(self.calibration_size * n_rows), 1), n_rows - 1)
        if self.calibration_size >= n_rows:
            raise ValueError(
                f"calibration_size={self.calibration_size} leaves none of {n_rows:,} rows to train "
                "on. Lower it, or fit the model yourself and call calibrate."
            )
        return int(self.calibration_size)

    def _column(self, schema: Schema) -> int:
        names = [feature.name for feature in schema.features]
        if isinstance(self.by, str):
            return locate_columns([self.by], names)[0]
        if self.by is None or self.by >= len(names):
            raise ValueError(f"by={self.by} is not among the {len(names)} columns, counted from 0.")
        return self.by

    def _groups(self, schema: Schema, features: Features) -> Floats:
        if self.by is None:
            return np.zeros(len(features.matrix))
        values = features.matrix[:, self._column(schema)]
        return np.where(np.isnan(values), -np.inf, values)

    def _ratios(self, features: Features) -> Floats:
        n_rows = len(features.matrix)
        if self.likelihood_ratio is None or n_rows == 0:
            return np.ones(n_rows)
        ratios = np.asarray(self.likelihood_ratio(features.find_table().to_native()), np.float64)
        if ratios.shape != (n_rows,) or not ((ratios >= 0) & np.isfinite(ratios)).all():
            raise ValueError("likelihood_ratio must give each row one finite number, 0 or more.")
        return ratios

    def _validate_state(self) -> None:
        require(len(self.bands_) > 0 and all(1 <= len(band) <= 3 for band in self.bands_), "models")
        for band in self.bands_:
            for model in band:
                model.validate(self.schema_)
        is_jackknife = self.method == "oob"
        self.calibration_.validate(len(self._forest().row_ranks_ if is_jackknife else self.bands_))
        require(
            self.calibration_.table.shape[1] in ((2,) if is_jackknife else (3, len(KNOTS))), "table"
        )


def _table(band: Band, features: Features) -> Floats:
    """As `conformal.scores` describes it."""
    if len(features.matrix) == 0:  # which other libraries refuse
        return np.empty((0, 3))
    if len(band) == 1 and is_quantile_model(band[0].model):
        predicted = band[0].distribution(features)
        if (levels := predicted._only_levels()) is None:
            return table_of(predicted)
        columns = list(predicted.quantile(levels[np.isin(levels, [levels[0], 0.5, levels[-1]])]).T)
    else:
        columns = [model.predict(features) for model in band]
    middle = columns[1] if len(columns) == 3 else columns[0] / 2 + columns[-1] / 2
    return np.column_stack([columns[0], middle, columns[-1]])


def _name_group(column: Feature | None, value: float) -> str:
    if column is None:
        return ""
    if value == -np.inf:
        return f", where {column.name} is missing or new"
    label = repr(column.categories[int(value)]) if column.categories else f"{value:g}"
    return f", where {column.name} is {label}"
