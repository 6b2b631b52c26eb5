"""A scikit-learn selector for tables with thousands of features."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fractile.core.arrays import Flags, Floats, Indices
from fractile.core.estimator import COUNT, LEVELS, N_JOBS, ReadsTables
from fractile.core.intake import read_training_data
from fractile.core.levels import check_levels
from fractile.core.schema import Schema, locate_columns
from fractile.learners import screening


class QuantileScreen(SelectorMixin, ReadsTables):
    """Keep the features that, each by itself, most lower the pinball loss at some level.

    Unlike correlation, it sees curved effects and those on the spread alone. It misses features
    that matter only jointly. Put it in a Pipeline, so that cross-validation screens each fold.

    Parameters
    ----------
    n_features : int or None
        How many to keep; by default n / log(n), for n rows. Features with more than four
        categories are not screened, and are kept besides.
    quantiles : float or list of float
    index : a column's name or position, or None
        Screen for coefficients that vary with this column, which is kept besides.
    n_jobs : int or None
        Threads; all usable cores by default.

    Attributes
    ----------
    scores_ : (n_features_in_, n_levels), the share of the loss that each feature removes
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_features": [COUNT, None],
        "quantiles": LEVELS[:-1],
        "index": [str, Integral, None],
        "n_jobs": N_JOBS,
    }

    scores_: Floats
    kept_: Indices

    def __init__(
        self,
        n_features: int | None = None,
        *,
        quantiles: ArrayLike = screening.LEVELS,
        index: str | int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_features = n_features
        self.quantiles = quantiles
        self.index = index
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Score each column of a table `X` (NumPy, pandas, Polars or Arrow) against `y`."""
        self._validate_params()
        data = read_training_data(
            self._table(X), y, sample_weight, type(self).__name__, self.n_jobs
        )
        levels, index = check_levels(self.quantiles), self._index_in(data.schema)
        self.scores_ = screening.screening_scores(data, levels, index, self.n_jobs)
        self.kept_ = screening.survivors(
            self.scores_, self.n_features or screening.usual_count(len(data.y))
        )
        self.schema_ = data.schema
        return self

    def transform(self, X: Any) -> Any:
        """The kept columns, in a table of the same kind."""
        check_is_fitted(self)
        table = self._table(X)
        positions = np.array(self.schema_.locate(table, type(self).__name__))
        return table.take_columns(positions[self.kept_].tolist()).to_native()

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.kept_)

    def _index_in(self, schema: Schema) -> int | None:
        if isinstance(self.index, str):
            return locate_columns([self.index], [feature.name for feature in schema.features])[0]
        if self.index is not None and not 0 <= self.index < len(schema.features):
            raise ValueError(f"index is {self.index}, but X has {len(schema.features)} columns.")
        return self.index

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
