"""The base of every model. A model supplies a `Distribution`; all else follows from that here."""

from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from fractile.core.arrays import Floats
from fractile.core.columns import Table
from fractile.core.distribution import Distribution, IntervalKind
from fractile.core.intake import TrainingData, read_target, read_training_data, read_weights
from fractile.core.levels import SCORING_LEVELS, check_levels
from fractile.core.loss import d2
from fractile.core.schema import Features, Schema

# Pieces of `_parameter_constraints` that models share.
COUNT = Interval(Integral, 1, None, closed="left")
SHARE = Interval(Real, 0, 1, closed="right")
LEVELS = ["array-like", Real, None]
N_JOBS = [COUNT, Interval(Integral, None, -1, closed="right"), None]


class QuantileModel(RegressorMixin, BaseEstimator, ABC):
    """A scikit-learn regressor that predicts whole distributions.

    Fitted state is declared as annotated class attributes ending in an underscore. Those are
    exactly what a model file holds.
    """

    _parameter_constraints: ClassVar[dict[str, Any]]
    _fits_each_level: ClassVar[bool] = False  # then a list of `quantiles` is all that it answers
    _is_censored: ClassVar[bool] = False

    @abstractmethod
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self: ...

    @abstractmethod
    def predict_distribution(self, X: Any) -> Distribution:
        """The distribution of the target for each row of `X`."""

    @abstractmethod
    def _own_levels(self) -> Floats | None:
        """The levels that the model was asked to specialise in, if any."""

    @abstractmethod
    def _validate_state(self) -> None:
        """Raise ValueError if fitted state read from a file is inconsistent."""

    def predict(self, X: Any) -> Floats:
        """The median, or the model's level if it was given exactly one. Shape (n,)."""
        return self.predict_distribution(X).quantile(self._central_level())

    def predict_quantiles(self, X: Any, quantiles: ArrayLike | None = None) -> Floats:
        """Shape (n, n_levels), in the order asked. By default the model's own, or 0.1, 0.5, 0.9."""
        levels = self._own_levels() if quantiles is None else check_levels(quantiles)
        return self.predict_distribution(X).quantile([0.1, 0.5, 0.9] if levels is None else levels)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, kind: IntervalKind = "equal-tailed"
    ) -> Floats:
        """Lower and upper ends, of shape (n, 2). See `Distribution.interval`."""
        return self.predict_distribution(X).interval(coverage, kind)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """D² on pinball loss, over the model's own levels or else 0.05, 0.10, ..., 0.95."""
        levels = self._scoring_levels()
        predicted = self.predict_quantiles(X, levels)
        n_rows = len(predicted)
        return d2(read_target(y, n_rows), predicted, levels, read_weights(sample_weight, n_rows))

    def _scoring_levels(self) -> Floats:
        own = self._own_levels()
        return SCORING_LEVELS if own is None else own

    def _central_level(self) -> float:
        levels = self._own_levels()
        return float(levels[0]) if levels is not None and len(levels) == 1 else 0.5

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ReadsTables(BaseEstimator):
    """An estimator that learns a `Schema`."""

    schema_: Schema

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.features)

    @property
    def feature_names_in_(self) -> np.ndarray[Any, Any]:
        if not self.schema_.by_name:
            raise AttributeError("feature_names_in_: the training table had no column names")
        return np.array([feature.name for feature in self.schema_.features], dtype=object)

    def _table(self, X: Any) -> Table:
        table = Table(X)
        if table.is_sparse and not self.__sklearn_tags__().input_tags.sparse:
            raise TypeError(f"{type(self).__name__} does not take sparse input. Pass X.toarray().")
        return table

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class TableModel(QuantileModel, ReadsTables):
    """A model that reads the table itself, unlike one that wraps another model."""

    quantiles: ArrayLike | None
    n_jobs: int | None

    @abstractmethod
    def _fit(self, data: TrainingData) -> None: ...

    @abstractmethod
    def _distribution(self, features: Features) -> Distribution: ...

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from a table `X` (NumPy, pandas, Polars or Arrow) and its targets `y`.

        Only the proportions of `sample_weight` matter, and a weight of 0 deletes its row.
        """
        return self._fit_data(self._read(X, y, sample_weight))

    def _read(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> TrainingData:
        self._validate_params()
        self._own_levels()
        name = type(self).__name__
        return read_training_data(self._table(X), y, sample_weight, name, self.n_jobs)

    def _fit_data(self, data: TrainingData) -> Self:
        self._fit(data)
        self.schema_ = data.schema
        return self

    def predict_distribution(self, X: Any) -> Distribution:
        """The distribution of the target for each row of `X`."""
        check_is_fitted(self)
        features = self.schema_.encode(self._table(X), type(self).__name__, self.n_jobs)
        return self._distribution(features)

    def _own_levels(self) -> Floats | None:
        return None if self.quantiles is None else check_levels(self.quantiles)
